import math
from collections.abc import Callable

from texelflow._dispatch import DECOMPOSITIONS, SIMPLIFICATIONS
from texelflow._kernel import Kernel
from texelflow._ops import every as ops
from texelflow._tensor import Tensor
from texelflow.kernels import unary as kernels
from texelflow.kernels.unary import (
    Cast,
    Ceil,
    ClipByValue,
    Floor,
    LeakyRelu,
    Round,
    Selu,
    Step,
    Unary,
)


@SIMPLIFICATIONS.register(Cast, when=lambda k, x: x.dtype == k.dtype)
@SIMPLIFICATIONS.register(Ceil, Floor, Round, when=lambda k, x: x.dtype == "int32")
def unchanged(k: Unary, x: Tensor) -> Tensor:
    return x


def _round(x: Tensor) -> Tensor:
    down = ops.floor(x)
    up = (x - down > 0.5) | ((x - down == 0.5) & (down % 2 == 1))
    return ops.where(up, down + 1, down)


def _odd(right_half: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: right_half(abs(x)) * ops.where(x < 0, -1.0, 1.0)


def _half_exp(x: Tensor) -> Tensor:
    root = ops.exp(0.5 * x)  # exp(x) itself overflows before half of it does.
    return 0.5 * root * root


def _log_of_twice(x: Tensor, excess: Tensor) -> Tensor:
    """log(1 + excess) or, for an x whose square may overflow, log(2 x)."""
    return ops.where(x > 1e8, ops.log(x) + math.log(2), ops.log1p(excess))


def _sinh(x: Tensor) -> Tensor:
    growth = ops.expm1(x)
    return ops.where(x < 20, 0.5 * (growth + growth / (growth + 1)), _half_exp(x))


def _tanh(x: Tensor) -> Tensor:
    decay = ops.expm1(-2 * x)
    return -decay / (2 + decay)


def _acosh(x: Tensor) -> Tensor:
    return _log_of_twice(x, (x - 1) + ops.sqrt(x - 1) * ops.sqrt(x + 1))


_FORMULAS: dict[type[Kernel], Callable[[Tensor], Tensor]] = {
    kernels.Neg: lambda x: x * -1,
    kernels.Abs: lambda x: ops.where(x < 0, -x, x + 0),
    kernels.Sign: lambda x: (x > 0).astype(x.dtype) - (x < 0),
    kernels.Square: lambda x: x * x,
    kernels.Ceil: lambda x: -ops.floor(-x),
    kernels.Round: _round,
    kernels.Relu: lambda x: ops.maximum(x, 0),
    kernels.Relu6: lambda x: ops.clip(x, 0, 6),
    kernels.Reciprocal: lambda x: 1 / x,
    kernels.Rsqrt: lambda x: 1 / ops.sqrt(x),
    kernels.Tan: lambda x: ops.sin(x) / ops.cos(x),
    kernels.Asin: lambda x: ops.arctan2(x, ops.sqrt((1 - x) * (1 + x))),
    kernels.Acos: lambda x: ops.arctan2(ops.sqrt((1 - x) * (1 + x)), x),
    kernels.Atan: lambda x: ops.arctan2(x, 1),
    kernels.Sinh: _odd(_sinh),
    kernels.Cosh: lambda x: _half_exp(x) + _half_exp(-x),
    kernels.Tanh: _odd(_tanh),
    kernels.Asinh: _odd(lambda x: _log_of_twice(x, x + x * x / (1 + ops.sqrt(1 + x * x)))),
    kernels.Acosh: _acosh,
    kernels.Atanh: _odd(lambda x: 0.5 * ops.log1p(2 * x / (1 - x))),
    kernels.Sigmoid: lambda x: ops.exp(ops.minimum(x, 0)) / (1 + ops.exp(-abs(x))),
    kernels.Softplus: lambda x: ops.relu(x) + ops.log1p(ops.exp(-abs(x))),
    kernels.Elu: lambda x: ops.where(x > 0, x, ops.expm1(x)),
    kernels.Selu: lambda x: Selu.SCALE * ops.where(x > 0, x, Selu.ALPHA * ops.expm1(x)),
    kernels.IsNan: lambda x: x != x,
    kernels.IsInf: lambda x: abs(x) == math.inf,
    kernels.IsFinite: lambda x: abs(x) < math.inf,
    kernels.LogicalNot: lambda x: ops.where(x, False, True),
}


@DECOMPOSITIONS.register(*_FORMULAS)
def formula(k: Unary, x: Tensor) -> Tensor:
    return _FORMULAS[type(k)](x)


@DECOMPOSITIONS.register(LeakyRelu)
def leaky_relu(k: LeakyRelu, x: Tensor) -> Tensor:
    return ops.prelu(x, k.alpha)


@DECOMPOSITIONS.register(Step)
def step(k: Step, x: Tensor) -> Tensor:
    return ops.where(x > 0, 1, ops.where(x <= 0, _like(x, k.alpha), x))


@DECOMPOSITIONS.register(ClipByValue)
def clip(k: ClipByValue, x: Tensor) -> Tensor:
    return ops.minimum(ops.maximum(x, _like(x, k.clip_value_min)), _like(x, k.clip_value_max))


def _like(x: Tensor, value: float) -> float:
    return int(min(max(value, -(2**31)), 2**31 - 1)) if x.spec.dtype == "int32" else value
