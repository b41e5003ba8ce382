"""Sliding windows as gathers, by index tables that the host works out from shapes alone.

Patches have the shape (batch, windows, taps, channels).
"""

import math

import numpy as np

from texelflow._base.spec import Array, Shape
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor
from texelflow.kernels.window import Window

# Equal shares all round one way, and a Sum's own runs are too long for the gradients built here.
_RUN = 16


def cells_read(window: Window) -> Array:
    """The row-major number of the cell at each (window, tap), or -1 for padding."""
    rank = len(window.size)
    grids = np.indices(window.output + window.size, sparse=True)
    numbers, real = np.zeros((), np.int32), np.ones((), bool)
    for axis, length in enumerate(window.input):
        along = grids[axis] * window.strides[axis] + grids[rank + axis] * window.dilations[axis]
        along -= window.before[axis]
        numbers, real = numbers * length + along, real & (along >= 0) & (along < length)
    return np.where(real, numbers, -1).astype(np.int32).reshape(-1, math.prod(window.size))


def real_taps(window: Window) -> Array:
    """Which taps are not padding, in a shape that broadcasts against patches."""
    return cells_read(window)[..., None] >= 0


def divisors(window: Window) -> Array:
    """What each window's sum is divided by for its average."""
    return np.asarray(real_taps(window).sum(1, keepdims=True).clip(1), np.float32)


def _gathered(x: Tensor, indices: Array, axis: int, fill: float) -> Tensor:
    """A gather in which the index -1 gives `fill`."""
    if (indices < 0).any():
        ending = [(0, int(i == axis)) for i in range(x.ndim)]
        x, indices = ops.pad(x, ending, constant_values=fill), indices % (x.shape[axis] + 1)
    return ops.gather(x, indices, axis)


def summed_into(x: Tensor, targets: Array, count: int, axis: int) -> Tensor:
    """Add each slice along an axis to its target, one of `count`, or drop it where that is -1."""
    order = np.argsort(targets, kind="stable")[np.count_nonzero(targets < 0) :]
    rising = targets[order]
    turns = np.arange(len(order)) - np.searchsorted(rising, rising)
    most = int(turns.max(initial=0)) + 1
    runs = (most,) if most <= 2 * _RUN else (-(-most // _RUN), _RUN)
    sources = np.full((count, math.prod(runs)), -1, np.int32)
    sources[rising, turns] = order
    sums = ops.sum(_gathered(x, sources.reshape(count, *runs), axis, 0), axis + len(runs))
    return sums if len(runs) == 1 else ops.sum(sums, axis + 1)


def patches(x: Tensor, window: Window, fill: float = 0) -> Tensor:
    cells = x.reshape(x.shape[0], math.prod(window.input), x.shape[-1])
    return _gathered(cells, cells_read(window), 1, fill)


def per_window(y: Tensor) -> Tensor:
    """An image with a value for each window, in a shape that broadcasts against patches."""
    return y.reshape(y.shape[0], math.prod(y.shape[1:-1]), 1, y.shape[-1])


def folded(shares: Tensor, window: Window, shape: Shape) -> Tensor:
    """The transpose of `patches`: images of this shape, each cell the sum of its shares."""
    targets = cells_read(window).reshape(-1)
    flat = shares.reshape(shape[0], len(targets), shape[-1])
    return summed_into(flat, targets, math.prod(window.input), 1).reshape(shape)


def winning(scores: Tensor, best: Tensor, window: Window) -> Tensor:
    """Whether each tap is the first real one of its window to reach the best score."""
    count = scores.shape[2]
    taps = np.arange(count, dtype=np.int32)[:, None]
    reaches = ((scores == best) | (scores != scores)) & real_taps(window)
    return ops.min(ops.where(reaches, taps, count), 2, keepdims=True) == taps
