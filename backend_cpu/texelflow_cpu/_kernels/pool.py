from collections.abc import Callable

import numpy as np

from texelflow.extend import Array, Shape, splice
from texelflow.kernels.pool import AvgPooling, MaxPooling
from texelflow.kernels.reduce import Sum
from texelflow.kernels.window import Window
from texelflow_cpu._kernels.reduce import LONGEST_RUN, reduce
from texelflow_cpu._kernels.window import lowest
from texelflow_cpu._table import planned

# numpy pays more for a run of fewer channels than it does to copy them as one item.
_SHORT_RUN = 32


def _combine(combine: np.ufunc, x: Array, window: Window, fill: float) -> Array:
    """One spatial axis at a time, which takes the sum of the window's sides, not their product."""
    axes = zip(window.size, window.strides, window.before, window.output, strict=True)
    for axis, (size, stride, before, count) in enumerate(axes, 1):
        side_by_side = not before and 1 < size == stride < 5 and count * size <= x.shape[axis]
        if side_by_side and axis == x.ndim - 2 and 1 < x.shape[-1] < _SHORT_RUN:
            return _combine_pixels(combine, x, size, count)
        y = np.empty(splice(x.shape, axis, count), x.dtype)
        cells, totals = x.swapaxes(0, axis), y.swapaxes(0, axis)
        drifts = combine is np.add and size > LONGEST_RUN
        if size > count or drifts:  # Few windows, or long ones, so one call for each.
            for i, start in enumerate(range(-before, count * stride - before, stride)):
                seen = cells[max(start, 0) : max(start + size, 0)]
                totals[i] = combine.reduce(seen, 0, np.float64 if drifts else None, initial=fill)
        else:
            _combine_taps(combine, cells, totals, range(-before, size - before), stride, fill)
        x = y
    return x


def _combine_pixels(combine: np.ufunc, x: Array, size: int, count: int) -> Array:
    """Windows that lie side by side: from every pixel on in one long run, and then picked out."""
    cells, channels = x.reshape(-1), x.shape[-1]
    totals = np.empty(x.shape, x.dtype)
    run = totals.reshape(-1)[: cells.size - (size - 1) * channels]
    for tap in range(1, size):
        combine(run if tap > 1 else cells[: len(run)], cells[tap * channels :][: len(run)], out=run)
    pixels = totals.view(f"V{channels * x.itemsize}")[..., : count * size : size, :]
    return pixels.copy().view(x.dtype)


def _combine_taps(
    combine: np.ufunc, cells: Array, totals: Array, offsets: range, stride: int, fill: float
) -> None:
    """Along the first axis. Each tap goes only to the windows in which it is not padding."""
    whole, partial = [], []
    for offset in offsets:
        first = max(0, -(offset // stride))
        seen = cells[first * stride + offset :: stride][: max(0, len(totals) - first)]
        if len(seen) == len(totals):
            whole.append(seen)
        else:
            partial.append((totals[first : first + len(seen)], seen))
    if len(whole) > 1:
        combine(whole.pop(), whole.pop(), out=totals)
    else:
        totals[...] = whole.pop() if whole else fill
    for target, seen in [*((totals, seen) for seen in whole), *partial]:
        combine(target, seen, out=target)


def real_cells(window: Window) -> Array:
    """How many cells of each window are not padding, but at least 1, as (1, *output, 1)."""
    return np.maximum(_combine(np.add, np.ones((1, *window.input, 1), np.float32), window, 0), 1)


@planned(MaxPooling)
def max_pool(k: MaxPooling, shape: Shape) -> Callable[[Array], Array]:
    window = k.window(shape)
    return lambda x: _combine(np.maximum, x, window, lowest(x))


@planned(AvgPooling)
def avg_pool(k: AvgPooling, shape: Shape) -> Callable[[Array], Array]:
    window = k.window(shape)
    counts = real_cells(window)
    everything = Sum(axis=tuple(range(1, len(shape) - 1)), keep_dims=True)
    axes = zip(window.input, window.size, window.before, window.output, strict=True)
    is_global = all(0 < n <= size - before and count == 1 for n, size, before, count in axes)
    divisor = counts.max() if counts.min() == counts.max() else counts  # No loop over channels.

    def averaged(x: Array) -> Array:
        in_runs = is_global and x.itemsize == 4  # A Sum of doubles adds them one by one.
        sums = reduce(everything, x) if in_runs else _combine(np.add, x, window, 0)
        return np.divide(sums, divisor, out=sums)

    return averaged
