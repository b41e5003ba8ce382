"""The standard's linear algebra extension. It works on the matrices in the last two axes."""

from typing import Literal, NamedTuple

from texelflow._base.spec import normalize_axes
from texelflow._ops import every as ops
from texelflow._ops._arguments import Axes
from texelflow._ops.lapack import (
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    inv,
    matrix_power,
    matrix_rank,
    pinv,
    slogdet,
    solve,
    svd,
    svdvals,
)
from texelflow._ops.linalg import cross, outer, tensordot, vecdot
from texelflow._ops.matmul import matmul
from texelflow._runtime.tensor import Tensor
from texelflow.array_api._arrange import matrix_transpose
from texelflow.array_api._dtypes import DataType
from texelflow.array_api._statistics import sum

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


def qr(x: Tensor, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Orthonormal columns Q and an upper triangle R, where x = Q @ R."""
    return QRResult(*ops.qr(x, mode))


def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """The diagonal of each matrix that lies `offset` places above the main one."""
    return ops.diagonal(x, offset, -2, -1)


def trace(x: Tensor, /, *, offset: int = 0, dtype: DataType | None = None) -> Tensor:
    """The sum of each `diagonal`."""
    return sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


def matrix_norm(
    x: Tensor, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro"
) -> Tensor:
    """The norm of each matrix."""
    return ops.norm(x, ord, (-2, -1), keepdims=keepdims)


def vector_norm(
    x: Tensor, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """The norm of the elements along these axes, taken as one vector."""
    axes = normalize_axes(axis, x.ndim)
    moved = ops.moveaxis(x, axes, range(len(axes)))
    length = x.spec.with_shape(moved.shape[: len(axes)]).size
    y = ops.norm(moved.reshape(length, *moved.shape[len(axes) :]), ord, 0)
    return ops.expand_dims(y, axes) if keepdims else y
