from texelflow._formats.tfjs.table import graph_op, integer, integers, plain_ops
from texelflow._graphs.nodes import Node
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor

plain_ops(GatherNd=ops.gather_nd, TensorScatterUpdate=ops.tensor_scatter_update)


@graph_op("ScatterNd")
def scatter_nd(indices: Tensor, x: Tensor, shape: Known) -> Tensor:
    return ops.scatter_nd(indices, x, integers(shape))


@graph_op("Gather", "GatherV2")
def gather(node: Node, x: Tensor, indices: Tensor, axis: Known | None = None) -> Tensor:
    along = 0 if axis is None else integer(axis)
    whole = indices if indices.spec.kind == "integer" else ops.cast(indices, "int32")
    return ops.gather(x, whole, along, node.attrs.get("batch_dims", 0))


@graph_op("SparseToDense")
def sparse_to_dense(
    node: Node, indices: Tensor, shape: Known, values: Tensor, default: Tensor
) -> Tensor:
    return ops.sparse_to_dense(indices, values, integers(shape), ops.cast(default, values.dtype))


@graph_op("OneHot")
def one_hot(node: Node, indices: Tensor, depth: Known, on: Known, off: Known) -> Tensor:
    dtype = node.attrs.get("T", on.dtype)
    hot = ops.one_hot(indices, integer(depth), on.item(), off.item(), dtype)
    return ops.moveaxis(hot, -1, node.attrs.get("axis", -1))
