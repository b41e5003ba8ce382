from typing import Any

from texelflow._formats.tfjs.nodes import Node
from texelflow._formats.tfjs.table import graph_op, integer, integers, plain_ops
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import run_kernel
from texelflow._runtime.tensor import Tensor

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")

plain_ops(
    Slice=lambda x, begin, size: ops.slice(x, integers(begin), integers(size)),
    ReverseV2=lambda x, axes: ops.flip(x, integers(axes)),
    Reverse=lambda x, flags: ops.flip(x, [axis for axis, on in enumerate(integers(flags)) if on]),
)


@graph_op("StridedSlice")
def strided_slice(node: Node, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Tensor:
    masks = {name: node.attrs.get(name, 0) for name in _MASKS}
    return ops.strided_slice(x, integers(begin), integers(end), integers(strides), **masks)


@graph_op("Concat", "ConcatV2")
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
def split_evenly(node: Node, axis: Tensor, x: Tensor) -> list[Tensor]:
    return ops.split(x, node.attrs.get("num_split", 1), integer(axis))


@graph_op("SplitV")
def split_by_sizes(node: Node, x: Tensor, sizes: Tensor, axis: Tensor) -> Any:
    attrs = {"num_or_size_splits": integers(sizes), "axis": integer(axis)}
    return run_kernel("SplitV", {"x": x}, attrs)
