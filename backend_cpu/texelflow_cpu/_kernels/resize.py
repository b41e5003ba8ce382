from texelflow.extend import Array
from texelflow.kernels.resize import ResizeBilinear, ResizeNearestNeighbor
from texelflow_cpu._table import cpu


@cpu.register(ResizeNearestNeighbor)
def nearest(k: ResizeNearestNeighbor, images: Array) -> Array:
    for axis in (2, 1):
        images = images.take(k.sources(images.shape[axis], k.size[axis - 1])[0], axis)
    return images


@cpu.register(ResizeBilinear)
def bilinear(k: ResizeBilinear, images: Array) -> Array:
    for axis in (2, 1):
        lower, upper, share = k.sources(images.shape[axis], k.size[axis - 1])
        start, images = images.take(lower, axis), images.take(upper, axis)
        images -= start
        # Spelled out over the channels, so that numpy's inner loop spans a whole row.
        images *= share[:, None].repeat(images.shape[3], 1) if axis == 2 else share[:, None, None]
        images += start
    return images
