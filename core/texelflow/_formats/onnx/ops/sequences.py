"""Sequences of tensors, and optional values."""

from collections.abc import Sequence
from typing import Any

from texelflow._formats.onnx.ops.control import own_and_captured
from texelflow._formats.onnx.ops.shape import pieces
from texelflow._formats.onnx.table import int64, integers, onnx_op
from texelflow._formats.onnx.values import NoElement, TensorSequence
from texelflow._graphs.nodes import FunctionName
from texelflow._graphs.table import Call, Calls, Known
from texelflow._graphs.tensor_info import TensorInfo
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, from_host


@onnx_op("SequenceEmpty", "SequenceConstruct", kind="flow")
def construct(*items: Tensor, dtype: int = 0) -> TensorSequence:
    return TensorSequence(items)


def _place(position: Tensor, sequence: TensorSequence, beyond: int = 0) -> int:
    place, length = int(position.item()), len(sequence.items)
    if not -length <= place < length + beyond:
        raise IndexError(f"the position {place} lies outside a sequence of {length}")
    return place + length * (place < 0)


@onnx_op("SequenceAt", kind="flow")
def at(sequence: TensorSequence, position: Known) -> Tensor:
    return sequence.items[_place(position, sequence)]


@onnx_op("SequenceInsert", kind="flow")
def insert(sequence: TensorSequence, x: Tensor, position: Known | None = None) -> TensorSequence:
    place = len(sequence.items) if position is None else _place(position, sequence, 1)
    return TensorSequence((*sequence.items[:place], x, *sequence.items[place:]))


@onnx_op("SequenceErase", kind="flow")
def erase(sequence: TensorSequence, position: Known | None = None) -> TensorSequence:
    place = _place(int64(-1) if position is None else position, sequence)
    return TensorSequence(sequence.items[:place] + sequence.items[place + 1 :])


@onnx_op("SequenceLength", kind="flow")
def length(sequence: TensorSequence) -> Tensor:
    return int64(len(sequence.items))


@onnx_op("SplitToSequence", kind="flow")
def split(
    x: Tensor, sizes: Known | None = None, *, axis: int = 0, keepdims: int = 1
) -> TensorSequence:
    if sizes is None and not keepdims:
        return construct(*ops.unstack(x, axis))
    if sizes is not None and sizes.ndim:
        return construct(*pieces(x, integers(sizes), axis))
    [size], whole = integers(sizes, [1]), x.shape[axis]
    return construct(*pieces(x, [min(size, whole - i) for i in range(0, whole, size)], axis))


@onnx_op("ConcatFromSequence", kind="flow")
def join(sequence: TensorSequence, *, axis: int, new_axis: int = 0) -> Tensor:
    return (ops.stack if new_axis else ops.concatenate)(sequence.items, axis)


@onnx_op("SequenceMap", kind="flow")
def mapped(
    first: TensorSequence,
    *inputs: Any,
    body: FunctionName,
    captured: int,
    declared: Sequence[TensorInfo],
) -> Calls:
    (own, outer), steps = own_and_captured(inputs, captured), []
    if any(isinstance(x, TensorSequence) and len(x.items) != len(first.items) for x in own):
        raise ValueError("its sequences differ in length")
    for i, item in enumerate(first.items):
        others = (x.items[i] if isinstance(x, TensorSequence) else x for x in own)
        steps.append((yield Call(body, (item, *others, *outer), repeats=True)))
    return tuple(construct(*(step[i] for step in steps)) for i in range(len(declared)))


@onnx_op("Optional", kind="flow")
def optional(value: Any = None, *, type: object = None) -> Any:
    return NoElement() if value is None else value


@onnx_op("OptionalHasElement", kind="flow")
def has_element(value: Any = None) -> Tensor:
    return from_host(not isinstance(value, NoElement | None))


@onnx_op("OptionalGetElement", kind="flow")
def get_element(value: Any) -> Any:
    if isinstance(value, NoElement):
        raise ValueError("the optional is empty")
    return value
