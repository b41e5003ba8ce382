from texelflow._dispatch import apply
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels.resize_backprop import ResizeGrad


@GRADIENTS.register(ResizeGrad)
def resize_grad(k: ResizeGrad, dx: Tensor, dy: Tensor, images: Tensor) -> Pullback:
    forward = k.resize(dy.shape)
    return lambda ddx: apply(forward, ddx)
