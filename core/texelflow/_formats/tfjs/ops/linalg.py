from texelflow._formats.tfjs.ops.conv import epilogue
from texelflow._formats.tfjs.table import graph_op, integer
from texelflow._graphs.nodes import Node
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor


@graph_op("MatrixBandPart")
def band_part(x: Tensor, lower: Known, upper: Known) -> Tensor:
    return ops.band_part(x, integer(lower), integer(upper))


@graph_op("MatMul", "_FusedMatMul")
def matmul(node: Node, a: Tensor, b: Tensor, *extras: Tensor) -> Tensor:
    flags = {name: node.attrs.get(name, False) for name in ("transpose_a", "transpose_b")}
    return ops.matmul(a, b, **flags, **epilogue(node, extras))


@graph_op("BatchMatMul", "BatchMatMulV2")
def batch_matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    flip_a, flip_b = (node.attrs.get(name, False) for name in ("adj_x", "adj_y"))
    a, b = (
        ops.conj(x) if flipped and x.spec.kind == "complex" else x
        for x, flipped in ((a, flip_a), (b, flip_b))
    )
    return ops.matmul(a, b, transpose_a=flip_a, transpose_b=flip_b)


@graph_op("Einsum")
def einsum(node: Node, first: Tensor, *others: Tensor) -> Tensor:
    return ops.einsum(node.attrs["equation"], first, *others)
