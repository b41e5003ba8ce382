"""Tensor contractions, diagonals and triangles."""

import math
import operator
from collections.abc import Sequence

from texelflow._base.spec import broadcast_shapes
from texelflow._ops import reduce
from texelflow._ops._arguments import Ints, ints, promoted, unhalved
from texelflow._ops.binary import where
from texelflow._ops.complex import conj
from texelflow._ops.create import arange, zeros
from texelflow._ops.matmul import matmul
from texelflow._ops.shape import expand_dims, moveaxis, pad
from texelflow._ops.slicing import stack, unstack
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import linalg as kernels

__all__ = [
    "band_part",
    "cross",
    "diag",
    "diagonal",
    "dot",
    "einsum",
    "outer",
    "tensor_diag",
    "tensordot",
    "trace",
    "tril",
    "triu",
    "vecdot",
]


def diagonal_numbers(rows: int, columns: int) -> Tensor:
    """How far above the main diagonal each element of a matrix lies."""
    return arange(columns) - arange(rows).reshape(rows, 1)


def zero_unless(keep: Tensor, x: Tensor) -> Tensor:
    return where(keep, x, zeros((), x.dtype))


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    x.spec.require(min_ndim=2)
    return conj(moveaxis(x, -1, -2))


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


def tensordot(a: TensorLike, b: TensorLike, axes: int | Sequence[Ints] = 2) -> Tensor:
    """Sums products over the last `axes` axes of a and the first of b, or over two lists of axes.

    The other axes of a come first in the result, then those of b.
    """
    a, b = promoted(a, b)
    if not isinstance(axes, Sequence):
        if not 0 <= operator.index(axes) <= min(a.ndim, b.ndim):
            raise ValueError(f"tensordot: {a.spec} and {b.spec} do not share {axes} axes")
        axes = range(-axes, 0), range(axes)
    of_a, of_b = map(ints, axes)
    left, right = moveaxis(a, of_a, range(-len(of_a), 0)), moveaxis(b, of_b, range(len(of_b)))
    rows, inner = left.shape[: a.ndim - len(of_a)], left.shape[a.ndim - len(of_a) :]
    if inner != right.shape[: len(of_b)]:
        raise ValueError(f"tensordot: the axes {of_a} of {a.spec} and {of_b} of {b.spec} differ")
    columns, count = right.shape[len(of_b) :], math.prod(inner)
    product = left.reshape(math.prod(rows), count) @ right.reshape(count, math.prod(columns))
    return product.reshape(rows + columns)


def _vectors(op: str, a: TensorLike, b: TensorLike, axis: int) -> tuple[Tensor, Tensor]:
    """With `axis` last."""
    a, b = (moveaxis(x, axis, -1) for x in promoted(a, b))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"{op}: the vectors' lengths {a.shape[-1]} and {b.shape[-1]} differ")
    broadcast_shapes(a.shape, b.shape)
    return a, b


def vecdot(a: TensorLike, b: TensorLike, *, axis: int = -1) -> Tensor:
    """The sum of conj(a) * b along an axis. The other axes broadcast."""
    a, b = _vectors("vecdot", a, b, axis)
    return matmul(expand_dims(conj(a), -2), expand_dims(b, -1))[..., 0, 0]


def cross(a: TensorLike, b: TensorLike, *, axis: int = -1) -> Tensor:
    """The cross product of the vectors of length 3 along an axis. The other axes broadcast."""
    a, b = _vectors("cross", a, b, axis)
    if a.shape[-1] != 3:
        raise ValueError(f"cross takes vectors of length 3, got {a.shape[-1]}")
    u, v = unstack(unhalved(a), -1), unstack(unhalved(b), -1)
    parts = [u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)]
    return stack(parts, axis).astype(a.dtype)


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
    return diagonal(x, k)


def diagonal(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The elements whose index along `axis2` is that along `axis1` plus `offset`, as last axis."""
    x, offset = moveaxis(x, (axis1, axis2), (-2, -1)), operator.index(offset)
    *batch, rows, columns = x.shape
    above, below = max(offset, 0), max(-offset, 0)
    count, start = max(0, min(rows - below, columns - above)), below * columns + above
    flat = x.reshape(*batch, rows * columns)
    return flat[..., start : start + count * (columns + 1) : columns + 1]


def trace(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The sum of the `diagonal`."""
    return reduce.sum(diagonal(x, offset, axis1, axis2), -1)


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
