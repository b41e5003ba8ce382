"""Activations that are made of other elementwise ops, which `jit` fuses into one pass."""

import math

from texelflow._ops._arguments import promoted
from texelflow._ops.binary import maximum, minimum
from texelflow._ops.unary import erf, sigmoid, softplus
from texelflow._runtime.tensor import Tensor, TensorLike

__all__ = ["gelu", "log_sigmoid", "silu"]


def _floored(x: TensorLike) -> Tensor:
    """Raised to where a gate is already 0, since -inf times that 0 would be NaN."""
    return maximum(x, -200.0)


def log_sigmoid(x: TensorLike) -> Tensor:
    """log(sigmoid(x)), without its underflow."""
    return -softplus(-promoted(x, at_least="float32")[0])


def silu(x: TensorLike) -> Tensor:
    """x * sigmoid(x), also called swish."""
    x = _floored(x)
    return x * sigmoid(x)


def gelu(x: TensorLike, *, approximate: bool = False) -> Tensor:
    """x times the normal distribution function of x, or the usual tanh approximation of that."""
    x = _floored(x)
    if approximate:  # (1 + tanh(t)) / 2 is sigmoid(2 * t), which does not cancel.
        t = minimum(x, 200.0)  # A cube that overflows would make the gradient NaN.
        return x * sigmoid(math.sqrt(8 / math.pi) * t * (1 + 0.044715 * t * t))
    return x * (0.5 + 0.5 * erf(x * math.sqrt(0.5)))
