from texelflow._ops import every as ops
from texelflow._runtime.dispatch import DECOMPOSITIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullback
from texelflow.kernels.resize import Resize, ResizeBilinear, ResizeNearestNeighbor
from texelflow.kernels.resize_backprop import (
    ResizeBilinearGrad,
    ResizeNearestNeighborGrad,
)


@DECOMPOSITIONS.register(ResizeBilinear, ResizeNearestNeighbor)
def resize(k: Resize, images: Tensor) -> Tensor:
    for axis in (2, 1):
        lower, upper, share = k.sources(images.shape[axis], k.size[axis - 1])
        start = ops.gather(images, lower, axis)
        weight = share.reshape(-1, *(1,) * (3 - axis))
        images = start if k.nearest else start + (ops.gather(images, upper, axis) - start) * weight
    return images


@GRADIENTS.register(Resize)
def resize_gradient(k: Resize, y: Tensor, images: Tensor) -> Pullback:
    kind = ResizeNearestNeighborGrad if k.nearest else ResizeBilinearGrad
    return lambda dy: apply(kind(**k.attributes), dy, images)
