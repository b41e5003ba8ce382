import numpy as np

from texelflow.extend import Array
from texelflow.kernels.resize import ResizeBilinear, ResizeNearestNeighbor
from texelflow_cpu._kernels.conv import blocks
from texelflow_cpu._table import cpu
from texelflow_cpu._threads import in_parallel


@cpu.register(ResizeNearestNeighbor)
def nearest(k: ResizeNearestNeighbor, images: Array) -> Array:
    for axis in (2, 1):
        images = images.take(k.sources(images.shape[axis], k.size[axis - 1])[0], axis)
    return images


def _blend(images: Array, axis: int, lower: Array, upper: Array, share: Array, out: Array) -> None:
    start = images.take(lower, axis)
    images.take(upper, axis, out, "clip")  # In its default mode, take fills a buffer first.
    out -= start
    # Spelled out over the channels, so that numpy's inner loop spans a whole row.
    out *= share[:, None].repeat(images.shape[3], 1) if axis == 2 else share[:, None, None]
    out += start


@cpu.register(ResizeBilinear)
def bilinear(k: ResizeBilinear, images: Array) -> Array:
    batch, height, width, channels = images.shape
    (lower, upper, share), across = k.sources(height, k.size[0]), k.sources(width, k.size[1])
    y = np.empty((batch, *k.size, channels), np.float32)

    def resize_block(block: tuple[slice, slice]) -> None:
        """Only the input rows that it needs are resized across, while they are in the cache."""
        group, rows = block
        needed, position = np.unique([lower[rows], upper[rows]], return_inverse=True)
        source = images[group].take(needed, 1)
        wide = np.empty((*source.shape[:2], k.size[1], channels), np.float32)
        _blend(source, 2, *across, wide)
        above, below = position.reshape(2, -1)
        _blend(wide, 1, above, below, share[rows], y[block])

    in_parallel(resize_block, list(blocks(batch, k.size[0], k.size[1] * channels)), y.size * 6)
    return y
