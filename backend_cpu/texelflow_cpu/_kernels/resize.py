import math

import numpy as np

from texelflow.extend import Array, splice
from texelflow.kernels.resize import ResizeBilinear, ResizeNearestNeighbor
from texelflow_cpu._table import cpu
from texelflow_cpu._threads import blocks, in_parallel

_SHORT_CELL = 256
# What blending an element costs, beside adding one.
_OPERATIONS = 20


@cpu.register(ResizeNearestNeighbor)
def nearest(k: ResizeNearestNeighbor, images: Array) -> Array:
    for axis in (2, 1):
        images = images.take(k.sources(images.shape[axis], k.size[axis - 1])[0], axis)
    return images


def _blended(cells: Array, lower: Array, upper: Array, share: Array) -> Array:
    """Along the middle one of three axes, a block at a time."""
    y = np.empty((len(cells), len(lower), cells.shape[2]), np.float32)
    # Spelled out over short cells, so that numpy's inner loop spans many of them.
    shares = share[:, None].repeat(cells.shape[2] if cells.shape[2] < _SHORT_CELL else 1, 1)

    def blend(block: tuple[slice, slice]) -> None:
        outer, rows = block
        start, out = cells[outer].take(lower[rows], 1), y[outer, rows]
        cells[outer].take(upper[rows], 1, out, "clip")  # Its default mode fills a buffer first.
        out -= start
        out *= shares[rows]
        out += start

    in_parallel(blend, list(blocks(*y.shape)), _OPERATIONS * y.size)
    return y


@cpu.register(ResizeBilinear)
def bilinear(k: ResizeBilinear, images: Array) -> Array:
    # Going across costs more, so that is done while there are fewer rows.
    for axis in (2, 1) if k.size[0] >= images.shape[1] else (1, 2):
        shape, new = images.shape, k.size[axis - 1]
        cells = np.ascontiguousarray(images).reshape(-1, shape[axis], math.prod(shape[axis + 1 :]))
        images = _blended(cells, *k.sources(shape[axis], new)).reshape(splice(shape, axis, new))
    return images
