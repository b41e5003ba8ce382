"""Tensor contractions, diagonals and triangles."""

import operator

from texelflow._ops._arguments import promoted
from texelflow._ops.binary import where
from texelflow._ops.create import arange, zeros
from texelflow._ops.matmul import matmul
from texelflow._ops.shape import moveaxis, pad
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import linalg as kernels

__all__ = ["band_part", "diag", "dot", "einsum", "outer", "tensor_diag", "tril", "triu"]


def diagonal_numbers(rows: int, columns: int) -> Tensor:
    """How far above the main diagonal each element of a matrix lies."""
    return arange(columns) - arange(rows).reshape(rows, 1)


def zero_unless(keep: Tensor, x: Tensor) -> Tensor:
    return where(keep, x, zeros((), x.dtype))


def einsum(equation: str, *operands: TensorLike) -> Tensor:
    """A sum of products in NumPy's notation, such as "bij,bjk->bik", "ii" or "...ij->...ji".

    Axes with one letter must have one length; only those of an ellipsis broadcast.
    """
    return apply(kernels.Einsum(equation), *promoted(*operands))


def dot(a: TensorLike, b: TensorLike) -> Tensor:
    """As in NumPy: sums over the last axis of a and the last but one of b, or its only one."""
    a, b = promoted(a, b)
    if not a.ndim or not b.ndim:
        return a * b
    if b.ndim <= 2:
        return matmul(a, b)
    b = moveaxis(b, -2, 0)
    columns = b.spec.with_shape(b.shape[1:])
    return matmul(a, b.reshape(len(b), columns.size)).reshape(a.shape[:-1] + columns.shape)


def outer(a: TensorLike, b: TensorLike) -> Tensor:
    """The matrix of each element of a times each element of b. Both are flattened."""
    a, b = promoted(a, b)
    return a.reshape(a.size, 1) * b.reshape(b.size)


def diag(x: TensorLike, k: int = 0) -> Tensor:
    """A matrix with the vector x on its diagonal, or the diagonal of the matrix x.

    `k` counts diagonals above the main one, or below it if negative.
    """
    x, k = as_tensor(x), operator.index(k)
    above, below = max(k, 0), max(-k, 0)
    if x.ndim == 1:
        return pad(tensor_diag(x), [(below, above), (above, below)]) if k else tensor_diag(x)
    if x.ndim != 2:
        raise ValueError(f"diag takes a vector or a matrix, got {x.spec}; see tensor_diag")
    rows, columns = x.shape
    count, start = max(0, min(rows - below, columns - above)), below * columns + above
    return x.reshape(x.size)[start : start + count * (columns + 1) : columns + 1]


def tensor_diag(x: TensorLike) -> Tensor:
    """TensorFlow.js's `diag`: twice the rank, with x[i, ...] at [i, ..., i, ...] among zeros."""
    return apply(kernels.Diag(), x)


def band_part(x: TensorLike, num_lower: TensorLike, num_upper: TensorLike) -> Tensor:
    """Zero all but so many diagonals below and above the main one of each matrix; -1 keeps all."""
    return apply(kernels.MatrixBandPart(), x, num_lower, num_upper)


def _diagonals_of(op: str, x: Tensor) -> Tensor:
    if not x.ndim:
        raise ValueError(f"{op} takes matrices, got {x.spec}")
    return diagonal_numbers(*(x.shape * 2)[-2:])  # As in NumPy, a vector is each row of a square.


def tril(x: TensorLike, k: int = 0) -> Tensor:
    """Zero what lies above diagonal `k` of each matrix."""
    x = as_tensor(x)
    return zero_unless(_diagonals_of("tril", x) <= operator.index(k), x)


def triu(x: TensorLike, k: int = 0) -> Tensor:
    """Zero what lies below diagonal `k` of each matrix."""
    x = as_tensor(x)
    return zero_unless(_diagonals_of("triu", x) >= operator.index(k), x)
