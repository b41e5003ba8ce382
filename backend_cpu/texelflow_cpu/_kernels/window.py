"""Sliding windows as views."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from texelflow.extend import Array
from texelflow.kernels.window import Window


def windows(x: Array, window: Window, fill: float = 0) -> Array:
    """A channels-last batch, padded with `fill` and viewed as (batch, *output, *taps, channels)."""
    if any(window.before + window.after):
        axes = list(zip(window.before, window.input, window.after, strict=True))
        padded = np.full((len(x), *map(sum, axes), x.shape[-1]), fill, x.dtype)
        padded[(slice(None), *(slice(before, before + n) for before, n, _ in axes))] = x
        x = padded
    batch, *spatial, channel = x.strides
    return as_strided(
        x,
        (len(x), *window.output, *window.size, x.shape[-1]),
        (
            batch,
            *np.multiply(spatial, window.strides),
            *np.multiply(spatial, window.dilations),
            channel,
        ),
        writeable=False,
    )


def taps(view: Array, window: Window) -> Iterator[Array]:
    """What each tap of `windows` sees, in row-major order, as (batch, *output, channels)."""
    return (view[(..., *tap, slice(None))] for tap in np.ndindex(window.size))
