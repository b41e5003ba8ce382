from texelflow._autodiff import stop_gradient
from texelflow._dispatch import DECOMPOSITIONS
from texelflow._ops import every as ops
from texelflow._tensor import Tensor
from texelflow.kernels.normalize import FusedBatchNorm, LogSoftmax, Softmax


def _shifted(logits: Tensor, axis: int) -> Tensor:
    """At most 0, so that exp cannot overflow. The shift cancels, and needs no gradient."""
    return logits - ops.max(stop_gradient(logits), axis, keepdims=True) if logits.size else logits


@DECOMPOSITIONS.register(Softmax)
def softmax(k: Softmax, logits: Tensor) -> Tensor:
    weights = ops.exp(_shifted(logits, k.dim))
    return weights / ops.sum(weights, k.dim, keepdims=True)


@DECOMPOSITIONS.register(LogSoftmax)
def log_softmax(k: LogSoftmax, logits: Tensor) -> Tensor:
    shifted = _shifted(logits, k.axis)
    return shifted - ops.log(ops.sum(ops.exp(shifted), k.axis, keepdims=True))


@DECOMPOSITIONS.register(FusedBatchNorm)
def batch_norm(
    k: FusedBatchNorm, x: Tensor, mean: Tensor, variance: Tensor, scale: Tensor, offset: Tensor
) -> Tensor:
    return (x - mean) * (scale * ops.rsqrt(variance + k.variance_epsilon)) + offset
