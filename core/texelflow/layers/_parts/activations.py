"""What `texelflow.activations` offers."""

from collections.abc import Callable
from typing import Any, TypeVar

from texelflow._ops import every as ops
from texelflow._ops.activation import gelu, silu
from texelflow._ops.every import log_sigmoid
from texelflow._ops.normalize import log_softmax, softmax
from texelflow._ops.unary import elu, leaky_relu, relu, relu6, selu, sigmoid, softplus, tanh
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.layers._parts.configs import Registry

__all__ = [
    "celu",
    "elu",
    "exponential",
    "gelu",
    "gelu_new",
    "get",
    "glu",
    "hard_shrink",
    "hard_sigmoid",
    "hard_silu",
    "hard_swish",
    "hard_tanh",
    "leaky_relu",
    "linear",
    "log_sigmoid",
    "log_softmax",
    "mish",
    "register",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "soft_shrink",
    "softmax",
    "softplus",
    "softsign",
    "sparse_plus",
    "sparse_sigmoid",
    "sparsemax",
    "squareplus",
    "swish",
    "tanh",
    "tanh_shrink",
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


@register
def hard_sigmoid_keras3(x: TensorLike) -> Tensor:
    """x / 6 + 0.5, clipped to [0, 1], which is what "hard_sigmoid" means in a Keras 3 file."""
    return relu6(as_tensor(x) + 3.0) / 6


def hard_silu(x: TensorLike) -> Tensor:
    """x * relu6(x + 3) / 6."""
    return ops.multiply(x, hard_sigmoid_keras3(x))


@register
def hard_tanh(x: TensorLike) -> Tensor:
    """x, clipped to [-1, 1]."""
    return ops.clip(x, -1.0, 1.0)


@register
def hard_shrink(x: TensorLike, threshold: float = 0.5) -> Tensor:
    """x, or 0 where it is within `threshold` of that."""
    return ops.where(ops.abs(x) <= threshold, 0.0, x)


@register
def soft_shrink(x: TensorLike, threshold: float = 0.5) -> Tensor:
    """x, moved towards 0 by up to `threshold`."""
    return ops.subtract(x, ops.clip(x, -threshold, threshold))


@register
def tanh_shrink(x: TensorLike) -> Tensor:
    """x - tanh(x)."""
    return ops.subtract(x, tanh(x))


@register
def celu(x: TensorLike, alpha: float = 1.0) -> Tensor:
    """alpha * elu(x / alpha)."""
    return elu(ops.divide(x, alpha)) * alpha


@register
def glu(x: TensorLike, axis: int = -1) -> Tensor:
    """The first half along an axis, times the sigmoid of the second."""
    values, gates = ops.split(x, 2, axis)
    return values * sigmoid(gates)


@register
def squareplus(x: TensorLike, b: float = 4) -> Tensor:
    """(x + sqrt(x ** 2 + b)) / 2."""
    return ops.add(x, ops.sqrt(ops.square(x) + b)) / 2


@register
def sparse_sigmoid(x: TensorLike) -> Tensor:
    """(x + 1) / 2, clipped to [0, 1]."""
    return (hard_tanh(x) + 1) / 2


@register
def sparse_plus(x: TensorLike) -> Tensor:
    """0 below -1, x above 1, and (x + 1) ** 2 / 4 between."""
    return ops.where(ops.less(x, 1), ops.square(sparse_sigmoid(x)), x)


@register
def sparsemax(x: TensorLike, axis: int = -1) -> Tensor:
    """The nearest point whose values are not negative and add up to 1."""
    x = ops.moveaxis(x, axis, -1)
    # The shift is the largest of (the sum of the k largest values - 1) / k.
    shifts = (ops.cumsum(ops.sort(x, descending=True), -1) - 1) / ops.arange(1.0, x.shape[-1] + 1)
    return ops.moveaxis(ops.relu(x - shifts.max(-1, keepdims=True)), -1, axis)


swish = silu
hard_swish = hard_silu
exponential = ops.exp

for _op in (
    elu,
    gelu,
    leaky_relu,
    log_sigmoid,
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
_ACTIVATIONS.add(hard_silu, "hard_swish")
_ACTIVATIONS.add(exponential, "exponential", saved_as="exponential")
