"""`x[...]`, with NumPy's rules."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from texelflow._base.spec import Shape, broadcast_shapes
from texelflow._ops._arguments import as_indices
from texelflow._ops._windows import Span, as_position, cut, is_traced, placed, span_of
from texelflow._ops.binary import where
from texelflow._ops.shape import broadcast_to, moveaxis, transpose
from texelflow._ops.slicing import stack
from texelflow._runtime.context import CONTEXT
from texelflow._runtime.dispatch import apply
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor, from_host
from texelflow.kernels._values import require_in_range
from texelflow.kernels.gather import GatherNd, GatherV2
from texelflow.kernels.slicing import StridedSlice


def from_the_start(indices: TensorLike, length: int) -> Tensor:
    """Indices of which the negative ones count from the end, as non-negative ones."""
    indices = as_indices(indices)
    indices.spec.require("int32")
    if indices._host is not None:
        return from_host(_wrapped_on_host(length, [indices]))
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


class Selection(NamedTuple):
    """An index in two steps: spans cut a view out of x, and arrays then pick from the view."""

    #: One for each axis of x. An integer's has the size 1.
    spans: list[Span]
    #: The view's: without the axes of integers, and with those of None.
    shape: Shape
    #: Integer arrays and masks, by the first axis of the view that they address.
    arrays: dict[int, Tensor]
    #: Where the arrays' own axes stand in the result.
    front: int

    def view(self, x: Tensor) -> Tensor:
        return cut(x, self.spans).reshape(self.shape)

    def coordinates(self) -> dict[int, Tensor]:
        """Non-negative indices of one shape, for each axis that is picked from. Masks are read."""
        indices: dict[int, Tensor] = {}
        for axis, array in self.arrays.items():
            if array.spec.kind == "bool":
                indices.update(enumerate(map(from_host, np.nonzero(array.numpy())), axis))
            else:
                indices[axis] = from_the_start(array, self.shape[axis])
        try:
            shape = broadcast_shapes(*(i.shape for i in indices.values()))
        except ValueError as error:
            raise IndexError(f"the arrays in an index do not fit: {error}") from None
        return {axis: broadcast_to(i, shape) for axis, i in indices.items()}


def _entries(index: Any) -> list[Any]:
    return [_as_entry(entry) for entry in (index if isinstance(index, tuple) else (index,))]


def _as_entry(entry: Any) -> Any:
    if entry is None or entry is ... or isinstance(entry, slice | Span):
        return entry
    if isinstance(entry, int | np.integer) and not isinstance(entry, bool):
        return int(entry)
    if isinstance(entry, Operand | np.ndarray | np.bool_ | bool | list | tuple | range):
        array = as_indices(entry)
        if array.spec.kind in ("integer", "bool"):
            return array
    raise IndexError(
        f"an index holds integers, slices, None, ..., or int or bool arrays: {entry!r}"
    )


def _axes_used(entry: Any) -> int:
    if isinstance(entry, Tensor) and entry.spec.kind == "bool":
        return entry.ndim
    return entry is not None and entry is not ...


def _covers(mask: Tensor, lengths: Shape) -> bool:
    """As in NumPy, an empty axis of a mask fits any."""
    return all(n in (0, length) for n, length in zip(mask.shape, lengths, strict=True))


def select(x: Tensor, index: Any) -> Selection:
    entries = _entries(index)
    spare = x.ndim - sum(map(_axes_used, entries))
    ellipses = sum(entry is ... for entry in entries)
    if spare < 0 or ellipses > 1:
        raise IndexError(f"an index of {x.spec} takes at most {x.ndim} axes and one ellipsis")
    spans: list[Span] = []
    shape: list[int] = []
    arrays: dict[int, Tensor] = {}
    for entry in entries if ellipses else [*entries, ...]:
        axis = len(spans)
        lengths = x.shape[axis : axis + (spare if entry is ... else _axes_used(entry))]
        if entry is None:
            shape.append(1)
        elif isinstance(entry, slice | Span):
            span = span_of(entry, *lengths) if isinstance(entry, slice) else placed(entry, *lengths)
            spans.append(span)
            shape.append(span.size)
        elif entry is ... or (isinstance(entry, Tensor) and (entry.ndim or not lengths)):
            if entry is not ...:
                if entry.spec.kind == "bool" and not _covers(entry, lengths):
                    raise IndexError(
                        f"the mask {entry.spec} does not match {x.spec} at axis {axis}"
                    )
                # A scalar mask addresses an axis of its own.
                arrays[len(shape)] = entry if lengths else entry.reshape(1)
            spans += [Span(0, length) for length in lengths]
            shape += lengths if lengths or entry is ... else [1]
        else:
            spans.append(placed(Span(as_position(entry), 1), *lengths))
    # Beside an array, an integer counts as an array too.
    places = [i for i, entry in enumerate(entries) if isinstance(entry, Tensor | int)]
    together = arrays and places[-1] - places[0] == len(places) - 1
    return Selection(spans, tuple(shape), arrays, min(arrays) if together else 0)


def getitem(x: Tensor | Operand, index: Any) -> Tensor:
    x, entries = as_tensor(x), _entries(index)
    if all(map(_is_basic, entries)):
        return _basic(x, entries)
    selection = select(x, tuple(entries))
    view, indices = selection.view(x), selection.coordinates()
    if not indices:
        return view
    if list(indices) == [selection.front]:
        return apply(GatherV2(selection.front), view, indices[selection.front])
    order = [*indices, *(axis for axis in range(view.ndim) if axis not in indices)]
    coordinates = stack(list(indices.values()), axis=-1)
    y = apply(GatherNd(), permuted(view, order), coordinates)
    new = range(coordinates.ndim - 1)
    return moveaxis(y, new, [selection.front + axis for axis in new])


def permuted(x: Tensor, order: list[int]) -> Tensor:
    return x if order == sorted(order) else transpose(x, order)


def _is_basic(entry: Any) -> bool:
    if isinstance(entry, slice):
        return not (is_traced(entry.start) or is_traced(entry.stop))
    return not isinstance(entry, Tensor | Span)


def _basic(x: Tensor, entries: list[Any]) -> Tensor:
    if len(entries) <= x.ndim and all(_is_whole(entry) for entry in entries):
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


def _is_whole(entry: Any) -> bool:
    return isinstance(entry, slice) and entry.start is entry.stop is entry.step is None
