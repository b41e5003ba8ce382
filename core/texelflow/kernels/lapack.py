"""Factorizations of the matrices in the last two axes, which LAPACK works out on the host."""

from collections.abc import Callable
from typing import Any

import numpy as np

from texelflow._base.dtypes import INEXACT, NUMPY_DTYPES, at_least, exact_dtype, real_part
from texelflow._base.kernel import HostKernel
from texelflow._base.spec import Array, Spec, broadcast_shapes, same_dtype


def _require_square(x: Spec) -> None:
    if x.require(*INEXACT, min_ndim=2).shape[-1] != x.shape[-2]:
        raise ValueError(f"expected square matrices, got {x}")


def _finite(x: Array) -> Array:
    if not np.isfinite(x).all():  # An iteration might never end.
        raise ValueError("a matrix holds NaN or an infinity")
    return x


def _in_doubles(function: Callable[..., Any], *matrices: Array, **options: Any) -> Any:
    """The results, rounded once to the precision of the first input."""
    real = real_part(exact_dtype(matrices[0].dtype))

    def rounded(y: Array) -> Array:
        dtype = at_least(real, "complex64") if y.dtype.kind == "c" else real
        return np.asarray(y, NUMPY_DTYPES[dtype])

    with np.errstate(all="ignore"):
        results = function(*(x.astype(np.result_type(x, np.float64)) for x in matrices), **options)
        return tuple(map(rounded, results)) if isinstance(results, tuple) else rounded(results)


class _OfMatrices(HostKernel, abstract=True):
    widen = {"x": "float32"}

    def infer(self, x: Spec) -> tuple[()]:
        x.require(*INEXACT, min_ndim=2)
        return ()


class _OfSquares(HostKernel, abstract=True):
    widen = {"x": "float32"}

    def infer(self, x: Spec) -> tuple[()]:
        _require_square(x)
        return ()


class Svd(_OfMatrices):
    """Gives u, the falling singular values s, and vh, where x = u @ diag(s) @ vh."""

    several_outputs = True

    full_matrices: bool = True

    def compute(self, x: Array) -> Any:
        return _in_doubles(np.linalg.svd, _finite(x), full_matrices=self.full_matrices)


class SvdValues(_OfMatrices):
    """Gives the falling singular values."""

    def compute(self, x: Array) -> Any:
        return _in_doubles(np.linalg.svd, _finite(x), compute_uv=False)


class Qr(_OfMatrices):
    """Gives orthonormal columns q and an upper triangle r, where x = q @ r."""

    several_outputs = True

    full_matrices: bool = False

    def compute(self, x: Array) -> Any:
        return _in_doubles(np.linalg.qr, x, mode="complete" if self.full_matrices else "reduced")


class Eigh(_OfSquares):
    """Gives the rising eigenvalues and the eigenvectors of a Hermitian x, from its lower half."""

    several_outputs = True

    def compute(self, x: Array) -> Any:
        return _in_doubles(np.linalg.eigh, _finite(np.tril(x)))


class EighValues(_OfSquares):
    """Gives the rising eigenvalues of a Hermitian x, from its lower half."""

    def compute(self, x: Array) -> Any:
        return _in_doubles(np.linalg.eigvalsh, _finite(np.tril(x)))


class Eig(_OfSquares):
    """Gives the eigenvalues in no set order and eigenvectors of length 1, always as complex."""

    several_outputs = True

    def compute(self, x: Array) -> Any:
        return _in_doubles(lambda x: tuple(y + 0j for y in np.linalg.eig(x)), _finite(x))


class Cholesky(_OfSquares):
    """Gives the lower triangle l, where x = l @ conj(l).T, from the lower half of x."""

    def compute(self, x: Array) -> Any:
        return _in_doubles(np.linalg.cholesky, x)


class MatrixInverse(_OfSquares):
    """Gives the inverse. A singular matrix is refused."""

    def compute(self, x: Array) -> Any:
        return _in_doubles(np.linalg.inv, x)


class MatrixDeterminant(_OfSquares):
    """Gives the determinant."""

    def compute(self, x: Array) -> Any:
        return _in_doubles(np.linalg.det, x)


class LogMatrixDeterminant(_OfSquares):
    """Gives the determinant's sign, and the logarithm of its magnitude."""

    several_outputs = True

    def compute(self, x: Array) -> Any:
        return _in_doubles(np.linalg.slogdet, x)


class MatrixSolve(HostKernel):
    """Gives the matrices x, where a @ x = b. The axes before the last two broadcast."""

    inputs = ("a", "b")
    widen = {"a": "float32", "b": "float32"}

    def infer(self, a: Spec, b: Spec) -> tuple[()]:
        _require_square(a)
        same_dtype(a, b.require(min_ndim=2))
        if a.shape[-1] != b.shape[-2]:
            raise ValueError(f"{a.shape[-1]} equations have {b.shape[-2]} right-hand sides")
        broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return ()

    def compute(self, a: Array, b: Array) -> Any:
        return _in_doubles(np.linalg.solve, a, b)
