from texelflow._ops import every as ops
from texelflow._runtime.dispatch import DECOMPOSITIONS
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.autodiff import stop_gradient
from texelflow._transforms.tape import GRADIENTS, Pullback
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


@GRADIENTS.register(Softmax)
def softmax_gradient(k: Softmax, y: Tensor, logits: Tensor) -> Pullback:
    return lambda dy: (dy - ops.sum(dy * y, k.dim, keepdims=True)) * y


@GRADIENTS.register(LogSoftmax)
def log_softmax_gradient(k: LogSoftmax, y: Tensor, logits: Tensor) -> Pullback:
    return lambda dy: dy - ops.exp(y) * ops.sum(dy, k.axis, keepdims=True)
