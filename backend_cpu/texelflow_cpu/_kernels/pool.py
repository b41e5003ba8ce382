import numpy as np

from texelflow.extend import Array, splice
from texelflow.kernels.pool import AvgPooling, MaxPooling
from texelflow.kernels.window import Window
from texelflow_cpu._kernels.reduce import LONGEST_RUN
from texelflow_cpu._kernels.window import lowest
from texelflow_cpu._table import cpu


def _combine(combine: np.ufunc, x: Array, window: Window, fill: float) -> Array:
    """One spatial axis at a time, which takes the sum of the window's sides, not their product."""
    axes = zip(window.size, window.strides, window.before, window.output, strict=True)
    for axis, (size, stride, before, count) in enumerate(axes, 1):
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


@cpu.register(MaxPooling)
def max_pool(k: MaxPooling, x: Array) -> Array:
    return _combine(np.maximum, x, k.window(x.shape), lowest(x))


@cpu.register(AvgPooling)
def avg_pool(k: AvgPooling, x: Array) -> Array:
    window = k.window(x.shape)
    return _combine(np.add, x, window, 0) / real_cells(window)
