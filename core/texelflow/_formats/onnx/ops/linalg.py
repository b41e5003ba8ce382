"""Products and determinants."""

from texelflow._formats.onnx.table import cast, onnx_op
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._runtime.tensor import Tensor


@onnx_op("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return cast(a @ b, a.spec.dtype)


@onnx_op("MatMul.transposed")
def matmul_by_transpose(a: Tensor, b: Tensor) -> Tensor:
    return cast(ops.matmul(a, b, transpose_b=True), a.spec.dtype)


@onnx_op("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a.spec.require(ndim=2), b.spec.require(ndim=2)
    y = unhalved(ops.matmul(a, b, transpose_a=bool(transA), transpose_b=bool(transB)))
    y = y if alpha == 1 else y * alpha
    if c is not None and beta:
        y = y + (c if beta == 1 else unhalved(c) * beta)
    return cast(y, a.spec.dtype)


@onnx_op("Einsum")
def einsum(first: Tensor, *others: Tensor, equation: str) -> Tensor:
    return cast(ops.einsum(equation, first, *others), first.spec.dtype)


@onnx_op("Det")
def determinant(x: Known) -> Tensor:
    return cast(ops.det(unhalved(x)), x.spec.dtype)
