from texelflow._ops import every as ops
from texelflow._runtime.dispatch import DECOMPOSITIONS, apply
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow._transforms.tape import GRADIENTS, Pullback
from texelflow.kernels.resize import Resize, ResizeBilinear, ResizeNearestNeighbor
from texelflow.kernels.resize_backprop import (
    ResizeBilinearGrad,
    ResizeNearestNeighborGrad,
)


@DECOMPOSITIONS.register(ResizeBilinear, ResizeNearestNeighbor)
def resize(k: Resize, images: Tensor) -> Tensor:
    for axis in (2, 1):
        lower, upper, share = k.sources(images.shape[axis], k.size[axis - 1], "float64")
        start = ops.gather(images, lower, axis)
        if not k.nearest:
            weight = as_tensor(share.reshape(-1, *(1,) * (3 - axis)), images.spec.dtype)
            start = start + (ops.gather(images, upper, axis) - start) * weight
        images = start
    return images


@GRADIENTS.register(Resize)
def resize_gradient(k: Resize, y: Tensor, images: Tensor) -> Pullback:
    kind = ResizeNearestNeighborGrad if k.nearest else ResizeBilinearGrad
    return lambda dy: apply(kind(**k.attributes), dy, images)
