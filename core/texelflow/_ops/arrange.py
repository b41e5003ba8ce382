"""NumPy's ways to rearrange and repeat elements, built from simpler ops."""

import operator
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from texelflow._base.dtypes import INTEGERS
from texelflow._base.spec import normalize_axes, normalize_axis, splice
from texelflow._ops._arguments import (
    Axes,
    Ints,
    as_indices,
    as_terms,
    attribute,
    ints,
    promoted,
)
from texelflow._ops.create import arange, array
from texelflow._ops.gather import gather
from texelflow._ops.shape import broadcast_to, transpose
from texelflow._ops.slicing import concatenate, flip, split
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor

__all__ = [
    "append",
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "column_stack",
    "hstack",
    "meshgrid",
    "ravel",
    "repeat",
    "roll",
    "rot90",
    "swapaxes",
    "vstack",
]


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


def _is_computed(value: object) -> bool:
    """Whether reading it would take a read-back, or is ruled out by a trace."""
    return isinstance(value, Operand) and as_tensor(value)._host is None


def roll(x: TensorLike, shift: Ints | TensorLike, axis: Axes = None) -> Tensor:
    """Shift elements along axes; those that leave at one end come back at the other.

    Without an axis, it shifts the flattened tensor. Under `jit`, a shift may be traced.
    """
    x = as_tensor(x)
    if axis is None:
        return roll(x.reshape(x.size), shift, 0).reshape(x.shape)
    shifts = tuple(array(shift, ndmin=1)) if _is_computed(shift) else ints(shift)
    axes = ints(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll: {len(shifts)} shifts do not match the axes {list(axes)}")
    for i, along in np.broadcast(np.arange(len(shifts)), axes):
        length = max(x.shape[normalize_axis(along, x.ndim)], 1)
        if _is_computed(shifts[i]):
            steps = as_terms(shifts[i])
            steps.spec.require(*INTEGERS, ndim=0)
            places = (arange(x.shape[along]) - as_indices(steps % length)) % length
            x = gather(x, places, int(along))
        elif cut := -operator.index(shifts[i]) % length:
            x = concatenate(split(x, [cut], along)[::-1], along)
    return x


def rot90(x: TensorLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """Turn x by k quarter turns, from the first of two axes toward the second."""
    x, turns = as_tensor(x), operator.index(k) % 4
    if len(normalize_axes(axes, x.ndim)) != 2:
        raise ValueError(f"rot90 needs two axes, got {axes}")
    if turns % 2:
        return swapaxes(flip(x, axes[turns == 1]), *axes)
    return flip(x, axes) if turns else x


def ravel(x: TensorLike) -> Tensor:
    """The elements as a vector, in row-major order."""
    return as_tensor(x).ravel()


def atleast_1d(x: TensorLike) -> Tensor:
    """x, with a scalar as a vector of one."""
    return array(x, ndmin=1)


def atleast_2d(x: TensorLike) -> Tensor:
    """x, with a scalar or a vector as a matrix of one row."""
    return array(x, ndmin=2)


def _joined(tensors: Sequence[TensorLike], shaped: Callable[[Tensor], Tensor], axis: int) -> Tensor:
    parts = list(map(shaped, promoted(*tensors)))
    return concatenate(parts, min(axis, parts[0].ndim - 1))


def hstack(tensors: Sequence[TensorLike]) -> Tensor:
    """Join along the second axis, or vectors end to end."""
    return _joined(tensors, atleast_1d, 1)


def vstack(tensors: Sequence[TensorLike]) -> Tensor:
    """Join along the first axis, with vectors as rows."""
    return _joined(tensors, atleast_2d, 0)


def column_stack(tensors: Sequence[TensorLike]) -> Tensor:
    """Join along the second axis, with vectors as columns."""
    return _joined(tensors, lambda x: x if x.ndim > 1 else x.reshape(x.size, 1), 1)


def append(x: TensorLike, values: TensorLike, axis: int | None = None) -> Tensor:
    """x and then the values along an axis, or both flattened."""
    return concatenate([x, values], axis)


def array_split(x: TensorLike, indices_or_sections: Ints, axis: int = 0) -> list[Tensor]:
    """`split`, but a number of parts need not divide the axis: the first ones are then longer."""
    x, cuts = as_tensor(x), attribute(indices_or_sections)
    if not isinstance(cuts, Sequence):
        if cuts < 1:
            raise ValueError(f"array_split needs at least one part, got {cuts}")
        size, longer = divmod(x.shape[normalize_axis(axis, x.ndim)], cuts)
        cuts = [i * size + min(i, longer) for i in range(1, cuts)]
    return split(x, cuts, axis)
