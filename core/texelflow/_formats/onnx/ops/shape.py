"""Ops that measure, reshape, cut, join and pad."""

import math
from typing import Any

import numpy as np

from texelflow._base.spec import broadcast_shapes, normalize_axis
from texelflow._formats.onnx.table import (
    Ints,
    channels_first,
    channels_last,
    chosen,
    int64,
    integers,
    onnx_op,
)
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor


@onnx_op("Shape", kind="flow")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return int64(x.shape[start:end])


@onnx_op("Size", kind="flow")
def size_of(x: Tensor) -> Tensor:
    return int64(x.size)


@onnx_op("Reshape")
def reshape(x: Tensor, shape: Known, *, allowzero: int = 0) -> Tensor:
    lengths = integers(shape)
    if not allowzero and 0 in lengths[x.ndim :]:
        raise ValueError(f"a 0 in the shape {lengths} copies an axis that {x.spec} lacks")
    return x.reshape([n if n or allowzero else x.shape[i] for i, n in enumerate(lengths)])


@onnx_op("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    if abs(axis) > x.ndim:
        raise ValueError(f"the axis {axis} lies outside {x.spec}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@onnx_op("Squeeze")
def squeeze(x: Tensor, given: Known | None = None, *, axes: Ints | None = None) -> Tensor:
    return ops.squeeze(x, integers(given, axes) or None)


@onnx_op("Unsqueeze")
def unsqueeze(x: Tensor, given: Known | None = None, *, axes: Ints | None = None) -> Tensor:
    places, shape = integers(given, axes), list(x.shape)
    for axis in sorted(normalize_axis(axis, x.ndim + len(places)) for axis in places):
        shape.insert(axis, 1)
    return x.reshape(shape)


@onnx_op("Transpose")
def transpose(x: Tensor, *, perm: Ints | None = None) -> Tensor:
    return ops.transpose(x, perm)


@onnx_op("Expand")
def expand(x: Tensor, shape: Known) -> Tensor:
    return ops.broadcast_to(x, broadcast_shapes(x.shape, tuple(integers(shape))))


@onnx_op("Tile")
def tile(x: Tensor, repeats: Known) -> Tensor:
    return ops.tile(x, integers(repeats))


@onnx_op("Concat")
def concat(first: Tensor, *others: Tensor, axis: int) -> Tensor:
    """As in onnxruntime, an empty part need not match the rest: an empty cache often does not."""
    parts = [x for x in (first, *others) if x.size] or [first, *others]
    return parts[0] if len(parts) == 1 else ops.concatenate(parts, axis)


def pieces(x: Tensor, sizes: Ints, axis: int) -> list[Tensor]:
    if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0:
        raise ValueError(f"the sizes {list(sizes)} do not add up to axis {axis} of {x.spec}")
    return list(ops.split(x, np.cumsum(sizes[:-1], dtype=int).tolist(), axis)) if sizes else []


@onnx_op("Split")
def split_up(
    x: Tensor,
    given: Known | None = None,
    *,
    outputs: int,
    axis: int = 0,
    split: Ints | None = None,
    num_outputs: int = 0,
) -> list[Tensor]:
    length = x.shape[normalize_axis(axis, x.ndim)]
    even = np.diff(np.minimum(np.arange(outputs + 1) * -(-length // outputs), length))
    return pieces(x, integers(given, split) or even.tolist(), axis)


def _cut(start: int, end: int, step: int, length: int) -> slice:
    """The bounds may be near ±2^63, to mean either end."""
    if not step:
        raise ValueError("a step is 0")
    if step < 0 and end in (2**31 - 1, 2**63 - 1):  # As in onnxruntime: on to the last one.
        end = -length - 1
    places = range(length)[max(start, -length) : end : step]
    if len(places) < 2:
        return slice(places[0], places[0] + 1) if places else slice(0, 0)
    return slice(places[0], None if places.stop < 0 else places.stop, step)


@onnx_op("Slice")
def sliced(
    x: Tensor,
    given_starts: Known | None = None,
    given_ends: Known | None = None,
    given_axes: Known | None = None,
    steps: Known | None = None,
    *,
    starts: Ints | None = None,
    ends: Ints | None = None,
    axes: Ints | None = None,
) -> Tensor:
    first, last = integers(given_starts, starts), integers(given_ends, ends)
    which, strides = integers(given_axes, axes), integers(steps)
    if len(last) != len(first) or {len(which), len(strides)} - {0, len(first)}:
        raise ValueError("starts, ends, axes and steps must be equally long")
    index = [slice(None)] * x.ndim
    for i, axis in enumerate(which or range(len(first))):
        length = x.shape[normalize_axis(axis, x.ndim)]
        index[axis] = _cut(first[i], last[i], strides[i] if strides else 1, length)
    return x[tuple(index)]


def padded(
    x: Tensor, pairs: list[tuple[int, int]], mode: Any = "constant", fill: Any = 0
) -> Tensor:
    """A negative width cuts."""
    cuts = list(zip(pairs, x.shape, strict=True))
    if any(n + a + b < 0 for (a, b), n in cuts):
        raise ValueError(f"the pads {pairs} cut more than {x.spec} has")
    x = x[tuple(slice(-min(a, 0) or None, max(n + b, 0) if b < 0 else None) for (a, b), n in cuts)]
    # A cut that is longer than the axis goes on into the other side's padding.
    pairs = [(max(a + min(n + b, 0), 0), max(b + min(n + a, 0), 0)) for (a, b), n in cuts]
    if not any(map(any, pairs)):
        return x
    if mode != "reflect" or all(max(p) < n for p, n in zip(pairs, x.shape, strict=True)):
        return ops.pad(x, pairs, mode, constant_values=fill)
    for axis, pair in enumerate(pairs):  # It is reflected more than once.
        x = ops.gather(x, np.pad(np.arange(x.shape[axis]), pair, mode), axis)
    return x


@onnx_op("Pad")
def pad(
    x: Tensor,
    given: Known | None = None,
    fill: Known | None = None,
    axes: Known | None = None,
    *,
    mode: str = "constant",
    pads: Ints | None = None,
    value: float = 0,
) -> Tensor:
    widths, which = integers(given, pads), integers(axes, range(x.ndim))
    if len(widths) != 2 * len(which):
        raise ValueError(f"the pads {widths} are not two for each of {len(which)} axes")
    pairs = [(0, 0)] * x.ndim
    for i, axis in enumerate(which):
        pairs[normalize_axis(axis, x.ndim)] = widths[i], widths[i + len(which)]
    return padded(x, pairs, mode, fill.item() if fill is not None and fill.size else value)


@onnx_op("CenterCropPad")
def center_crop_pad(x: Tensor, shape: Known, *, axes: Ints | None = None) -> Tensor:
    pairs = [(0, 0)] * x.ndim
    for axis, length in zip(axes or range(x.ndim), integers(shape), strict=True):
        change = length - x.shape[axis]
        pairs[axis] = int(change / 2), change - int(change / 2)
    return padded(x, pairs)


@onnx_op("Trilu")
def triangle(x: Tensor, k: Known | None = None, *, upper: int = 1) -> Tensor:
    reach = max(x.spec.require(min_ndim=2).shape[-2:])
    offset = 0 if k is None else max(-reach, min(int(k.item()), reach))
    return (ops.triu if upper else ops.tril)(x, offset)


@onnx_op("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, depth, height, width = x.spec.require(ndim=4).shape
    n, channels = blocksize, depth // blocksize**2
    split, order = chosen(
        "mode",
        mode,
        {
            "DCR": ((n, n, channels), (0, 1, 3, 2, 4, 5)),
            "CRD": ((channels, n, n), (0, 1, 4, 2, 5, 3)),
        },
    )
    blocks = ops.transpose(channels_last(x).reshape(batch, height, width, *split), order)
    return channels_first(blocks.reshape(batch, height * n, width * n, channels))


@onnx_op("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.spec.require(ndim=4).shape
    n, rows, columns = blocksize, height // blocksize, width // blocksize
    order = chosen("mode", mode, {"DCR": (0, 1, 3, 2, 4, 5), "CRD": (0, 1, 3, 5, 2, 4)})
    blocks = ops.transpose(channels_last(x).reshape(batch, rows, n, columns, n, channels), order)
    return channels_first(blocks.reshape(batch, rows, columns, channels * n * n))
