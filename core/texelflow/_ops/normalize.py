"""Ops that rescale values by their statistics."""

from texelflow._ops._arguments import promoted
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels import normalize as kernels

__all__ = ["batch_norm", "log_softmax", "softmax"]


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
