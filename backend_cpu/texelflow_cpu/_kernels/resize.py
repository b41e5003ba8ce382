import numpy as np

from texelflow.extend import Array
from texelflow.kernels.resize import Resize, ResizeBilinear, ResizeNearestNeighbor
from texelflow_cpu._backend import cpu


def sources(k: Resize, old: int, new: int) -> tuple[Array, Array, Array]:
    """For each output cell: the input cells before and after it, and the share of the latter."""
    slope, offset, denominator = k.sampling(old, new)
    position = (np.arange(new, dtype=np.int64) * slope + offset).clip(0, (old - 1) * denominator)
    lower, rest = np.divmod(position, denominator)
    return lower, lower + (rest > 0), (rest / denominator).astype(np.float32)


@cpu.register(ResizeNearestNeighbor)
def nearest(k: ResizeNearestNeighbor, images: Array) -> Array:
    for axis in (2, 1):
        images = images.take(sources(k, images.shape[axis], k.size[axis - 1])[0], axis)
    return images


@cpu.register(ResizeBilinear)
def bilinear(k: ResizeBilinear, images: Array) -> Array:
    for axis in (2, 1):
        lower, upper, share = sources(k, images.shape[axis], k.size[axis - 1])
        start, images = images.take(lower, axis), images.take(upper, axis)
        images -= start
        # Spelled out over the channels, so that numpy's inner loop spans a whole row.
        images *= share[:, None].repeat(images.shape[3], 1) if axis == 2 else share[:, None, None]
        images += start
    return images
