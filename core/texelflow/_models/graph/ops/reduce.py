from texelflow._models.graph.nodes import Node
from texelflow._models.graph.table import graph_op
from texelflow._ops import every as ops
from texelflow._tensor import Tensor

_REDUCTIONS = {"Sum": ops.sum, "Mean": ops.mean}


@graph_op(*_REDUCTIONS)
def reduce(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    return _REDUCTIONS[node.op](x, axes.tolist(), keepdims=node.attrs.get("keep_dims", False))
