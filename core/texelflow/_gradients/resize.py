from texelflow._dispatch import apply
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels.resize import Resize
from texelflow.kernels.resize_backprop import (
    ResizeBilinearGrad,
    ResizeGrad,
    ResizeNearestNeighborGrad,
)


@GRADIENTS.register(Resize)
def resize(k: Resize, y: Tensor, images: Tensor) -> Pullback:
    kind = ResizeNearestNeighborGrad if k.nearest else ResizeBilinearGrad
    return lambda dy: apply(kind(**k.attributes), dy, images)


@GRADIENTS.register(ResizeGrad)
def resize_grad(k: ResizeGrad, dx: Tensor, dy: Tensor, images: Tensor) -> Pullback:
    forward = k.resize(dy.shape)
    return lambda ddx: apply(forward, ddx)
