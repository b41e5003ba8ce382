from texelflow._models.graph.nodes import Node
from texelflow._models.graph.table import graph_op, plain_ops
from texelflow._ops import every as ops
from texelflow._tensor import Tensor

plain_ops(Reshape=ops.reshape, Pad=ops.pad)


@graph_op("Squeeze")
def squeeze(node: Node, x: Tensor) -> Tensor:
    return ops.squeeze(x, node.attrs.get("squeeze_dims") or None)
