"""The references are the textbook methods, one matrix at a time, and use no LAPACK."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from texelflow.extend import Array, Kernel, Shape
from texelflow.kernels import lapack as kernels
from texelflow_conformance._accuracy import (
    EPSILON,
    Accuracy,
    Reference,
    Scaled,
    Statistical,
    allowed_in,
)
from texelflow_conformance._entry import Example, Invalid, entry, widened
from texelflow_conformance._maker import Maker
from texelflow_conformance._space import Size, space

_RECTANGULAR = (kernels.Svd, kernels.SvdValues, kernels.Qr)
_ITERATIVE = (kernels.Svd, kernels.SvdValues, kernels.Eigh, kernels.EighValues, kernels.Eig)


def _adjoint(x: Array) -> Array:
    return x.conj().swapaxes(-1, -2)


def _mirrored(x: Array) -> Any:
    return np.tril(x, -1) + _adjoint(np.tril(x, -1)) + x.real * np.eye(x.shape[-1])


def _each(function: Callable[..., Any], shape: Shape, dtype: Any, *stacks: Array) -> Array:
    """`function` gives a result of this shape for one matrix of each stack."""
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in stacks))
    y = np.zeros(batch + shape, np.result_type(dtype, float))
    for at in np.ndindex(batch):
        y[at] = function(*(np.broadcast_to(x, batch + x.shape[-2:])[at] for x in stacks))
    return y


def _eliminated(a: Array, b: Array) -> tuple[Any, Array]:
    """Gauss-Jordan with pivoting: the determinant of a, and the solution if there is one."""
    n, rows, determinant = len(a), np.hstack([a, b]) * 1.0, 1.0
    for j in range(n):
        best = j + np.abs(rows[j:, j]).argmax()
        rows[[j, best]] = rows[[best, j]]
        determinant *= rows[j, j] if best == j else -rows[j, j]
        if not rows[j, j]:
            break
        pivot = rows[j] / rows[j, j]
        rows -= np.outer(rows[:, j], pivot)
        rows[j] = pivot
    return determinant, rows[:, n:]


def _solve(k: Kernel, a: Array, b: Array) -> Array:
    return _each(lambda a, b: _eliminated(a, b)[1], b.shape[-2:], a.dtype, a, b)


def _inverse(k: Kernel, x: Array) -> Array:
    return _solve(k, x, np.eye(x.shape[-1]))


def _determinant(k: Kernel, x: Array) -> Array:
    return _each(lambda a: _eliminated(a, a[:, :0])[0], (), x.dtype, x)


def _log_determinant(k: Kernel, x: Array) -> Any:
    determinant = _determinant(k, x)
    return np.sign(determinant), np.log(np.abs(determinant))


def _cholesky(k: Kernel, x: Array) -> Array:
    rest, y = _mirrored(x), np.zeros_like(x * 1.0)
    for j in range(x.shape[-1]):
        y[..., j] = rest[..., j] / np.sqrt(rest[..., j, j, None].real)
        rest = rest - y[..., j, None] * y[..., None, :, j].conj()
    return np.tril(y)


def _jacobi(hermitian: Array) -> Array:
    """The rising eigenvalues, by rotations that each clear one pair of elements."""
    a = hermitian.astype(np.clongdouble)
    negligible = 1e-17 * np.abs(a).max(initial=0)
    while np.abs(np.tril(a, -1)).max(initial=0) > 1e5 * negligible:
        for p, q in itertools.combinations(range(len(a)), 2):
            if abs(a[p, q]) <= negligible:
                continue
            gap = (a[q, q] - a[p, p]).real
            angle = np.arctan2(np.copysign(2 * abs(a[p, q]), gap), abs(gap)) / 2
            cos, sin = np.cos(angle), np.sin(angle) * np.exp(1j * np.angle(a[p, q]))
            turn = np.array([[cos, sin], [-np.conj(sin), cos]])
            pair = slice(p, q + 1, q - p)
            a[:, pair] = a[:, pair] @ turn
            a[pair] = _adjoint(turn) @ a[pair]
    return np.sort(a.diagonal().real)


def _eigenvalues(k: Kernel, x: Array) -> Array:
    return _each(_jacobi, x.shape[-1:], float, _mirrored(x))


def _singular_values(k: Kernel, x: Array) -> Array:
    """They and their negatives are eigenvalues of [[0, x'], [x, 0]]."""
    *_, m, n = x.shape
    joined = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(n, 0), (0, m)])
    return _eigenvalues(k, joined)[..., ::-1][..., : min(m, n)]


def _largest(values: Any) -> Any:
    return np.abs(values).max(initial=0, where=np.isfinite(values))


class _ToTheLargest(Accuracy):
    """Results are worked out in doubles, but a small one may be what is left of large ones."""

    def allowed(self, want: Array, reference: Reference, k: Kernel, inputs: Sequence[Array]) -> Any:
        return 2 * EPSILON * _largest(want)


@dataclass(frozen=True)
class _Factors(Statistical):
    """Signs and bases are not unique, so factors are judged by the equations that define them."""

    #: From x and its factors: what must be 0 for each claim, in units of the size of x or of 1.
    residues: Callable[..., dict[str, Any]]
    knows_dtypes = True

    def objection(self, k: Kernel, inputs: Sequence[Array], outputs: Sequence[Array]) -> str | None:
        x = widened(inputs[0])
        size = np.abs(x).max(initial=0) or 1.0
        unit = allowed_in(outputs[0].dtype, np.ones(()), EPSILON)
        for claim, residue in self.residues(x, size, *map(widened, outputs)).items():
            if not np.all(np.abs(residue) <= 4 * unit * max(x.shape[-2:])):
                return f"it is off by {np.abs(residue).max():.3g} that {claim}"
        return None


def _skew(columns: Array) -> Any:
    return _adjoint(columns) @ columns - np.eye(columns.shape[-1])


def _svd_residues(x: Array, size: float, u: Array, s: Array, vh: Array) -> dict[str, Any]:
    count = s.shape[-1]
    return {
        "u is orthonormal": _skew(u),
        "vh is orthonormal": _skew(_adjoint(vh)),
        "s falls, and not below 0": np.diff(s, append=0).clip(0) / size,
        "the factors give x": ((u[..., :count] * s[..., None, :]) @ vh[..., :count, :] - x) / size,
    }


def _qr_residues(x: Array, size: float, q: Array, r: Array) -> dict[str, Any]:
    return {
        "q is orthonormal": _skew(q),
        "r is an upper triangle": np.tril(r, -1) != 0,
        "the factors give x": (q @ r - x) / size,
    }


def _eigh_residues(x: Array, size: float, w: Array, v: Array) -> dict[str, Any]:
    return {
        "the vectors are orthonormal": _skew(v),
        "the values rise": np.diff(w).clip(None, 0) / size,
        "x scales each vector by its value": (_mirrored(x) @ v - v * w[..., None, :]) / size,
    }


def _eig_residues(x: Array, size: float, w: Array, v: Array) -> dict[str, Any]:
    return {
        "the vectors have length 1": np.square(np.abs(v)).sum(-2) - 1,
        "the values add up to the trace": (w.sum(-1) - x.trace(0, -2, -1)) / size,
        "x scales each vector by its value": (x @ v - v * w[..., None, :]) / size,
    }


def _factor_layout(k: Any, x: Array) -> list[Array]:
    """Only the shapes and kinds of these count, as `_Factors` judges the values."""
    *batch, m, n = x.shape
    count = min(m, n)
    left, right = (m, n) if getattr(k, "full_matrices", False) else (count, count)
    parts: dict[str, list[tuple[Shape, Any]]] = {
        "Svd": [((m, left), x.dtype), ((count,), float), ((right, n), x.dtype)],
        "Qr": [((m, left), x.dtype), ((left, n), x.dtype)],
        "Eigh": [((n,), float), ((n, n), x.dtype)],
        "Eig": [((n,), complex), ((n, n), complex)],
    }
    return [np.zeros((*batch, *shape), dtype) * 1.0 for shape, dtype in parts[k.name]]


def _random(make: Maker, is_complex: bool, *shape: int) -> Array:
    return make.of("complex64", *shape) if is_complex else make.floats(*shape)


@space(
    *_ITERATIVE,
    *(kernels.Qr, kernels.Cholesky, kernels.MatrixSolve, kernels.MatrixInverse),
    *(kernels.MatrixDeterminant, kernels.LogMatrixDeterminant),
    rows=Size(longest=9),
    columns=Size(longest=9),
    batch=((), (2,), (2, 1)),
    is_complex=(False, True),
)
def _call(
    make: Maker, kind: Any, batch: Shape, rows: int, columns: int, is_complex: bool
) -> Example:
    """`columns` is for a rectangle, or for the right-hand sides."""
    if kind in _RECTANGULAR:
        options = {} if kind is kernels.SvdValues else {"full_matrices": (rows + columns) % 3 == 0}
        return Example(kind(**options), _random(make, is_complex, *batch, rows, columns))
    x = _random(make, is_complex, *batch, rows, rows)
    if kind is kernels.Cholesky:  # What lies above the diagonal must not be read.
        x = np.tril(x @ _adjoint(x)) + np.eye(rows) + np.triu(x, 1)
    if kind is kernels.MatrixSolve:
        return Example(kind(), x, _random(make, is_complex, *batch[-1:], rows, columns))
    return Example(kind(), x)


def _well_conditioned(example: Example) -> Example:
    """In float64 neither side has digits to spare. The large elements are where pivots are not."""
    kernel, (x, *others) = example.kernel, example.inputs
    if isinstance(kernel, (*_RECTANGULAR, *_ITERATIVE)):
        return example
    large = np.roll(np.eye(x.shape[-1]), not isinstance(kernel, kernels.Cholesky), 0)
    return Example(kernel, x / (8 * x.shape[-1] or 1) + large, *others)


@entry(kernels.Svd, reference=_factor_layout, accuracy=_Factors(_svd_residues))
@entry(kernels.Qr, reference=_factor_layout, accuracy=_Factors(_qr_residues))
@entry(kernels.Eigh, reference=_factor_layout, accuracy=_Factors(_eigh_residues))
@entry(kernels.Eig, reference=_factor_layout, accuracy=_Factors(_eig_residues))
@entry(kernels.SvdValues, reference=_singular_values, accuracy=_ToTheLargest())
@entry(kernels.EighValues, reference=_eigenvalues, accuracy=_ToTheLargest())
@entry(kernels.Cholesky, reference=_cholesky, accuracy=_ToTheLargest())
@entry(kernels.MatrixSolve, reference=_solve, accuracy=_ToTheLargest())
@entry(kernels.MatrixInverse, reference=_inverse, accuracy=_ToTheLargest())
@entry(kernels.MatrixDeterminant, reference=_determinant, accuracy=_ToTheLargest())
@entry(
    kernels.LogMatrixDeterminant,
    reference=_log_determinant,
    accuracy=Scaled(2, lambda k, x: _largest(_log_determinant(k, x))),
)
def factorization(make: Maker, kind: Any) -> Iterator[Example]:
    sizes = (((), 1, 1), ((), 4, 2), ((2, 3), 3, 5), ((0,), 2, 2), ((2,), 0, 3))
    for (batch, rows, columns), is_complex in itertools.product(sizes, (False, True)):
        yield _well_conditioned(_call(make, kind, batch, rows, columns, is_complex))
    others = [np.ones((2, 1))] * (kind is kernels.MatrixSolve)
    yield Example(kind(), [[2, 1], [1, 3]], *others)
    needs_inverse = kind in (kernels.MatrixSolve, kernels.MatrixInverse, kernels.Cholesky)
    yield (Invalid if needs_inverse else Example)(kind(), [[1.0, 2.0], [2.0, 4.0]], *others)
    yield Invalid(kind(), make.floats(2), *others)
    yield Invalid(kind(), make.of("string", 2, 2), *others)
    if kind not in _RECTANGULAR:
        yield Invalid(kind(), make.floats(2, 3), *others)
    if kind in _ITERATIVE:
        yield Invalid(kind(), [[1.0, 0.0], [np.inf, 1.0]])
    if others:
        yield Invalid(kind(), np.eye(2), make.floats(3, 1))
        yield Invalid(kind(), np.ones((2, 1, 1)), make.floats(3, 1, 1))
