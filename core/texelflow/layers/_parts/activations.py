"""What `texelflow.activations` offers."""

from collections.abc import Callable
from typing import Any, TypeVar

from texelflow._ops import every as ops
from texelflow._ops.activation import gelu, silu
from texelflow._ops.normalize import log_softmax, softmax
from texelflow._ops.unary import elu, leaky_relu, relu, relu6, selu, sigmoid, softplus, tanh
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.layers._parts.configs import Registry

__all__ = [
    "elu",
    "exponential",
    "gelu",
    "gelu_new",
    "get",
    "hard_sigmoid",
    "leaky_relu",
    "linear",
    "log_softmax",
    "mish",
    "register",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softsign",
    "swish",
    "tanh",
]

_ACTIVATIONS = Registry("activation")
_Function = TypeVar("_Function", bound=Callable[..., Any])


def register(function: _Function) -> _Function:
    """Decorate a function of one tensor, so that models that use it can be saved and loaded."""
    _ACTIVATIONS.add(function)
    return function


def get(activation: Any) -> Callable[[Tensor], Tensor]:
    """The function of this name. A function stands for itself, and None for `linear`."""
    return _ACTIVATIONS.get(activation) or linear


@register
def linear(x: TensorLike) -> Tensor:
    """x itself."""
    return as_tensor(x)


@register
def hard_sigmoid(x: TensorLike) -> Tensor:
    """0.2 * x + 0.5, clipped to [0, 1], as in TensorFlow.js and Keras 2."""
    return ops.clip(0.2 * as_tensor(x) + 0.5, 0, 1)


@register
def softsign(x: TensorLike) -> Tensor:
    """x / (1 + |x|)."""
    return ops.divide(x, 1 + ops.abs(x))


@register
def mish(x: TensorLike) -> Tensor:
    """x * tanh(softplus(x))."""
    return ops.multiply(x, tanh(softplus(x)))


@register
def gelu_new(x: TensorLike) -> Tensor:
    """The tanh approximation of `gelu`."""
    return gelu(x, approximate=True)


swish = silu
exponential = ops.exp

for _op in (
    elu,
    gelu,
    leaky_relu,
    log_softmax,
    relu,
    relu6,
    selu,
    sigmoid,
    softmax,
    softplus,
    tanh,
):
    _ACTIVATIONS.add(_op)
_ACTIVATIONS.add(silu, "swish", saved_as="swish")
_ACTIVATIONS.add(exponential, "exponential", saved_as="exponential")
