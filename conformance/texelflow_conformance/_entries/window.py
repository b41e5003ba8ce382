"""The references and examples that convolutions and pools share."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Kernel, Shape
from texelflow_conformance._maker import Maker

_PATCH_ELEMENTS = 2**21


@functools.lru_cache(maxsize=2)  # A reference runs at least twice for each call.
def cells(k: Kernel, lengths: Shape, size: Any) -> Array:
    """For each output position and tap, the row-major number of the cell read, or -1 for padding.

    Its shape is (*output, taps), with the taps in row-major order.
    """
    given, rank = k.attributes, len(lengths)
    sizes, strides, dilations = (
        (value,) * rank if isinstance(value, int) else value
        for value in (size, given["strides"], given.get("dilations", 1))
    )
    pad = 0 if given["pad"] == "valid" else given["pad"]
    if isinstance(pad, tuple) and len(pad) > rank:
        pad = pad[2:] if is_channels_first(k) else pad[1:-1]
    mode = None if given["pad"] == "valid" else given.get("dim_rounding_mode")
    number = np.zeros((1,) * 2 * rank, np.int64)
    for axis, along in enumerate(zip(lengths, sizes, strides, dilations, strict=True)):
        read = _reads(*along, pad[axis] if isinstance(pad, tuple) else pad, mode)
        shape = [read.shape[i // rank] if i % rank == axis else 1 for i in range(2 * rank)]
        # Padding counts for so far below 0 that no other axis brings it back.
        cell = np.where(read >= 0, read * math.prod(lengths[axis + 1 :]), -math.prod(lengths) - 1)
        number = number + cell.reshape(shape)
    return np.maximum(number, -1).reshape(*number.shape[:rank], math.prod(sizes))


def _reads(n: int, taps: int, stride: int, dilation: int, pad: Any, mode: str | None) -> Array:
    """Like `cells`, along one axis."""
    span = (taps - 1) * dilation + 1
    if pad == "same":
        count = math.ceil(n / stride)
        before = max(0, (count - 1) * stride + span - n) // 2
    else:
        before, after = (pad, pad) if isinstance(pad, int) else pad
        slack = {None: 0, "floor": 0, "round": stride // 2, "ceil": stride - 1}[mode]
        count = (n + before + after - span + slack) // stride + 1
    read = np.arange(count)[:, None] * stride + (np.arange(taps) * dilation - before)
    return np.where(read < n, read, -1)


def is_channels_first(k: Kernel) -> bool:
    return k.attributes.get("data_format") in ("NCHW", "NCDHW")


def to_channels_last(k: Kernel, x: Array) -> Array:
    return np.moveaxis(x, 1, -1) if is_channels_first(k) else x


def from_channels_last(k: Kernel, x: Array) -> Array:
    return np.moveaxis(x, -1, 1) if is_channels_first(k) else x


def patches(k: Kernel, x: Array, size: Any, fill: float) -> Array:
    """The windows of x as (batch, *output, taps, channels)."""
    return over_patches(k, x, size, fill, lambda windows: windows)


def over_patches(
    k: Kernel, x: Array, size: Any, fill: float, combine: Callable[[Array], Any]
) -> Array:
    """`combine(patches)` a few rows at a time, since a real image's patches take gigabytes."""
    x = to_channels_last(k, x)
    flat = x.reshape(len(x), math.prod(x.shape[1:-1]), x.shape[-1])
    ending = np.full((len(x), 1, x.shape[-1]), fill, x.dtype)
    flat, read = np.concatenate([flat, ending], 1), cells(k, x.shape[1:-1], size)
    count = min(len(read), read.size * ending.size // _PATCH_ELEMENTS) or 1
    if count == 1:
        return np.asarray(combine(flat.take(read, 1)))
    return np.concatenate([combine(flat.take(rows, 1)) for rows in np.array_split(read, count)], 1)


def result_shape(k: Kernel, image: Shape, size: Any, channels: int | None = None) -> Shape:
    """The shape that sliding a window gives. By default the channels stay as they are."""
    batch, *lengths, own = to_channels_last(k, np.broadcast_to(0, image)).shape
    shape = (batch, *cells(k, tuple(lengths), size).shape[:-1], channels or own)
    return from_channels_last(k, np.broadcast_to(0, shape)).shape


def scattered(k: Kernel, shares: Array, image: Shape, size: Any) -> Array:
    """The transpose of `patches`: an image of this shape, each cell the sum of its shares."""
    batch, *lengths, channels = to_channels_last(k, np.broadcast_to(0, image)).shape
    shape = (batch, math.prod(lengths) + 1, channels)  # The last cell takes the padding's shares.
    places = np.arange(math.prod(shape)).reshape(shape)[:, cells(k, tuple(lengths), size)]
    total = np.bincount(places.ravel(), shares.ravel(), math.prod(shape)).reshape(shape)
    return from_channels_last(k, total[:, :-1].astype(float).reshape(batch, *lengths, channels))


def winners(k: Kernel, x: Array, size: Any, added: Any = 0) -> Array:
    """For each of `patches`, whether it is the first largest in its window, after a sum."""
    scores, real = patches(k, x, size, 0) + added, patches(k, np.ones(x.shape, bool), size, False)
    lowest = -np.inf if scores.dtype.kind == "f" else np.iinfo(scores.dtype).min
    best = np.where(real, scores, lowest).max(-2, keepdims=True)
    tied = real & ((scores == best) | np.isnan(scores))
    return np.asarray(tied & (tied.cumsum(-2) == 1))


def geometries(
    make: Maker, rank: int, dilated: bool
) -> Iterator[tuple[Shape, Shape, dict[str, Any]]]:
    """(Spatial lengths, window size, attributes), with widths on both sides of a tile."""
    options: list[tuple[Shape, Shape, dict[str, Any]]] = [
        ((3, 5, 9), (2, 3, 3), {"pad": "same"}),
        ((2, 4, 10), (1, 3, 3), {}),
        ((3, 7, 18), (2, 3, 3), {"pad": "same", "strides": 2}),
        ((2, 3, 7), (1, 1, 1), {}),
        (
            (4, 6, 17),
            (3, 2, 4),
            {"strides": (1, 2, 3)[-rank:], "pad": ((1, 0), (0, 1), (2, 1))[-rank:]},
        ),
        ((3, 4, 6), (3, 3, 3), {"pad": 1, "strides": 2, "dim_rounding_mode": "ceil"}),
        ((2, 3, 2), (2, 3, 2), {}),
    ]
    options += make.more(
        ((2, 6, 20), (1, 5, 5), {"pad": "same"}),
        ((2, 6, 21), (1, 5, 5), {"pad": "same", "strides": 2}),
        ((5, 9, 8), (1, 1, 1), {"pad": "same", "strides": 3}),
        ((4, 8, 12), (2, 3, 3), {"pad": 1, "strides": 4, "dim_rounding_mode": "round"}),
    )
    if dilated:
        options.append(((4, 7, 11), (2, 3, 3), {"pad": "same", "dilations": (2, 3, 2)[-rank:]}))
    for lengths, size, attributes in options:
        yield lengths[-rank:], size[-rank:], attributes


def channel_counts() -> Iterator[int]:
    return itertools.cycle((3, 4, 5, 1, 2, 9))
