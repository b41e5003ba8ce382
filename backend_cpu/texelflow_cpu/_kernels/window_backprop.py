"""Sliding windows run backwards. Arrays here are tap-major: (*taps, batch, *output, channels)."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from texelflow.extend import Array, Shape
from texelflow.kernels.window import Window
from texelflow_cpu._kernels.window import lowest, windows
from texelflow_cpu._threads import blocks

# With more shares for a cell, equal ones could drift past the 8 ULP of a pool's gradient.
_MOST_SHARES = 56


def tap_major(x: Array, window: Window, fill: float = 0) -> Array:
    rank = len(window.size)
    return np.moveaxis(windows(x, window, fill), range(rank + 1, 2 * rank + 1), range(rank))


def image_groups(shape: Shape, window: Window) -> Iterator[slice]:
    """Runs of images from a batch of this shape, whose windows together fit in the cache."""
    per_image = math.prod(window.output + window.size) * shape[-1]
    return (images for images, _ in blocks(shape[0], 1, per_image))


def folded(
    shape: Shape, window: Window, like: Array, shares_for: Callable[[slice], Array]
) -> Array:
    """Images of this shape, each cell the sum of the shares that windows' taps have for it."""
    axes = list(zip(window.before, window.input, window.after, strict=True))
    overlaps = zip(window.size, window.strides, window.dilations, window.output, strict=True)
    most = math.prod(min(-(-n * gap // step), n, count) for n, step, gap, count in overlaps)
    dtype = np.float64 if most > _MOST_SHARES else like.dtype
    padded = np.zeros((shape[0], *map(sum, axes), shape[-1]), dtype)
    rank = len(axes)
    # Taps and windows play the same part, so the loop runs over those of which there are fewer.
    roles = [(window.size, window.dilations), (window.output, window.strides)]
    swapped = math.prod(window.size) > math.prod(window.output)
    (turns, jumps), (counts, steps) = roles[::-1] if swapped else roles
    for images in image_groups(shape, window):
        shares = shares_for(images)
        if swapped:
            shares = shares.transpose(*range(rank + 1, 2 * rank + 1), rank, *range(rank), -1)
        for turn in np.ndindex(turns):
            runs = zip(turn, jumps, counts, steps, strict=True)
            cells = (slice(i * jump, i * jump + n * step, step) for i, jump, n, step in runs)
            padded[(images, *cells)] += shares[turn]
    inside = padded[(slice(None), *(slice(before, before + n) for before, n, _ in axes))]
    return inside.astype(like.dtype, copy=False)


def winning(x: Array, window: Window) -> Array:
    """Whether each tap is the first real one of its window to reach its maximum."""
    count, taps = math.prod(window.size), tuple(range(len(window.size)))
    scores = np.ascontiguousarray(tap_major(x, window, lowest(x)))
    best = scores.max(taps)
    priorities = np.arange(count, 0, -1, dtype=np.min_scalar_type(count))
    priorities = priorities.reshape(window.size + (1,) * best.ndim)
    reaches = scores == best
    if np.isnan(best).any():
        reaches |= np.isnan(scores)
    if any(window.before + window.after):
        reaches &= tap_major(np.ones((1, *window.input, 1), bool), window)
    return np.asarray((reaches * priorities).max(taps) == priorities)
