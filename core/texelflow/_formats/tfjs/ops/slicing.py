from typing import Any

from texelflow._formats.tfjs.table import graph_op, integer, integers
from texelflow._graphs.nodes import Node
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import run_kernel
from texelflow._runtime.tensor import Tensor

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


@graph_op("Slice")
def take_slice(x: Tensor, begin: Known, size: Known) -> Tensor:
    return ops.slice(x, integers(begin), integers(size))


@graph_op("ReverseV2")
def flip_axes(x: Tensor, axes: Known) -> Tensor:
    return ops.flip(x, integers(axes))


@graph_op("Reverse")
def flip_by_flags(x: Tensor, flags: Known) -> Tensor:
    return ops.flip(x, [axis for axis, on in enumerate(integers(flags)) if on])


@graph_op("StridedSlice")
def strided_slice(node: Node, x: Tensor, begin: Known, end: Known, strides: Known) -> Tensor:
    masks = {name: node.attrs.get(name, 0) for name in _MASKS}
    return ops.strided_slice(x, integers(begin), integers(end), integers(strides), **masks)


@graph_op("Concat", known=(0,))
@graph_op("ConcatV2", known=(-1,))
def concatenate(node: Node, first: Tensor, second: Tensor, *others: Tensor) -> Tensor:
    tensors = [first, second, *others]
    axis = tensors.pop(0 if node.op == "Concat" else -1)
    # An empty part need not have the rank of the others.
    rank = max(x.ndim for x in tensors)
    return ops.concatenate([x for x in tensors if x.size or x.ndim == rank], integer(axis))


@graph_op("Pack")
def stack(node: Node, first: Tensor, *others: Tensor) -> Tensor:
    def lengths(x: Tensor) -> list[int]:
        return [length for length in x.shape if length != 1]

    # As in TensorFlow.js, shapes may differ by axes of length 1.
    parts = [
        ops.reshape(x, first.shape)
        if x.shape != first.shape and lengths(x) == lengths(first)
        else x
        for x in others
    ]
    return ops.stack([first, *parts], node.attrs.get("axis", 0))


@graph_op("Unpack")
def unstack(node: Node, x: Tensor) -> tuple[Tensor, ...]:
    return ops.unstack(x, node.attrs.get("axis", 0))


@graph_op("Split")
def split_evenly(node: Node, axis: Known, x: Tensor) -> list[Tensor]:
    return ops.split(x, node.attrs.get("num_split", 1), integer(axis))


@graph_op("SplitV")
def split_by_sizes(node: Node, x: Tensor, sizes: Known, axis: Known) -> Any:
    attrs = {"num_or_size_splits": integers(sizes), "axis": integer(axis)}
    return run_kernel("SplitV", {"x": x}, attrs)
