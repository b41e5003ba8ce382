import functools
from collections.abc import Callable

from texelflow._dispatch import DECOMPOSITIONS
from texelflow._kernel import Kernel
from texelflow._ops import every as ops
from texelflow._tensor import Tensor
from texelflow.kernels import binary as kernels
from texelflow.kernels.binary import AddN


@DECOMPOSITIONS.register(AddN)
def add_n(k: AddN, *tensors: Tensor) -> Tensor:
    return functools.reduce(ops.add, tensors)


_FORMULAS: dict[type[Kernel], Callable[[Tensor, Tensor], Tensor]] = {
    kernels.Maximum: lambda a, b: ops.where((a > b) | (a != a), a, b),
    kernels.Minimum: lambda a, b: ops.where((a < b) | (a != a), a, b),
    kernels.SquaredDifference: lambda a, b: ops.square(a - b),
    kernels.NotEqual: lambda a, b: ops.logical_not(a == b),
    kernels.LessEqual: lambda a, b: (a < b) | (a == b),
    kernels.Greater: lambda a, b: b < a,
    kernels.GreaterEqual: lambda a, b: b <= a,
    kernels.LogicalAnd: lambda a, b: ops.where(a, b, False),
    kernels.LogicalOr: lambda a, b: ops.where(a, True, b),
    kernels.LogicalXor: lambda a, b: a != b,
    kernels.Prelu: lambda x, alpha: ops.where(x > 0, x, alpha * x),
    kernels.EluGrad: lambda dy, y: ops.where(y > 0, dy, dy * (y + 1)),
}


@DECOMPOSITIONS.register(*_FORMULAS)
def formula(k: Kernel, a: Tensor, b: Tensor) -> Tensor:
    return _FORMULAS[type(k)](a, b)
