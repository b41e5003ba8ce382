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
    b.spec.require(ndim=2)
    turned = bool(transA) and a.ndim > 1
    y = unhalved(ops.matmul(a, b, transpose_a=turned, transpose_b=bool(transB)))
    y = y if alpha == 1 else y * alpha
    if c is not None and beta:
        y = y + (c if beta == 1 else unhalved(c) * beta)
    return cast(y, a.spec.dtype)


@onnx_op("GroupedMatMul")
def grouped_matmul(
    x: Tensor, weights: Tensor, groups: Tensor, bias: Tensor | None = None, *, transB: int = 0
) -> Tensor:
    """Each row goes through every group, unless the rows are few enough to pick their weights."""
    (rows, picks), (count, *_) = groups.spec.require(ndim=2).shape, weights.shape
    if rows * picks <= count:
        own = ops.take(weights, groups, 0)
        y = ops.matmul(x[:, None, None], own, transpose_b=bool(transB))[:, :, 0]
    else:
        every = ops.moveaxis(ops.matmul(x, weights, transpose_b=bool(transB)), 0, 1)
        y = ops.gather(every, groups, 1, batch_dims=1)
    return y if bias is None else y + ops.take(bias, groups, 0)


def _stretched(terms: list[str], operands: list[Tensor]) -> list[Tensor]:
    """An axis of length 1 broadcasts against the others that have its letter."""
    lengths, letters = dict[str, int](), []
    for term, x in zip(terms, operands, strict=True):
        letters.append(term.replace("...", "." * (x.ndim - len(term) + 3)))
        if len(letters[-1]) != x.ndim:
            raise ValueError(f"the term {term!r} does not fit {x.spec}")
        lengths |= {c: n for c, n in zip(letters[-1], x.shape, strict=True) if n != 1 and c != "."}
    shapes = (
        [lengths.get(c, 1) if n == 1 else n for c, n in zip(own, x.shape, strict=True)]
        for own, x in zip(letters, operands, strict=True)
    )
    return [*map(ops.broadcast_to, operands, shapes)]


@onnx_op("Einsum")
def einsum(first: Tensor, *others: Tensor, equation: str) -> Tensor:
    terms = equation.replace(" ", "").partition("->")[0].split(",")
    if len(terms) != 1 + len(others):
        raise ValueError(f"{equation!r} is not for {1 + len(others)} inputs")
    return cast(ops.einsum(equation, *_stretched(terms, [first, *others])), first.spec.dtype)


@onnx_op("Det")
def determinant(x: Known) -> Tensor:
    return cast(ops.det(unhalved(x)), x.spec.dtype)
