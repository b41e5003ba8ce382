"""NumPy's ways to rearrange and repeat elements, built from simpler ops."""

import operator
from typing import Literal

import numpy as np

from texelflow._base.dtypes import INTEGERS
from texelflow._base.spec import normalize_axis, splice
from texelflow._ops._arguments import Axes, Ints, as_indices, as_terms, ints, listed
from texelflow._ops._windows import is_traced
from texelflow._ops.create import arange
from texelflow._ops.gather import gather
from texelflow._ops.shape import broadcast_to, transpose
from texelflow._ops.slicing import concatenate, split
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor

__all__ = ["meshgrid", "repeat", "roll", "swapaxes"]


def swapaxes(x: TensorLike, axis1: int, axis2: int) -> Tensor:
    """Exchange two axes."""
    x = as_tensor(x)
    order, i, j = list(range(x.ndim)), normalize_axis(axis1, x.ndim), normalize_axis(axis2, x.ndim)
    order[i], order[j] = j, i
    return x if i == j else transpose(x, order)


def meshgrid(*vectors: TensorLike, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """Each vector spread over a grid with an axis for each. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing is 'xy' or 'ij', got {indexing!r}")
    tensors, axes = list(map(as_tensor, vectors)), list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = [tensors[axis].size for axis in axes]
    return tuple(
        broadcast_to(x.reshape(splice((1,) * len(axes), axis, x.size)), shape)
        for x, axis in zip(tensors, axes, strict=True)
    )


def repeat(x: TensorLike, repeats: Ints, axis: int | None = None) -> Tensor:
    """Repeat each slice along an axis, all equally often or each by its own count.

    Without an axis, it repeats the elements of the flattened tensor.
    """
    x = as_tensor(x).reshape(-1) if axis is None else as_tensor(x)
    axis, counts = normalize_axis(axis or 0, x.ndim), list(map(operator.index, ints(repeats)))
    length = x.shape[axis]
    if len(counts) not in (1, length) or min(counts, default=0) < 0:
        raise ValueError(f"repeat: need 1 or {length} counts, none negative, got {counts}")
    if len(counts) != 1:
        return gather(x, np.repeat(np.arange(length), counts), axis)
    column = x.reshape(splice(x.shape, axis, length, 1))
    copies = broadcast_to(column, splice(x.shape, axis, length, counts[0]))
    return copies.reshape(splice(x.shape, axis, length * counts[0]))


def roll(x: TensorLike, shift: Ints | TensorLike, axis: Axes = None) -> Tensor:
    """Shift elements along axes; those that leave at one end come back at the other.

    Without an axis, it shifts the flattened tensor. Under `jit`, a shift may be traced.
    """
    x = as_tensor(x)
    if axis is None:
        return roll(x.reshape(x.size), shift, 0).reshape(x.shape)
    shifts, axes = listed(shift), ints(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll: {len(shifts)} shifts do not match the axes {list(axes)}")
    for i, along in np.broadcast(np.arange(len(shifts)), axes):
        length = max(x.shape[normalize_axis(along, x.ndim)], 1)
        if is_traced(shifts[i]):
            steps = as_terms(shifts[i])
            steps.spec.require(*INTEGERS, ndim=0)
            places = (arange(x.shape[along]) - as_indices(steps % length)) % length
            x = gather(x, places, int(along))
        elif cut := -operator.index(shifts[i]) % length:
            x = concatenate(split(x, [cut], along)[::-1], along)
    return x
