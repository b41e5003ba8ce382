"""TensorList, which is a value, and TensorArray, which is changed in place through a handle."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from texelflow._base.dtypes import KEPT_DTYPES, DType
from texelflow._formats.tfjs.attributes import PartialShape
from texelflow._formats.tfjs.slots import MAX_LENGTH, Slots
from texelflow._formats.tfjs.table import graph_op, integer, integers
from texelflow._graphs.nodes import Node
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, from_host

#: Orders a TensorArray's reads and writes. Its value means nothing.
_FLOW = from_host(0.0)


def _merged(first: PartialShape, second: PartialShape) -> PartialShape:
    if first is None or second is None:
        return second if first is None else first
    both = list(zip(first, second, strict=False))
    if len(first) != len(second) or any(a != b and None not in (a, b) for a, b in both):
        raise ValueError(f"the elements have the shape {list(first)}, not {list(second)}")
    return tuple(b if a is None else a for a, b in both)


def _shape_from(x: Tensor | None) -> PartialShape:
    """The scalar -1 stands for an unknown rank."""
    return None if x is None or not x.ndim else tuple(None if n < 0 else n for n in integers(x))


@dataclass(frozen=True, eq=False)
class TensorList:
    dtype: DType
    element_shape: PartialShape
    length: int = 0
    #: The elements that have been set. The others read as zeros.
    items: Slots = dataclasses.field(default_factory=Slots)
    capacity: int = MAX_LENGTH

    def __post_init__(self) -> None:
        if not 0 <= self.length <= self.capacity:
            raise ValueError(f"the list can hold 0 to {self.capacity} elements, not {self.length}")

    def resized(self, length: int) -> "TensorList":
        items = self.items.below(length) if length < self.length else self.items
        return dataclasses.replace(self, length=length, items=items)

    def updated(self, indices: Sequence[int], xs: Sequence[Tensor], grow: bool) -> "TensorList":
        if len(indices) != len(xs):
            raise ValueError(f"there are {len(indices)} indices for {len(xs)} elements")
        grown = self.resized(max(self.length, *(i + 1 for i in indices), 0)) if grow else self
        items = self.items
        for index, x in zip(indices, xs, strict=True):
            grown._require_index(index)
            _merged(self.element_shape, x.spec.require(self.dtype).shape)
            items = items.with_item(index, x)
        return dataclasses.replace(grown, items=items)

    def item(self, index: int, shape: PartialShape = None) -> Tensor:
        self._require_index(index)
        x = self.items.get(index)
        return ops.zeros(self._full_shape(shape), KEPT_DTYPES[self.dtype]) if x is None else x

    def stacked(self, indices: Iterable[int], shape: PartialShape = None) -> Tensor:
        parts = [self.item(index, shape) for index in indices]
        return (
            ops.stack(parts)
            if parts
            else ops.zeros((0, *self._full_shape(shape)), KEPT_DTYPES[self.dtype])
        )

    def joined(self, row_shape: PartialShape) -> tuple[Tensor, Tensor]:
        """The elements end to end, and the length of each."""
        parts = [self.item(index) for index in range(self.length)]
        lengths = from_host(np.array([len(part) for part in parts], np.int32))
        if parts:
            return ops.concatenate(parts), lengths
        known = _merged(self.element_shape and self.element_shape[1:], row_shape) or ()
        return ops.zeros([0, *(length or 0 for length in known)], KEPT_DTYPES[self.dtype]), lengths

    def _require_index(self, index: int) -> None:
        if not 0 <= index < self.length:
            raise IndexError(f"index {index} is out of range for {self.length} elements")

    def _full_shape(self, hint: PartialShape) -> tuple[int, ...]:
        shape = _merged(self.element_shape, hint)
        if (shape is None or None in shape) and (x := self.items.any_item()) is not None:
            shape = _merged(shape, x.shape)
        if shape is None or None in shape:
            raise ValueError("no element has been set, and their shape is not known")
        return tuple(length or 0 for length in shape)


def _pieces(x: Tensor, lengths: Tensor) -> list[Tensor]:
    ends = list(itertools.accumulate(integers(lengths)))
    if (ends[-1] if ends else 0) != len(x):
        raise ValueError(f"the lengths {integers(lengths)} do not add up to that of {x.spec}")
    return ops.split(x, ends[:-1]) if ends else []


def _list_of(xs: Sequence[Tensor], dtype: DType, shape: PartialShape) -> TensorList:
    return TensorList(dtype, shape).updated(range(len(xs)), xs, grow=True)


def _rows(x: Tensor) -> Sequence[Tensor]:
    return ops.unstack(x) if len(x) else ()


@graph_op("EmptyTensorList", kind="flow")
def empty_list(node: Node, shape: Known, capacity: Known) -> TensorList:
    most = MAX_LENGTH if integer(capacity) < 0 else min(integer(capacity), MAX_LENGTH)
    return TensorList(node.attrs["element_dtype"], _shape_from(shape), capacity=most)


@graph_op("TensorListReserve", kind="flow")
def reserve(node: Node, shape: Known, length: Known) -> TensorList:
    return TensorList(node.attrs["element_dtype"], _shape_from(shape), integer(length))


@graph_op("TensorListFromTensor", kind="flow")
def from_tensor(node: Node, x: Tensor, shape: Known) -> TensorList:
    given = _shape_from(shape)
    return _list_of(_rows(x), x.spec.dtype, given if len(x) else _merged(given, x.shape[1:]))


@graph_op("TensorListSplit", kind="flow")
def split_to_list(node: Node, x: Tensor, shape: Tensor, lengths: Known) -> TensorList:
    return _list_of(_pieces(x, lengths), x.spec.dtype, (None, *x.shape[1:]))


@graph_op("TensorListScatter", "TensorListScatterV2", kind="flow")
def scatter_to_list(
    node: Node, x: Tensor, indices: Known, shape: Known, length: Known | None = None
) -> TensorList:
    count = -1 if length is None else integer(length)
    empty = TensorList(x.spec.dtype, _shape_from(shape), max(count, 0))
    return empty.updated(integers(indices), _rows(x), grow=count < 0)


@graph_op("TensorListSetItem", kind="flow")
def set_item(node: Node, items: TensorList, index: Known, x: Tensor) -> TensorList:
    return items.updated([integer(index)], [x], grow=True)


@graph_op("TensorListGetItem", kind="flow")
def get_item(node: Node, items: TensorList, index: Known, shape: Known) -> Tensor:
    return items.item(integer(index), _shape_from(shape))


@graph_op("TensorListPushBack", kind="flow")
def push(node: Node, items: TensorList, x: Tensor) -> TensorList:
    return items.updated([items.length], [x], grow=True)


@graph_op("TensorListPopBack", kind="flow")
def pop(node: Node, items: TensorList, shape: Known) -> tuple[TensorList, Tensor]:
    last = items.item(items.length - 1, _shape_from(shape))
    return items.resized(items.length - 1), last


@graph_op("TensorListGather", kind="flow")
def gather_items(node: Node, items: TensorList, indices: Known, shape: Known) -> Tensor:
    return items.stacked(integers(indices), _shape_from(shape))


@graph_op("TensorListStack", kind="flow")
def stack_items(node: Node, items: TensorList, shape: Known) -> Tensor:
    if (expected := node.attrs.get("num_elements", -1)) not in (-1, items.length):
        raise ValueError(f"expected {expected} elements, got {items.length}")
    return items.stacked(range(items.length), _shape_from(shape))


@graph_op("TensorListConcat", "TensorListConcatV2", kind="flow")
def join_items(
    node: Node, items: TensorList, shape: Known | None = None, lengths: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    element_shape = _shape_from(shape) or node.attrs.get("element_shape")
    return items.joined(element_shape[1:] if element_shape else None)


@graph_op("TensorListLength", kind="flow")
def list_length(node: Node, items: TensorList) -> Tensor:
    return from_host(items.length)


@graph_op("TensorListResize", kind="flow")
def resize(node: Node, items: TensorList, length: Known) -> TensorList:
    return items.resized(integer(length))


@dataclass(eq=False)
class TensorArray:
    items: TensorList
    grows: bool

    def write(self, indices: Sequence[int], xs: Sequence[Tensor]) -> Tensor:
        self.items = self.items.updated(indices, xs, self.grows)
        return _FLOW


@graph_op("TensorArrayV3", kind="flow")
def new_array(node: Node, length: Known) -> tuple[TensorArray, Tensor]:
    items = TensorList(node.attrs["dtype"], node.attrs.get("element_shape"), integer(length))
    return TensorArray(items, node.attrs.get("dynamic_size", False)), _FLOW


@graph_op("TensorArrayWriteV3", kind="flow")
def write(node: Node, array: TensorArray, index: Known, x: Tensor, flow: Any) -> Tensor:
    return array.write([integer(index)], [x])


@graph_op("TensorArrayScatterV3", kind="flow")
def scatter(node: Node, array: TensorArray, indices: Known, x: Tensor, flow: Any) -> Tensor:
    return array.write(integers(indices), _rows(x))


@graph_op("TensorArraySplitV3", kind="flow")
def split(node: Node, array: TensorArray, x: Tensor, lengths: Known, flow: Any) -> Tensor:
    return array.write(range(lengths.size), _pieces(x, lengths))


@graph_op("TensorArrayReadV3", kind="flow")
def read(node: Node, array: TensorArray, index: Known, flow: Any) -> Tensor:
    return array.items.item(integer(index))


@graph_op("TensorArrayGatherV3", kind="flow")
def gather(node: Node, array: TensorArray, indices: Known, flow: Any) -> Tensor:
    return array.items.stacked(integers(indices), node.attrs.get("element_shape"))


@graph_op("TensorArrayConcatV3", kind="flow")
def join(node: Node, array: TensorArray, flow: Any) -> tuple[Tensor, Tensor]:
    return array.items.joined(node.attrs.get("element_shape_except0"))


@graph_op("TensorArraySizeV3", kind="flow")
def array_length(node: Node, array: TensorArray, flow: Any) -> Tensor:
    return from_host(array.items.length)


@graph_op("TensorArrayCloseV3", kind="flow")
def close(node: Node, array: TensorArray) -> Tensor:
    array.items = array.items.resized(0)
    return _FLOW
