"""Factorizations and what follows from them. LAPACK runs on the host, so call them outside `jit`.

Each works on the matrices in the last two axes.
"""

import operator
from typing import NamedTuple

import numpy as np

from texelflow._ops import reduce
from texelflow._ops._arguments import promoted
from texelflow._ops.binary import where
from texelflow._ops.create import eye
from texelflow._ops.linalg import adjoint
from texelflow._ops.shape import broadcast_to, expand_dims
from texelflow._runtime.dispatch import apply, apply_many
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import lapack as kernels

__all__ = [
    "cholesky",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matrix_power",
    "matrix_rank",
    "pinv",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
]


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def svd(x: TensorLike, full_matrices: bool = True) -> SVDResult:
    """U, the falling singular values S, and Vh, where x = U @ diag(S) @ Vh.

    U and Vh are square or, without `full_matrices`, have one vector for each singular value.
    """
    return SVDResult(*apply_many(kernels.Svd(full_matrices), x))


def svdvals(x: TensorLike) -> Tensor:
    """The singular values, largest first."""
    return apply(kernels.SvdValues(), x)


def eigh(x: TensorLike) -> EigResult:
    """The rising eigenvalues of a symmetric or Hermitian matrix, and its eigenvectors as columns.

    Only the lower triangle is read.
    """
    return EigResult(*apply_many(kernels.Eigh(), x))


def eigvalsh(x: TensorLike) -> Tensor:
    """The eigenvalues of `eigh`."""
    return apply(kernels.EighValues(), x)


def eig(x: TensorLike) -> EigResult:
    """The eigenvalues of a square matrix, and its eigenvectors as columns. Both are complex."""
    return EigResult(*apply_many(kernels.Eig(), x))


def eigvals(x: TensorLike) -> Tensor:
    """The eigenvalues of `eig`."""
    return eig(x).eigenvalues


def cholesky(x: TensorLike, *, upper: bool = False) -> Tensor:
    """The lower triangle L, where x = L @ conj(L).mT, or with `upper` its conjugate transpose.

    Only that triangle of x is read. A matrix that is not positive definite raises ValueError.
    """
    return adjoint(cholesky(adjoint(as_tensor(x)))) if upper else apply(kernels.Cholesky(), x)


def solve(a: TensorLike, b: TensorLike) -> Tensor:
    """x, where a @ x = b for a vector or matrices b. A singular matrix raises ValueError."""
    a, b = promoted(a, b, at_least="float32")
    if b.ndim == 1:
        return solve(a, expand_dims(b, -1))[..., 0]
    return apply(kernels.MatrixSolve(), a, b)


def inv(x: TensorLike) -> Tensor:
    """The inverse. A singular matrix raises ValueError."""
    return apply(kernels.MatrixInverse(), x)


def det(x: TensorLike) -> Tensor:
    """The determinant."""
    return apply(kernels.MatrixDeterminant(), x)


def slogdet(x: TensorLike) -> SlogdetResult:
    """The determinant's sign and the logarithm of its magnitude, which does not overflow."""
    return SlogdetResult(*apply_many(kernels.LogMatrixDeterminant(), x))


def _significant(x: Tensor, values: Tensor, rtol: TensorLike | None) -> Tensor:
    if rtol is None:
        rtol = max(x.shape[-2:]) * float(np.finfo(values.dtype).eps)
    _, share = promoted(values, rtol)
    return values > values[..., :1] * expand_dims(share, -1)


def matrix_rank(x: TensorLike, *, rtol: TensorLike | None = None) -> Tensor:
    """How many singular values exceed `rtol` times the largest.

    By default `rtol` is the longer side times the dtype's epsilon.
    """
    x = as_tensor(x)
    return reduce.sum(_significant(x, svdvals(x), rtol), -1)


def pinv(x: TensorLike, *, rtol: TensorLike | None = None) -> Tensor:
    """The pseudo-inverse, from the singular values that `matrix_rank` counts."""
    x = as_tensor(x)
    u, values, vh = svd(x, full_matrices=False)
    kept = expand_dims(_significant(x, values, rtol), -1)
    return adjoint(vh) @ where(kept, adjoint(u) / expand_dims(values, -1), 0)


def matrix_power(x: TensorLike, n: int) -> Tensor:
    """The product of n copies of a square matrix. Only a negative n needs the host, for `inv`."""
    x, n = as_tensor(x), operator.index(n)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError(f"matrix_power takes square matrices, got {x.spec}")
    if n == 0:
        return broadcast_to(eye(x.shape[-1], dtype=x.dtype), x.shape)
    y = x = inv(x) if n < 0 else x
    for bit in f"{abs(n):b}"[1:]:
        y = y @ y @ x if bit == "1" else y @ y
    return y
