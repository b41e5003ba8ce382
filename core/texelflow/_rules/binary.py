import functools
from collections.abc import Callable

from texelflow._base.dtypes import DTYPES
from texelflow._base.kernel import Kernel
from texelflow._ops import every as ops
from texelflow._rules._broadcast import broadcasting
from texelflow._runtime.dispatch import DECOMPOSITIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.autodiff import stop_gradient
from texelflow._transforms.tape import GRADIENTS, Pullbacks
from texelflow.kernels import binary as kernels
from texelflow.kernels.binary import AddN

# Equal terms all round one way, by a ULP for every eight, so a long sum is one of shorter ones.
_LONGEST_RUN = 32


@DECOMPOSITIONS.register(AddN)
def add_n(k: AddN, *tensors: Tensor) -> Tensor:
    if len(tensors) > _LONGEST_RUN:
        half = len(tensors) // 2
        return add_n(k, *tensors[:half]) + add_n(k, *tensors[half:])
    return functools.reduce(ops.add, tensors)


def _bits(x: Tensor) -> int:
    return DTYPES[x.spec.dtype].bits


def _is_count(b: Tensor) -> Tensor:
    return (b >= 0) & (b < _bits(b))


def _right_shift(a: Tensor, b: Tensor) -> Tensor:
    """In two steps, since the largest count's power of two is not a positive number."""
    count = ops.where(_is_count(b), b, _bits(b))
    return a // 2 ** (count // 2) // 2 ** (count - count // 2)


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
    kernels.BitwiseOr: lambda a, b: a - (a & b) + b,
    kernels.BitwiseXor: lambda a, b: a + b - 2 * (a & b),
    kernels.LeftShift: lambda a, b: ops.where(_is_count(b), a * 2 ** ops.clip(b, 0, _bits(b)), 0),
    kernels.RightShift: _right_shift,
    kernels.Prelu: lambda x, alpha: ops.where(x > 0, x, alpha * x),
    kernels.EluGrad: lambda dy, y: ops.where(y > 0, dy, dy * (y + 1)),
}


@DECOMPOSITIONS.register(*_FORMULAS)
def formula(k: Kernel, a: Tensor, b: Tensor) -> Tensor:
    return _FORMULAS[type(k)](a, b)


def _same(dy: Tensor) -> Tensor:
    return dy


@GRADIENTS.register(kernels.Add, kernels.AddN)
def add_gradient(k: kernels.Add, y: Tensor, *terms: Tensor) -> Pullbacks:
    return broadcasting(*((term, _same) for term in terms))


@GRADIENTS.register(kernels.Sub)
def subtract_gradient(k: kernels.Sub, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    return broadcasting((a, _same), (b, ops.negative))


@GRADIENTS.register(kernels.Multiply)
def multiply_gradient(k: kernels.Multiply, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    return broadcasting((a, lambda dy: dy * b), (b, lambda dy: dy * a))


@GRADIENTS.register(kernels.RealDiv)
def divide_gradient(k: kernels.RealDiv, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    return broadcasting((a, lambda dy: dy / b), (b, lambda dy: -dy * y / b))


@GRADIENTS.register(kernels.Mod)
def mod_gradient(k: kernels.Mod, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    return broadcasting((a, _same), (b, lambda dy: -dy * ops.round((a - y) / b)))


@GRADIENTS.register(kernels.Pow)
def power_gradient(k: kernels.Pow, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    # The stand-in values keep 0 * inf out where the true gradient is 0.
    return broadcasting(
        (a, lambda dy: dy * b * a ** ops.where(b == 0, 1, b - 1)),
        (b, lambda dy: dy * ops.where(a > 0, y, 0) * ops.log(ops.where(a > 0, a, 1))),
    )


@GRADIENTS.register(kernels.Maximum, kernels.Minimum)
def extreme_gradient(k: kernels.Binary, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    first_wins = ops.greater_equal if isinstance(k, kernels.Maximum) else ops.less_equal
    return broadcasting(
        (a, lambda dy: ops.where(first_wins(a, b), dy, 0)),
        (b, lambda dy: ops.where(first_wins(a, b), 0, dy)),
    )


@GRADIENTS.register(kernels.SquaredDifference)
def squared_difference_gradient(
    k: kernels.SquaredDifference, y: Tensor, a: Tensor, b: Tensor
) -> Pullbacks:
    return broadcasting((a, lambda dy: dy * 2 * (a - b)), (b, lambda dy: dy * 2 * (b - a)))


@GRADIENTS.register(kernels.Atan2)
def atan2_gradient(k: kernels.Atan2, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    def over_squared_radius(side: Tensor) -> Tensor:
        size = stop_gradient(ops.maximum(abs(a), abs(b)))  # Keeps the squares in range.
        return side / size / (ops.square(a / size) + ops.square(b / size)) / size

    return broadcasting(
        (a, lambda dy: dy * over_squared_radius(b)), (b, lambda dy: -dy * over_squared_radius(a))
    )


@GRADIENTS.register(kernels.Prelu)
def prelu_gradient(k: kernels.Prelu, y: Tensor, x: Tensor, alpha: Tensor) -> Pullbacks:
    return broadcasting(
        (x, lambda dy: ops.where(x > 0, dy, dy * alpha)),
        (alpha, lambda dy: ops.where(x > 0, 0, dy * x)),
    )


@GRADIENTS.register(kernels.EluGrad)
def elu_grad_gradient(k: kernels.EluGrad, dx: Tensor, dy: Tensor, y: Tensor) -> Pullbacks:
    return broadcasting((dy, lambda d: apply(k, d, y)), (y, lambda d: ops.where(y > 0, 0, d * dy)))


@GRADIENTS.register(kernels.Select)
def select_gradient(
    k: kernels.Select, y: Tensor, condition: Tensor, t: Tensor, e: Tensor
) -> Pullbacks:
    branches = broadcasting(
        (t, lambda dy: ops.where(condition, dy, 0)), (e, lambda dy: ops.where(condition, 0, dy))
    )
    return [None, *branches]


@GRADIENTS.register(kernels.Comparison, kernels.FloorDiv)
def flat_gradient(k: kernels.Binary, y: Tensor, a: Tensor, b: Tensor) -> None:
    return None
