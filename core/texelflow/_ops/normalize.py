"""Ops that rescale values by their statistics."""

from texelflow._ops._arguments import Axes, promoted, unhalved
from texelflow._ops.statistics import moments
from texelflow._ops.unary import rsqrt
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels import normalize as kernels

__all__ = ["batch_norm", "layer_norm", "log_softmax", "softmax"]


def softmax(logits: TensorLike, axis: int = -1) -> Tensor:
    """exp(logits), scaled to add up to 1 along an axis."""
    return apply(kernels.Softmax(axis), logits)


def log_softmax(logits: TensorLike, axis: int = -1) -> Tensor:
    """log(softmax(logits)), without its underflow."""
    return apply(kernels.LogSoftmax(axis), logits)


def batch_norm(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike = 0.0,
    scale: TensorLike = 1.0,
    variance_epsilon: float = 0.001,
) -> Tensor:
    """(x - mean) / sqrt(variance + variance_epsilon) * scale + offset."""
    operands = promoted(x, mean, variance, scale, offset, at_least="float32")
    return apply(kernels.FusedBatchNorm(variance_epsilon), *operands)


def layer_norm(
    x: TensorLike,
    scale: TensorLike | None = None,
    offset: TensorLike | None = None,
    *,
    axis: Axes = -1,
    epsilon: float = 1e-5,
) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) * scale + offset, by x's own moments along `axis`."""
    [x] = promoted(x, at_least="float32")
    mean, variance = moments(wide := unhalved(x), axis, keepdims=True)
    y = (wide - mean) * rsqrt(variance + epsilon)
    y = y if scale is None else y * scale
    return (y if offset is None else y + offset).astype(x.dtype)
