"""`x.at[...]`: a tensor with some of its elements changed."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from texelflow._base.dtypes import at_least
from texelflow._base.spec import Shape, splice
from texelflow._ops._indexing import Selection, getitem, permuted, select
from texelflow._ops._windows import pasted
from texelflow._ops.binary import add, maximum, minimum, multiply, subtract, where
from texelflow._ops.create import arange, full
from texelflow._ops.gather import gather
from texelflow._ops.scatter import tensor_scatter_update, unsorted_segment_sum
from texelflow._ops.shape import broadcast_to, moveaxis
from texelflow._ops.slicing import concatenate
from texelflow._ops.sort import argsort
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import (
    Tensor,
    TensorLike,
    TracingError,
    as_tensor,
    holds_tensors,
    host_dtype,
)

#: From the old elements and the given values to the new elements. None replaces them.
Combine = Callable[[Tensor, Tensor], Tensor] | None


class At:
    """What `x.at` gives. Index it as you would x."""

    def __init__(self, x: Operand) -> None:
        self._x = as_tensor(x)

    def __getitem__(self, index: Any) -> "Places":
        return Places(self._x, index)

    __iter__ = None  # Else Python would count up for ever.


class Places:
    """What `x.at[index]` gives. Each update returns a new tensor, with the dtype of x."""

    def __init__(self, x: Tensor, index: Any) -> None:
        self._x, self._index = x, index

    def get(self) -> Tensor:
        """x[index]."""
        return getitem(self._x, self._index)

    def set(self, values: TensorLike) -> Tensor:
        """As after x[index] = values. Of repeated indices, the last wins."""
        return _updated(self._x, self._index, values, None)

    def add(self, values: TensorLike) -> Tensor:
        """As after x[index] += values, but a repeated index counts each time."""
        return _updated(self._x, self._index, values, add)

    def subtract(self, values: TensorLike) -> Tensor:
        """As after x[index] -= values, but a repeated index counts each time."""
        return _updated(self._x, self._index, values, subtract)

    def multiply(self, values: TensorLike) -> Tensor:
        """As after x[index] *= values, but a repeated index counts each time."""
        return _updated(self._x, self._index, values, multiply)

    def min(self, values: TensorLike) -> Tensor:
        """With each element lowered to the least of the values that are given for it."""
        return _updated(self._x, self._index, values, minimum)

    def max(self, values: TensorLike) -> Tensor:
        """With each element raised to the largest of the values that are given for it."""
        return _updated(self._x, self._index, values, maximum)


def _updated(x: Tensor, index: Any, given: TensorLike, combine: Combine) -> Tensor:
    selection, values = select(x, index), _as_elements(given, x)
    sizes = tuple(span.size for span in selection.spans)
    if selection.arrays:
        view = selection.view(x)
        masked = _masked(view, selection, values, combine)
        values = _scattered(view, selection, values, combine) if masked is None else masked
    else:
        values = _aligned(values, selection.shape)
        values = combine(selection.view(x), values) if combine else values
    # The view and the spans differ only by axes of length 1.
    long = (n for n, size in zip(values.shape, selection.shape, strict=True) if size != 1)
    values = values.reshape([1 if size == 1 else next(long) for size in sizes])
    return pasted(x, selection.spans, values) if math.prod(sizes) else x


def _as_elements(values: TensorLike, x: Tensor) -> Tensor:
    """In the dtype of x. A later kind, such as floats for integers, must lose nothing by that."""
    dtype, given = x.spec.dtype, host_dtype(values, x.spec.dtype)
    on_host = not isinstance(values, Operand) and not holds_tensors(values)
    if (given == "string") == (dtype == "string"):
        if at_least(dtype, given) == dtype:
            return as_tensor(values, dtype).astype(x.dtype)
        if on_host and np.array_equal((same := as_tensor(values, dtype)).numpy(), values):
            return same
    raise TypeError(
        f"x.at[...] keeps the dtype of {x.spec}, which cannot hold these {given} values; "
        "convert either with astype"
    )


def _aligned(values: Tensor, shape: Shape) -> Tensor:
    """With the rank of this shape, to which the values must broadcast."""
    extra = values.ndim - len(shape)
    lengths = (1,) * -extra + values.shape[max(extra, 0) :]
    fits = all(n in (1, size) for n, size in zip(lengths, shape, strict=True))
    if not fits or any(n != 1 for n in values.shape[: max(extra, 0)]):
        raise ValueError(
            f"x.at[...]: the values {values.spec} do not broadcast to the shape {list(shape)} "
            "that the index selects"
        )
    return values.reshape(lengths)


def _masked(view: Tensor, selection: Selection, values: Tensor, combine: Combine) -> Tensor | None:
    """The update by a lone mask, if it need not be read: the values are the same for each place."""
    (axis, mask), *others = selection.arrays.items()
    if others or mask.spec.kind != "bool" or not mask.size:
        return None
    rest = view.shape[:axis] + view.shape[axis + mask.ndim :]
    front, behind = selection.front, len(rest) + 1 - selection.front
    if values.ndim >= behind and values.shape[-behind] != 1:
        if mask._traced is not None:
            raise TracingError(
                f"under jit, a mask selects an unknown number of places, so the values "
                f"{values.spec} must be the same for each; or use tx.where(mask, new, x)"
            )
        return None
    lengths = splice(_aligned(values, (*rest[:front], 1, *rest[front:])).shape, front)
    values = values.reshape(*lengths[:axis], *(1,) * mask.ndim, *lengths[axis:])
    mask = mask.reshape(mask.shape + (1,) * (len(rest) - axis))
    if combine:  # An infinity outside the mask must not reach the gradient of the values.
        values = combine(where(mask, view, False), values)
    return where(mask, values, view)


def _scattered(view: Tensor, selection: Selection, values: Tensor, combine: Combine) -> Tensor:
    indices, front = selection.coordinates(), selection.front
    picks, others = indices[min(indices)].shape, [a for a in range(view.ndim) if a not in indices]
    rest, count = tuple(view.shape[axis] for axis in others), math.prod(picks)
    values = _aligned(values, shape := (*rest[:front], *picks, *rest[front:]))
    if not (count and view.size):
        return view
    values, slots = broadcast_to(values, shape), _slots(indices, view.shape)
    if not combine and front and list(indices) == [front]:
        # Finding each place's source first saves moving the axis to the front and back.
        length = view.shape[front]
        sources = tensor_scatter_update(full(length, -1), slots, arange(count))
        rows = values.reshape(splice(view.shape, front, count))
        hit = (sources >= 0).reshape(splice((1,) * view.ndim, front, length))
        return where(hit, gather(rows, sources.clip(0), front), view)
    new, order = range(len(picks)), [*indices, *others]
    rows = moveaxis(values, [front + axis for axis in new], new).reshape(count, *rest)
    moved = permuted(view, order)
    table = _with_rows(moved.reshape(-1, *rest), slots, rows, combine)
    return permuted(table.reshape(moved.shape), np.argsort(order).tolist())


def _slots(indices: dict[int, Tensor], shape: Shape) -> Tensor:
    """Each entry's coordinates as one number, which is negative if any is out of range."""
    slots = as_tensor(0)
    for axis, i in indices.items():
        slots = where((i >= 0) & (i < shape[axis]) & (slots >= 0), slots * shape[axis] + i, -1)
    return slots.ravel()


def _with_rows(table: Tensor, slots: Tensor, rows: Tensor, combine: Combine) -> Tensor:
    if combine is add or combine is subtract:
        return combine(table, unsorted_segment_sum(rows, slots, len(table)).astype(table.dtype))
    if combine:
        # Each round doubles the runs of repeats that are combined. The last of a run then wins.
        order = argsort(slots)
        slots, rows = gather(slots, order), gather(rows, order)
        for step in (1 << n for n in range((len(slots) - 1).bit_length())):
            same = (slots[step:] == slots[:-step]).reshape(-1, *(1,) * (rows.ndim - 1))
            joined = combine(where(same, rows[:-step], False), where(same, rows[step:], False))
            rows = concatenate([rows[:step], where(same, joined, rows[step:])])
        rows = combine(gather(table, slots), rows)
    return tensor_scatter_update(table, slots, rows)
