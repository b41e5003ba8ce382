import numpy as np

from texelflow.extend import Array
from texelflow.kernels.pool import AvgPooling, MaxPooling
from texelflow.kernels.window import Window
from texelflow_cpu._kernels.window import windows
from texelflow_cpu._table import cpu


def _combine(combine: np.ufunc, x: Array, window: Window, fill: float) -> Array:
    """One spatial axis at a time, which takes the sum of the window's sides, not their product."""
    for axis in range(len(window.size)):
        lengths = x.shape[1:-1]
        ones, zeros = (1,) * len(lengths), (0,) * len(lengths)
        still = Window(lengths, ones, ones, ones, zeros, zeros, lengths)
        along = Window(
            *((*s[:axis], w[axis], *s[axis + 1 :]) for s, w in zip(still, window, strict=True))
        )
        view = windows(x, along, fill).reshape(
            len(x), *along.output, window.size[axis], x.shape[-1]
        )
        x = view[..., 0, :].copy()
        for tap in range(1, window.size[axis]):
            combine(x, view[..., tap, :], out=x)
    return x


def real_cells(window: Window) -> Array:
    """How many cells of each window are not padding, but at least 1, as (1, *output, 1)."""
    return np.maximum(_combine(np.add, np.ones((1, *window.input, 1), np.float32), window, 0), 1)


@cpu.register(MaxPooling)
def max_pool(k: MaxPooling, x: Array) -> Array:
    lowest = np.iinfo(np.int32).min if x.dtype == np.int32 else -np.inf
    return _combine(np.maximum, x, k.window(x.shape), lowest)


@cpu.register(AvgPooling)
def avg_pool(k: AvgPooling, x: Array) -> Array:
    window = k.window(x.shape)
    return _combine(np.add, x, window, 0) / real_cells(window)
