"""Activations that are made of other elementwise ops, which `jit` fuses into one pass."""

import math
from collections.abc import Callable

from texelflow._base.dtypes import BASIC, KEPT_DTYPES, promote
from texelflow._ops._arguments import promoted
from texelflow._ops.binary import maximum, minimum
from texelflow._ops.unary import erf, sigmoid, softplus
from texelflow._runtime.tensor import Tensor, TensorLike

__all__ = ["gelu", "log_sigmoid", "silu"]


def _gated(value: TensorLike, gate: Callable[[Tensor], Tensor]) -> Tensor:
    """x * gate(x), with float16 rounded only once."""
    [given] = promoted(value, at_least="float32")
    x = given.astype(KEPT_DTYPES[promote(given.spec.dtype, "float32")])
    # Raised to where a gate is already 0, since -inf times that 0 would be NaN.
    x = maximum(x, -200.0 if x.spec.dtype in BASIC else -800.0)
    return (x * gate(x)).astype(given.dtype)


def _tanh_gate(x: Tensor) -> Tensor:
    """(1 + tanh(t)) / 2 is sigmoid(2 * t), which does not cancel."""
    t = minimum(x, 200.0)  # A cube that overflows would make the gradient NaN.
    return sigmoid(math.sqrt(8 / math.pi) * t * (1 + 0.044715 * t * t))


def _normal_gate(x: Tensor) -> Tensor:
    return 0.5 + 0.5 * erf(x * math.sqrt(0.5))


def log_sigmoid(x: TensorLike) -> Tensor:
    """log(sigmoid(x)), without its underflow."""
    return -softplus(-promoted(x, at_least="float32")[0])


def silu(x: TensorLike) -> Tensor:
    """x * sigmoid(x), also called swish."""
    return _gated(x, sigmoid)


def gelu(x: TensorLike, *, approximate: bool = False) -> Tensor:
    """x times the normal distribution function of x, or the usual tanh approximation of that."""
    return _gated(x, _tanh_gate if approximate else _normal_gate)
