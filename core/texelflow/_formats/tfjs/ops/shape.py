import numpy as np

from texelflow._formats.tfjs.table import graph_op, integer, integers, pairs, plain_ops
from texelflow._graphs.nodes import Node
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, from_host


def _shape_of(x: Tensor) -> Tensor:
    return from_host(np.array(x.shape, np.int64), "int32")


plain_ops(Shape=_shape_of, ShapeN=lambda *tensors: [_shape_of(x) for x in tensors])
plain_ops(Rank=lambda x: from_host(x.ndim), Size=lambda x: from_host(x.size))
plain_ops("host", BroadcastArgs=ops.broadcast_args)


@graph_op("Reshape")
def reshape(x: Tensor, shape: Known) -> Tensor:
    return ops.reshape(x, integers(shape))


@graph_op("ExpandDims")
def expand_dims(x: Tensor, axis: Known) -> Tensor:
    return ops.expand_dims(x, integer(axis))


@graph_op("Transpose")
def transpose(x: Tensor, order: Known) -> Tensor:
    return ops.transpose(x, integers(order))


@graph_op("Tile")
def tile(x: Tensor, repeats: Known) -> Tensor:
    return ops.tile(x, integers(repeats))


@graph_op("BroadcastTo")
def broadcast_to(x: Tensor, shape: Known) -> Tensor:
    return ops.broadcast_to(x, integers(shape))


@graph_op("SpaceToBatchND")
def space_to_batch(x: Tensor, block: Known, paddings: Known) -> Tensor:
    return ops.space_to_batch_nd(x, integers(block), pairs(paddings))


@graph_op("BatchToSpaceND")
def batch_to_space(x: Tensor, block: Known, crops: Known) -> Tensor:
    return ops.batch_to_space_nd(x, integers(block), pairs(crops))


@graph_op("Squeeze")
def squeeze(node: Node, x: Tensor) -> Tensor:
    return ops.squeeze(x, node.attrs.get("axis") or node.attrs.get("squeeze_dims") or None)


@graph_op("EnsureShape", kind="flow")
def ensure_shape(node: Node, x: Tensor, shape: Known | None = None) -> Tensor:
    """TensorFlow gives the shape as an attribute, and TensorFlow.js as an input."""
    expected = node.attrs.get("shape") if shape is None else integers(shape)
    if expected is not None and (
        len(expected) != x.ndim
        or any(n not in (None, -1, m) for n, m in zip(expected, x.shape, strict=True))
    ):
        raise ValueError(f"expected the shape {list(expected)}, got {x.spec}")
    return x


@graph_op("Pad", "PadV2")
def pad(node: Node, x: Tensor, paddings: Known, value: Known | None = None) -> Tensor:
    constant = node.attrs.get("constant_value", 0) if value is None else value.item()
    return ops.pad(x, pairs(paddings), constant_values=constant)


@graph_op("MirrorPad")
def mirror_pad(node: Node, x: Tensor, paddings: Known) -> Tensor:
    return ops.pad(x, pairs(paddings), node.attrs["mode"].lower())


@graph_op("DepthToSpace")
def depth_to_space(node: Node, x: Tensor) -> Tensor:
    layout = node.attrs.get("data_format", "NHWC").upper()
    return ops.depth_to_space(x, node.attrs["block_size"], layout)
