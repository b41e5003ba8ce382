import math
from collections.abc import Callable
from typing import Any

from texelflow._base.dtypes import BASIC, DTYPES
from texelflow._base.kernel import Kernel
from texelflow._base.spec import Spec
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS, apply
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow._transforms.tape import GRADIENTS, Pullback
from texelflow.kernels import unary as kernels
from texelflow.kernels.binary import EluGrad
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
@SIMPLIFICATIONS.register(Ceil, Floor, Round, when=lambda k, x: x.kind == "integer")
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
    kernels.Neg: lambda x: x * -1 if DTYPES[x.spec.dtype].signed else 0 - x,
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


@DECOMPOSITIONS.register(kernels.RoundToHalf)
def round_to_half(k: Kernel, x: Tensor) -> Tensor:
    """A binary search finds the power of two that is the spacing of float16 near x."""
    size = abs(x)
    spacing, inverse = as_tensor(2.0**-24), as_tensor(2.0**24)
    for bits in (16, 8, 4, 2, 1):
        larger = size >= spacing * 2.0 ** (10 + bits)
        spacing = ops.where(larger, spacing * 2.0**bits, spacing)
        inverse = ops.where(larger, inverse * 2.0**-bits, inverse)
    rounded = ops.where(size >= 65520, math.inf, ops.round(size * inverse) * spacing)
    return ops.where(x == 0, x, rounded * ops.where(x < 0, -1.0, 1.0))


@DECOMPOSITIONS.register(LeakyRelu)
def leaky_relu(k: LeakyRelu, x: Tensor) -> Tensor:
    return ops.prelu(x, k.alpha)


def _on_other_integers(k: Unary, x: Spec) -> bool:
    """Their attributes must be brought into the dtype's range."""
    return x.kind == "integer" and x.dtype not in BASIC


@SIMPLIFICATIONS.register(Step, when=_on_other_integers)
@DECOMPOSITIONS.register(Step)
def step(k: Step, x: Tensor) -> Tensor:
    return ops.where(x > 0, 1, ops.where(x <= 0, _like(x, k.alpha), x))


@SIMPLIFICATIONS.register(ClipByValue, when=_on_other_integers)
@DECOMPOSITIONS.register(ClipByValue)
def clip(k: ClipByValue, x: Tensor) -> Tensor:
    return ops.minimum(ops.maximum(x, _like(x, k.clip_value_min)), _like(x, k.clip_value_max))


def _like(x: Tensor, value: float) -> float:
    info = DTYPES[x.spec.dtype]
    return int(min(max(value, info.min), info.max)) if info.kind == "integer" else value


def _passes_through(k: ClipByValue, x: Tensor) -> Tensor:
    """At a bound too, unless the bounds are equal and the result is a constant."""
    low, high = k.clip_value_min, k.clip_value_max
    return (x >= low) & (x <= high if low < high else x < high)


#: From the kernel, the cotangent and one kept tensor to the input's cotangent.
Rule = Callable[[Any, Tensor, Tensor], Tensor]

_FROM_INPUT: dict[type[Kernel], Rule] = {
    kernels.Abs: lambda k, dy, x: dy * apply(kernels.Sign(), x),
    kernels.Square: lambda k, dy, x: dy * (2 * x),
    kernels.Log: lambda k, dy, x: dy / x,
    kernels.Log1p: lambda k, dy, x: dy / (1 + x),
    kernels.Expm1: lambda k, dy, x: dy * ops.exp(x),
    kernels.Sin: lambda k, dy, x: dy * ops.cos(x),
    kernels.Cos: lambda k, dy, x: -dy * ops.sin(x),
    kernels.Asin: lambda k, dy, x: dy * ops.rsqrt((1 - x) * (1 + x)),
    kernels.Acos: lambda k, dy, x: -dy * ops.rsqrt((1 - x) * (1 + x)),
    kernels.Atan: lambda k, dy, x: dy / (1 + x * x),
    kernels.Sinh: lambda k, dy, x: dy * ops.cosh(x),
    kernels.Cosh: lambda k, dy, x: dy * ops.sinh(x),
    kernels.Asinh: lambda k, dy, x: dy * ops.rsqrt(x * x + 1),
    kernels.Acosh: lambda k, dy, x: dy * ops.rsqrt(x - 1) * ops.rsqrt(x + 1),
    kernels.Atanh: lambda k, dy, x: dy / ((1 - x) * (1 + x)),
    kernels.Erf: lambda k, dy, x: dy * (2 / math.sqrt(math.pi)) * ops.exp(-(x * x)),
    kernels.Softplus: lambda k, dy, x: dy * ops.sigmoid(x),
    kernels.LeakyRelu: lambda k, dy, x: ops.where(x > 0, dy, dy * k.alpha),
    kernels.ClipByValue: lambda k, dy, x: ops.where(_passes_through(k, x), dy, 0),
}

# The next kernel often keeps the output anyway, so these let the input go.
_FROM_OUTPUT: dict[type[Kernel], Rule] = {
    kernels.Reciprocal: lambda k, dy, y: -dy * y * y,
    kernels.Sqrt: lambda k, dy, y: dy / (2 * y),
    kernels.Rsqrt: lambda k, dy, y: dy * -0.5 * y * y * y,
    kernels.Exp: lambda k, dy, y: dy * y,
    kernels.Tan: lambda k, dy, y: dy * (1 + y * y),
    kernels.Tanh: lambda k, dy, y: dy * (1 - y * y),
    kernels.Sigmoid: lambda k, dy, y: dy * y * (1 - y),
    kernels.Relu: lambda k, dy, y: ops.where(y > 0, dy, 0),
    kernels.Relu6: lambda k, dy, y: ops.where((y > 0) & (y < 6), dy, 0),
    kernels.Elu: lambda k, dy, y: apply(EluGrad(), dy, y),
    Selu: lambda k, dy, y: dy * ops.where(y > 0, Selu.SCALE, y + Selu.SCALE * Selu.ALPHA),
}


@GRADIENTS.register(*_FROM_INPUT)
def from_input_gradient(k: Kernel, y: Tensor, x: Tensor) -> Pullback:
    return lambda dy: _FROM_INPUT[type(k)](k, dy, x)


@GRADIENTS.register(*_FROM_OUTPUT)
def from_output_gradient(k: Kernel, y: Tensor, x: Tensor) -> Pullback:
    return lambda dy: _FROM_OUTPUT[type(k)](k, dy, y)


@GRADIENTS.register(kernels.Neg)
def negative_gradient(k: kernels.Neg, y: Tensor, x: Tensor) -> Pullback:
    return ops.negative


@GRADIENTS.register(Cast)
def cast_gradient(k: Cast, y: Tensor, x: Tensor) -> Pullback:
    """Only one between floats gets this far with a gradient."""
    dtype = x.dtype
    return lambda dy: dy.astype(dtype)


@GRADIENTS.register(kernels.Ceil, kernels.Floor, kernels.Round, kernels.Sign, kernels.Step)
@GRADIENTS.register(kernels.RoundToHalf, kernels.Predicate)
def flat_gradient(k: Kernel, y: Tensor, x: Tensor) -> None:
    return None
