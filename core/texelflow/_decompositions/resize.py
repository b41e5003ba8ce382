from texelflow._dispatch import DECOMPOSITIONS
from texelflow._ops import every as ops
from texelflow._tensor import Tensor
from texelflow.kernels.resize import Resize, ResizeBilinear, ResizeNearestNeighbor


@DECOMPOSITIONS.register(ResizeBilinear, ResizeNearestNeighbor)
def resize(k: Resize, images: Tensor) -> Tensor:
    for axis in (2, 1):
        lower, upper, share = k.sources(images.shape[axis], k.size[axis - 1])
        start = ops.gather(images, lower, axis)
        weight = share.reshape(-1, *(1,) * (3 - axis))
        images = start if k.nearest else start + (ops.gather(images, upper, axis) - start) * weight
    return images
