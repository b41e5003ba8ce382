import functools

import numpy as np

from texelflow.extend import Array, Spec
from texelflow.kernels.resize import Resize, ResizeBilinear, ResizeNearestNeighbor
from texelflow_cpu._table import cpu
from texelflow_cpu._threads import blocks, in_parallel

# What blending an element along both axes costs, beside adding one.
_OPERATIONS = 50

_sources = functools.lru_cache(maxsize=64)(Resize.sources)


@cpu.register(ResizeNearestNeighbor)
def nearest(k: ResizeNearestNeighbor, images: Array) -> Array:
    for axis in (1, 2) if k.size[0] < images.shape[1] else (2, 1):  # As in `bilinear`.
        images = images.take(_sources(k, images.shape[axis], k.size[axis - 1])[0], axis)
    return images


def _blended(
    cells: Array, axis: int, lower: Array, upper: Array, share: Array, out: Array | None = None
) -> Array:
    start = cells.take(lower, axis)
    y: Array = cells.take(upper, axis, out, "clip")  # The default mode fills a buffer first.
    y -= start
    y *= share
    y += start
    return y


@cpu.register(ResizeBilinear)
def bilinear(k: ResizeBilinear, images: Array) -> Array:
    """Both axes for one block of rows at a time, so that what lies between stays in the cache."""
    x = np.ascontiguousarray(images)
    (batch, height, width, channels), (new_height, new_width) = x.shape, k.size
    dtype = Spec.exactly(x).dtype
    tops, bottoms, down = _sources(k, height, new_height, dtype)
    lefts, rights, across = _sources(k, width, new_width, dtype)
    # Spelled out over the channels, so that numpy's inner loop spans a whole row.
    columns = (lefts, rights, across[:, None].repeat(channels, 1))
    y = np.empty((batch, *k.size, channels), x.dtype)

    def resize(block: tuple[slice, slice]) -> None:
        cells, rows = x[block[0]], block[1]
        top, bottom, share = tops[rows], bottoms[rows], down[rows, None, None]
        if new_height < height:  # Going across costs more, so it is done where rows are fewer.
            _blended(_blended(cells, 1, top, bottom, share), 2, *columns, y[block])
        else:
            wide = _blended(cells[:, top[0] : bottom[-1] + 1], 2, *columns)
            _blended(wide, 1, top - top[0], bottom - top[0], share, y[block])

    row_size = channels * (max(width, new_width) if new_height < height else new_width)
    pieces = list(blocks(batch, new_height, row_size))
    in_parallel(resize, pieces, _OPERATIONS * batch * new_height * row_size)
    return y
