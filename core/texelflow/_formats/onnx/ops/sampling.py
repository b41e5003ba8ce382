"""Ops that read images between their cells, at positions that are data."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from texelflow._formats.onnx.ops.conv import convolved, laid_out
from texelflow._formats.onnx.ops.windows import window_over
from texelflow._formats.onnx.table import (
    Ints,
    along,
    cast,
    channels_first,
    channels_last,
    chosen,
    onnx_op,
    prepares,
)
from texelflow._ops import every as ops
from texelflow._ops._arguments import promoted, unhalved
from texelflow._runtime.tensor import Tensor, from_host

#: The coefficient of the cubic kernel.
_CUBIC = -0.75


class Tap(NamedTuple):
    """Along one axis, a cell for each position, which may lie outside, and its share."""

    cell: Tensor
    share: Tensor


def linear_taps(position: Tensor) -> list[Tap]:
    below = ops.floor(position)
    return [Tap(below, 1 - (position - below)), Tap(below + 1, position - below)]


def _cubic_taps(position: Tensor) -> list[Tap]:
    (below, s), (above, t) = linear_taps(position)

    def near(distance: Tensor) -> Tensor:
        return ((_CUBIC + 2) * distance - (_CUBIC + 3)) * distance * distance + 1

    inner = [Tap(below, near(t)), Tap(above, near(s))]
    return [Tap(below - 1, _CUBIC * t * s * s), *inner, Tap(above + 1, _CUBIC * s * t * t)]


def picked(x: Tensor, images: Tensor, cells: Sequence[Tensor]) -> Tensor:
    """The channels of channels-last x at these places. One outside reads the nearest edge."""
    place = images
    for cell, length in zip(cells, x.shape[1:-1], strict=True):
        # Again as integers, for a cell that was NaN.
        place = place * length + cast(cell.clip(0, length - 1), "int32").clip(0, length - 1)
    return ops.gather(x.reshape(math.prod(x.shape[:-1]), x.shape[-1]), place)


def corner_terms(x: Tensor, images: Tensor, taps: Sequence[Sequence[Tap]]) -> Iterator[Tensor]:
    """What each combination of the axes' taps adds to the interpolated values."""
    for corner in itertools.product(*taps):
        cells, shares = zip(*corner, strict=True)
        yield picked(x, images, cells) * functools.reduce(ops.multiply, shares)[..., None]


def _sampled(
    x: Tensor,
    positions: Sequence[Tensor],
    taps_at: Callable[[Tensor], list[Tap]] | None,
    padding: str = "zeros",
    align_corners: int = 0,
) -> Tensor:
    """Each channels-last image at its own positions. Without taps, the nearest cell is read."""
    lengths, images = x.shape[1:-1], along(ops.arange(len(x)), 0, positions[0].ndim)
    if padding == "zeros":
        x = ops.pad(x, [(0, 0), *[(1, 1)] * len(lengths), (0, 0)])
    if padding != "reflection":  # Further out nothing changes, but an infinity would give NaN.
        positions = [p.clip(-3, n + 2) for p, n in zip(positions, lengths, strict=True)]

    def within(cell: Tensor, length: int) -> Tensor:
        if padding != "reflection":
            return cell + 1 if padding == "zeros" else cell
        period = max(2 * length - 2, 1) if align_corners else 2 * length
        return ops.minimum(cell % period, period - (not align_corners) - cell % period)

    axes = list(zip(positions, lengths, strict=True))
    if taps_at is None:
        return picked(x, images, [within(ops.round(p), n) for p, n in axes])
    taps = [[Tap(within(cell, n), share) for cell, share in taps_at(p)] for p, n in axes]
    return functools.reduce(ops.add, corner_terms(x, images, taps))


@onnx_op("GridSample", "com.microsoft.GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    if grid.ndim != x.ndim or (len(grid), grid.shape[-1]) != (len(x), x.ndim - 2):
        raise ValueError(f"the grid {grid.spec} does not hold positions in {x.spec}")
    modes = {"nearest": None, "linear": linear_taps, "cubic": _cubic_taps}
    taps_at = chosen("mode", mode.removeprefix("bi"), modes)
    chosen("padding_mode", padding_mode, dict.fromkeys(["zeros", "border", "reflection"]))
    positions = [
        (g + 1) / 2 * (n - 1) if align_corners else ((g + 1) * n - 1) / 2
        for g, n in zip(ops.unstack(unhalved(grid), -1)[::-1], x.shape[2:], strict=True)
    ]
    values = x if taps_at is None else unhalved(*promoted(x, at_least="float32"))
    y = _sampled(channels_last(values), positions, taps_at, padding_mode, align_corners)
    return channels_first(cast(y, x.spec.dtype))


prepares("DeformConv", takes=[1])(laid_out)


@onnx_op("DeformConv")
def deformable_conv(
    x: Tensor,
    filter: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    offset_group: int = 1,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    """What the windows read is laid out as an image with a row for each, and then convolved."""
    batch, channels, *lengths = x.shape
    size = filter.spec.require(ndim=x.ndim).shape[:-2]
    window, _ = window_over(x.shape[2:], size, strides, dilations, pads, "NOTSET")
    rank, taps, count = len(size), math.prod(size), math.prod(window.output)
    for name, given, each in (("offset", offsets, rank), ("mask", mask, 1)):
        shape = batch, offset_group * taps * each, *window.output
        if given is not None and given.shape != shape:
            raise ValueError(f"{name} must have the shape {list(shape)}, got {given.spec}")
    images, depth = batch * offset_group, channels // offset_group
    shifts = unhalved(offsets).reshape(images, taps, rank, count)
    starts, steps = (np.indices(shape).reshape(rank, -1) for shape in (window.output, size))
    positions = [
        shifts[:, :, i]
        + from_host(starts[i] * window.strides[i] - window.before[i], shifts.spec.dtype)
        + from_host(steps[i, :, None] * window.dilations[i], shifts.spec.dtype)
        for i in range(rank)
    ]
    parts = channels_last(unhalved(x).reshape(images, depth, *lengths))
    seen = _sampled(parts, positions, linear_taps)
    seen = seen if mask is None else seen * mask.reshape(images, taps, count, 1)
    rows = ops.transpose(seen.reshape(batch, offset_group, taps, count, depth), (0, 3, 2, 1, 4))
    y = convolved(
        rows.reshape(batch, count, taps, channels),
        unhalved(filter).reshape(1, taps, *filter.shape[-2:]),
        window_over((count, taps), (1, taps), None, None, None, "VALID")[0],
        group,
    ).reshape(batch, *window.output, filter.shape[-1])
    return channels_first(cast(y if bias is None else y + bias, x.spec.dtype))
