"""Orthogonal factorizations."""

from typing import Literal

from texelflow._ops._arguments import promoted, unhalved
from texelflow._ops.binary import where
from texelflow._ops.complex import real
from texelflow._ops.create import arange, eye, zeros
from texelflow._ops.linalg import diagonal, triu
from texelflow._ops.matmul import matmul
from texelflow._ops.norms import norm
from texelflow._ops.reduce import any as any_of
from texelflow._ops.shape import broadcast_to, expand_dims, moveaxis
from texelflow._ops.slicing import concatenate
from texelflow._runtime.dispatch import apply_many
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels.lapack import Qr

__all__ = ["gram_schmidt", "qr"]


def _matrices(op: str, x: TensorLike) -> Tensor:
    [x] = promoted(x, at_least="float32")
    if x.ndim < 2:
        raise ValueError(f"{op} takes matrices, got {x.spec}")
    return x


def _reflector(column: Tensor, j: int) -> tuple[Tensor, Tensor, Tensor]:
    """Householder's v and tau that clear a column below row j, and whether it was clear already."""
    rows = arange(column.shape[-2]).reshape(-1, 1)
    head, tail = column[..., j : j + 1, :], where(rows > j, column, 0)
    length = norm(where(rows >= j, column, 0), axis=-2, keepdims=True)
    # The sign that keeps 1 + head / signed from cancelling.
    signed = where(length == 0, 1, where(head < 0, -length, length))
    tau = where(length == 0, 2, 1 + head / signed)
    v = where(rows == j, 1, tail / signed / tau)
    return v, tau, ~any_of(tail, -2, keepdims=True)


def _reflected(x: Tensor, v: Tensor, tau: Tensor) -> Tensor:
    return x - (tau * v) * matmul(v, x, transpose_a=True)


def qr(x: TensorLike, mode: Literal["reduced", "complete"] = "reduced") -> tuple[Tensor, Tensor]:
    """Factor each m x n matrix as q @ r: orthonormal columns times an upper triangle.

    q has min(m, n) columns, or m if `mode` is "complete". The signs are those of NumPy. It takes
    one Householder reflection per column, so q is orthonormal however ill-conditioned x is.
    Complex matrices go to LAPACK on the host, and have no gradient.
    """
    r = _matrices("qr", x)
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: the mode is 'reduced' or 'complete', got {mode!r}")
    if r.spec.kind == "complex":
        q, r = apply_many(Qr(mode == "complete"), r)
        return q, r
    if (wide := unhalved(r)) is not r:
        q, upper = qr(wide, mode)
        return q.astype(r.dtype), upper.astype(r.dtype)
    *batch, m, n = r.shape
    width = m if mode == "complete" else min(m, n)
    reflectors, were_clear = [], []
    for j in range(min(m, n)):
        v, tau, was_clear = _reflector(r[..., j : j + 1], j)
        r = _reflected(r, v, tau)
        reflectors.append((v, tau))
        were_clear.append(was_clear)
    q = broadcast_to(eye(m, width, dtype=r.dtype), (*batch, m, width))
    for v, tau in reversed(reflectors):
        q = _reflected(q, v, tau)
    # NumPy leaves a clear column alone. Reflecting it and undoing the sign keeps the gradient.
    flipped = concatenate([*were_clear, zeros((*batch, 1, width - min(m, n)), "bool")], -1)
    signs = where(flipped, -1, 1)
    return q * signs, triu(r[..., :width, :] * moveaxis(signs, -1, -2))


def gram_schmidt(vectors: TensorLike) -> Tensor:
    """Orthonormal rows of which the first k span what the first k vectors do, for every k.

    `vectors` is a list of vectors, or matrices that hold them as rows. A vector that depends on
    those before it gives some further orthonormal row.
    """
    x = _matrices("gram_schmidt", vectors)
    if x.shape[-2] > x.shape[-1]:
        raise ValueError(f"gram_schmidt: {x.spec} holds more vectors than they have dimensions")
    q, r = qr(moveaxis(x, -1, -2))
    return moveaxis(q, -1, -2) * expand_dims(where(real(diagonal(r, 0, -2, -1)) < 0, -1, 1), -1)
