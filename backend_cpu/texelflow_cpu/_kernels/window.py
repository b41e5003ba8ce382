"""Sliding windows as views, and as matrices."""

import numpy as np

from texelflow.extend import Array, Shape
from texelflow.kernels.window import Window


def lowest(x: Array) -> float:
    return -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min


def _strided(x: Array, shape: Shape, strides: Shape) -> Array:
    """A view into a C-ordered array. numpy checks that it stays within it."""
    return np.ndarray(shape, x.dtype, x, 0, strides) if x.size else np.empty(shape, x.dtype)


def _padded(x: Array, before: Shape, after: Shape, fill: float) -> Array:
    """A channels-last batch with its spatial axes padded, in C order."""
    if not any(before + after):
        return np.ascontiguousarray(x)
    axes = list(zip(before, x.shape[1:-1], after, strict=True))
    y = np.empty((len(x), *map(sum, axes), x.shape[-1]), x.dtype)
    inside = y
    for axis, (head, length, _) in enumerate(axes, 1):
        earlier = (slice(None),) * axis
        inside[(*earlier, slice(head))] = inside[(*earlier, slice(head + length, None))] = fill
        inside = inside[(*earlier, slice(head, head + length))]
    inside[...] = x
    return y


def windows(x: Array, window: Window, fill: float = 0) -> Array:
    """A channels-last batch, padded with `fill` and viewed as (batch, *output, *taps, channels)."""
    x = _padded(x, window.before, window.after, fill)
    batch, *spatial, channel = x.strides
    steps = [a * b for a, b in zip(spatial * 2, window.strides + window.dilations, strict=True)]
    return _strided(
        x, (len(x), *window.output, *window.size, x.shape[-1]), (batch, *steps, channel)
    )


def patches(view: Array, count: int, depth: int) -> Array:
    """Windows as a matrix, copied in long runs, since numpy pays for each of them."""
    *outer, width, channels = view.shape
    half = view.ndim // 2
    if channels == 1 and view.shape[half - 1] > width:  # Tap by tap, in whole rows of pixels.
        return np.moveaxis(view, range(half), range(-half, 0)).reshape(depth, count).T
    if view.strides[-2] == channels * view.itemsize and view.size:  # Neighbouring taps as one item.
        runs = view.reshape(*outer, width * channels).view(f"V{width * channels * view.itemsize}")
        view = np.ascontiguousarray(runs).view(view.dtype)
    return view.reshape(count, depth)
