from texelflow._dispatch import apply
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels.lrn import LRN, LRNGrad


@GRADIENTS.register(LRN)
def lrn(k: LRN, y: Tensor, x: Tensor) -> Pullback:
    return lambda dy: apply(LRNGrad(**k.attributes), x, y, dy)
