"""Ops that rearrange all of a tensor's elements."""

import numbers
import operator
from collections.abc import Sequence
from typing import Literal

import numpy as np

from texelflow._base.spec import normalize_axes
from texelflow._ops._arguments import Axes, Ints, attribute, ints, promoted
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import shape as kernels
from texelflow.kernels.gather import GatherV2

__all__ = [
    "batch_to_space_nd",
    "broadcast_to",
    "copy",
    "depth_to_space",
    "ensure_shape",
    "expand_dims",
    "moveaxis",
    "pad",
    "reshape",
    "space_to_batch_nd",
    "squeeze",
    "tile",
    "transpose",
]


def copy(x: TensorLike) -> Tensor:
    """A new tensor with the values of x. Tensors never change, so the two share their storage."""
    return apply(kernels.Identity(), x)


def ensure_shape(x: TensorLike, shape: Sequence[int | None]) -> Tensor:
    """x itself if it has this shape, in which None is any length. Otherwise raises ValueError."""
    x = as_tensor(x)
    if len(shape) != x.ndim or any(n not in (None, m) for n, m in zip(shape, x.shape, strict=True)):
        raise ValueError(f"ensure_shape: {x.spec} does not have the shape {list(shape)}")
    return x


def reshape(x: TensorLike, shape: Ints) -> Tensor:
    """The same elements in another shape, of which one length may be -1."""
    x, lengths = as_tensor(x), ints(shape)
    return x if lengths == x.shape else apply(kernels.Reshape(lengths), x)


def expand_dims(x: TensorLike, axis: Ints) -> Tensor:
    """Insert axes of length 1 at these positions of the result."""
    x, axes = as_tensor(x), ints(axis)
    for position in normalize_axes(axes, x.ndim + len(axes)):
        x = apply(kernels.ExpandDims(position), x)
    return x


def squeeze(x: TensorLike, axis: Axes = None) -> Tensor:
    """Drop the given axes of length 1, or all of them."""
    x = as_tensor(x)
    axes = normalize_axes(attribute(axis), x.ndim)
    if axis is not None and any(x.shape[i] != 1 for i in axes):
        raise ValueError(f"squeeze: axis {axis} of {x.spec} does not have length 1")
    return reshape(x, [n for i, n in enumerate(x.shape) if n != 1 or i not in axes])


def transpose(x: TensorLike, axes: Sequence[int] | None = None) -> Tensor:
    """Put the axes in the given order, or reverse them."""
    return apply(kernels.Transpose(None if axes is None else ints(axes)), x)


def moveaxis(x: TensorLike, source: Ints, destination: Ints) -> Tensor:
    """Move an axis, or several, keeping the order of the others."""
    x, sources, places = as_tensor(x), ints(source), ints(destination)
    moved = normalize_axes(sources, x.ndim)
    if len(normalize_axes(places, x.ndim)) != len(moved):
        raise ValueError(f"moveaxis: the axes {source} need as many places, got {destination}")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip([place % x.ndim for place in places], sources, strict=True)):
        order.insert(place, axis % x.ndim)
    return x if order == sorted(order) else transpose(x, order)


def broadcast_to(x: TensorLike, shape: Ints) -> Tensor:
    """Repeat x along new leading axes and those of length 1."""
    x, lengths = as_tensor(x), ints(shape)
    return x if lengths == x.shape else apply(kernels.BroadcastTo(lengths), x)


def tile(x: TensorLike, reps: Ints) -> Tensor:
    """Repeat the whole tensor along each axis. The shorter of shape and reps is led by ones."""
    x, counts = as_tensor(x), ints(reps)
    extra = len(counts) - x.ndim
    return apply(kernels.Tile((1,) * -extra + counts), reshape(x, (1,) * extra + x.shape))


def pad(
    x: TensorLike,
    pad_width: int | Sequence[int] | Sequence[Sequence[int]],
    mode: Literal["constant", "reflect", "symmetric", "edge", "wrap"] = "constant",
    *,
    constant_values: float = 0,
) -> Tensor:
    """Pad by one width, one (before, after) pair, or a pair for each axis.

    "edge" repeats the outermost elements, and "wrap" goes on from the other end. A constant that is
    not a whole number makes integers float32.
    """
    fill = attribute(constant_values)
    if not isinstance(fill, numbers.Real | np.bool_):
        raise TypeError(f"pad: constant_values must be one real number, got {fill!r}")
    x = promoted(x, float(fill))[0] if float(fill) % 1 else as_tensor(x)
    try:
        pairs = np.broadcast_to(attribute(pad_width), (x.ndim, 2)).tolist() if x.ndim else ()
    except ValueError:
        raise ValueError(
            f"pad: {pad_width} does not give a pair for each axis of {x.spec}"
        ) from None
    if mode == "constant":
        return apply(kernels.PadV2(pairs, attribute(fill)), x)
    if mode in ("reflect", "symmetric"):
        return apply(kernels.MirrorPad(pairs, mode), x)
    if mode not in ("edge", "wrap"):
        raise ValueError(f"pad: mode is constant, reflect, symmetric, edge or wrap, not {mode!r}")
    for axis, (length, (before, after)) in enumerate(zip(x.shape, pairs, strict=True)):
        if min(map(operator.index, (before, after))) < 0 or (not length and before + after):
            raise ValueError(f"cannot {mode}-pad axis {axis} of {x.spec} by {before} and {after}")
        if before or after:
            places = np.arange(-before, length + after)
            places = places % length if mode == "wrap" else places.clip(0, length - 1)
            x = apply(GatherV2(axis), x, as_tensor(places, "int32"))
    return x


def space_to_batch_nd(
    x: TensorLike, block_shape: Sequence[int], paddings: Sequence[Sequence[int]]
) -> Tensor:
    """Pad the axes after the first with zeros, and move each position in a block to the batch."""
    return apply(kernels.SpaceToBatchND(ints(block_shape), attribute(paddings)), x)


def batch_to_space_nd(
    x: TensorLike, block_shape: Sequence[int], crops: Sequence[Sequence[int]]
) -> Tensor:
    """The inverse of `space_to_batch_nd`."""
    return apply(kernels.BatchToSpaceND(ints(block_shape), attribute(crops)), x)


def depth_to_space(
    x: TensorLike, block_size: int, data_format: Literal["NHWC", "NCHW"] = "NHWC"
) -> Tensor:
    """Spread each pixel's channels over a square of pixels."""
    return apply(kernels.DepthToSpace(block_size, data_format), x)
