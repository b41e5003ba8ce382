from texelflow._rules._broadcast import broadcasting
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullbacks
from texelflow.kernels.matmul import BatchMatMul


@GRADIENTS.register(BatchMatMul)
def matmul(k: BatchMatMul, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    def to_a(dy: Tensor) -> Tensor:
        if k.transpose_a:
            return apply(BatchMatMul(k.transpose_b, True), b, dy)
        return apply(BatchMatMul(False, not k.transpose_b), dy, b)

    def to_b(dy: Tensor) -> Tensor:
        if k.transpose_b:
            return apply(BatchMatMul(True, k.transpose_a), dy, a)
        return apply(BatchMatMul(not k.transpose_a, False), a, dy)

    return broadcasting((a, to_a), (b, to_b))
