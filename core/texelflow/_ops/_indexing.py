"""`x[...]`, with NumPy's rules."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from texelflow._base.spec import broadcast_shapes
from texelflow._ops._arguments import as_indices
from texelflow._ops.binary import where
from texelflow._ops.shape import broadcast_to, transpose
from texelflow._ops.slicing import stack
from texelflow._runtime.context import CONTEXT
from texelflow._runtime.dispatch import apply
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels._values import require_in_range
from texelflow.kernels.gather import GatherNd
from texelflow.kernels.slicing import StridedSlice


def from_the_start(indices: TensorLike, length: int) -> Tensor:
    """Indices of which the negative ones count from the end, as non-negative ones."""
    indices = as_indices(indices)
    indices.spec.require("int32")
    if indices._host is not None:
        return as_tensor(_wrapped_on_host(length, [indices]))
    if recorder := CONTEXT.get().recorder:
        recorder.check_at_replay(functools.partial(_wrapped_on_host, length), [indices])
    return where(indices < 0, indices + length, indices)


def _wrapped_on_host(length: int, inputs: Sequence[Tensor | None]) -> Any:
    [indices] = inputs
    if indices is None or (given := indices._host) is None:
        return None
    wrapped = np.where((given < 0) & (given >= -length), given + length, given)
    require_in_range(wrapped, length)
    return wrapped


def getitem(x: Tensor | Operand, index: Any) -> Tensor:
    x = as_tensor(x)
    entries = [_as_entry(entry) for entry in (index if isinstance(index, tuple) else (index,))]
    if not any(isinstance(entry, Tensor) for entry in entries):
        return _basic(x, entries)
    # Beside an array, an integer is an array too.
    entries = [as_tensor(entry) if isinstance(entry, int) else entry for entry in entries]
    positions = [i for i, entry in enumerate(entries) if isinstance(entry, Tensor)]
    together = positions[-1] - positions[0] == len(positions) - 1
    entries = _spelled_out(x, entries)
    x = _basic(x, [slice(None) if isinstance(entry, Tensor) else entry for entry in entries])
    picked = [axis for axis, entry in enumerate(entries) if isinstance(entry, Tensor)]
    indices = [from_the_start(entries[axis], x.shape[axis]) for axis in picked]
    try:
        shape = broadcast_shapes(*(i.shape for i in indices))
    except ValueError as error:
        raise IndexError(f"the arrays in an index of {x.spec} do not fit: {error}") from None
    coordinates = stack([broadcast_to(i, shape) for i in indices], axis=-1)
    others = [axis for axis in range(x.ndim) if axis not in picked]
    y = apply(GatherNd(), _permuted(x, picked + others), coordinates)
    if not together:
        return y
    new, rest = list(range(len(shape))), list(range(len(shape), y.ndim))
    return _permuted(y, rest[: picked[0]] + new + rest[picked[0] :])


def _permuted(x: Tensor, order: list[int]) -> Tensor:
    return x if order == sorted(order) else transpose(x, order)


def _as_entry(entry: Any) -> Any:
    if entry is None or entry is ... or isinstance(entry, slice):
        return entry
    if isinstance(entry, int | np.integer) and not isinstance(entry, bool):
        return int(entry)
    if isinstance(entry, Operand | np.ndarray | list | tuple | range):
        array = as_indices(entry)
        if array.spec.dtype == "int32" or (array.spec.dtype == "bool" and array.ndim):
            return array
    raise IndexError(
        f"an index holds integers, slices, None, ..., or int or bool arrays: {entry!r}"
    )


def _spelled_out(x: Tensor, entries: list[Any]) -> list[Any]:
    """The entries, with the ellipsis as slices and each mask as its coordinates."""

    def is_mask(entry: Any) -> bool:
        return isinstance(entry, Tensor) and entry.spec.dtype == "bool"

    used = sum(e.ndim if is_mask(e) else e is not None and e is not ... for e in entries)
    if used > x.ndim or sum(entry is ... for entry in entries) > 1:
        raise IndexError(f"an index of {x.spec} takes at most {x.ndim} axes and one ellipsis")
    spelled: list[Any] = []
    for entry in entries:
        if is_mask(entry):
            axis = sum(e is not None for e in spelled)
            if entry.shape != x.shape[axis : axis + entry.ndim]:
                raise IndexError(f"the mask {entry.spec} does not match {x.spec} at axis {axis}")
            spelled += map(as_tensor, np.nonzero(entry.numpy()))
        else:
            spelled += [slice(None)] * (x.ndim - used) if entry is ... else [entry]
    return spelled


def _basic(x: Tensor, entries: list[Any]) -> Tensor:
    if len(entries) <= x.ndim and all(entry == slice(None) for entry in entries):
        return x
    slices = [
        entry if isinstance(entry, slice) else slice(entry if isinstance(entry, int) else 0, 0)
        for entry in entries
    ]

    def bounds(field: str, default: int) -> tuple[int, ...]:
        values = [getattr(entry, field) for entry in slices]
        return tuple(default if value is None else operator.index(value) for value in values)

    def mask(flags: Any) -> int:
        return sum(flag << i for i, flag in enumerate(flags))

    kernel = StridedSlice(
        bounds("start", 0),
        bounds("stop", 0),
        bounds("step", 1),
        begin_mask=mask(entry.start is None for entry in slices),
        end_mask=mask(entry.stop is None for entry in slices),
        ellipsis_mask=mask(entry is ... for entry in entries),
        new_axis_mask=mask(entry is None for entry in entries),
        shrink_axis_mask=mask(isinstance(entry, int) for entry in entries),
    )
    return apply(kernel, x)
