from texelflow._ops import every as ops
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels.normalize import LogSoftmax, Softmax


@GRADIENTS.register(Softmax)
def softmax(k: Softmax, y: Tensor, logits: Tensor) -> Pullback:
    return lambda dy: (dy - ops.sum(dy * y, k.dim, keepdims=True)) * y


@GRADIENTS.register(LogSoftmax)
def log_softmax(k: LogSoftmax, y: Tensor, logits: Tensor) -> Pullback:
    return lambda dy: dy - ops.exp(y) * ops.sum(dy, k.axis, keepdims=True)
