"""Norms of vectors and matrices."""

import math
from typing import Literal

import numpy as np

from texelflow._base.spec import Shape, normalize_axes, normalize_axis
from texelflow._ops import reduce, unary
from texelflow._ops._arguments import Axes, ints, number, promoted
from texelflow._ops.binary import divide_no_nan, maximum, where
from texelflow._ops.complex import conj, real
from texelflow._ops.lapack import svdvals
from texelflow._ops.matmul import matmul
from texelflow._ops.shape import expand_dims, moveaxis, squeeze, transpose
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow._transforms.autodiff import stop_gradient

__all__ = ["l2_normalize", "norm"]


def _usable_scale(size: Tensor) -> Tensor:
    return stop_gradient(where((size > 0) & unary.isfinite(size), size, 1))


def _root(total: Tensor, power: float) -> Tensor:
    """With a gradient of 0 at 0, where the root's own is infinite."""
    safe = where(total == 0, 1, total)
    return where(total == 0, 0, unary.sqrt(safe) if power == 2 else safe ** (1 / power))


def _vector_norm(sizes: Tensor, power: float, axes: Shape) -> Tensor:
    """The norm of magnitudes, with the axes kept."""
    if power == 0:
        return reduce.sum(sizes != 0, axes, keepdims=True).astype(sizes.dtype)
    if power == 1 or (power > 0 and not sizes.size):
        return reduce.sum(sizes, axes, keepdims=True)
    leading = (reduce.max if power > 0 else reduce.min)(sizes, axes, keepdims=True)
    if math.isinf(power):
        return leading
    scale = _usable_scale(leading)
    terms = unary.square(sizes / scale) if power == 2 else (sizes / scale) ** power
    total = reduce.sum(terms, axes, keepdims=True)
    return scale * (_root(total, power) if power > 0 else total ** (1 / power))


def _largest_singular_value(x: Tensor, axes: Shape) -> Tensor:
    frobenius = _vector_norm(unary.abs(x), 2, axes)
    scale = _usable_scale(frobenius)
    others = [axis for axis in range(x.ndim) if axis not in axes]
    a = transpose(x / scale, [*others, *sorted(axes, key=lambda axis: x.shape[axis])])
    gram = matmul(a, conj(a), transpose_b=True)
    # Tends to the projection onto the leading eigenvector, whose own change has no effect.
    projection = stop_gradient(gram)
    # So often that what is left of the lesser eigenvalues shifts the result by less than rounding.
    for _ in range(np.finfo(x.dtype).nmant - 3):
        projection = projection @ projection
        projection = projection / _usable_scale(_vector_norm(unary.abs(projection), 1, (-2, -1)))
    weight = reduce.sum(real(projection * conj(projection)), (-2, -1))
    moved = reduce.sum(real((gram @ projection) * conj(projection)), (-2, -1))
    value = scale * _root(divide_no_nan(moved, weight), 2).reshape(scale.shape)
    return where(unary.isfinite(frobenius), value, frobenius)


def _matrix_norm(x: Tensor, ord: float | str, rows: int, columns: int) -> Tensor:
    if ord == "fro":
        return _vector_norm(unary.abs(x), 2, (rows, columns))
    if ord == 2:
        return _largest_singular_value(x, (rows, columns))
    if ord in ("nuc", -2):
        values = svdvals(moveaxis(x, (rows, columns), (-2, -1)))
        return expand_dims((reduce.min if ord == -2 else reduce.sum)(values, -1), (rows, columns))
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise ValueError(
            f"norm: a matrix's ord is 'fro', 'nuc', 2, -2, 1, -1, inf or -inf, got {ord!r}"
        )
    summed, compared = (rows, columns) if abs(ord) == 1 else (columns, rows)
    sums = _vector_norm(unary.abs(x), 1, (summed,))
    return _vector_norm(sums, math.copysign(math.inf, ord), (compared,))


def norm(
    x: TensorLike,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: Axes = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """NumPy's `linalg.norm`: of vectors along one axis, or of matrices along two.

    Without `ord` it is the Euclidean norm, over any number of axes. Vectors take any number as
    `ord`; matrices take "fro", 2, 1, -1, inf and -inf, and outside `jit` "nuc" and -2, which use
    `svdvals`. Squares and powers do not overflow.
    """
    [x] = promoted(x, at_least="float32")
    if np.finfo(x.dtype).bits < 32:  # A sum of many squares would pass its range.
        return norm(x.astype("float32"), ord, axis, keepdims=keepdims).astype(x.dtype)
    given = range(x.ndim) if axis is None else ints(axis)
    axes = normalize_axes(given, x.ndim)
    if ord is None:
        y = _vector_norm(unary.abs(x), 2, axes)
    elif len(axes) == 2:
        y = _matrix_norm(x, ord, *(normalize_axis(i, x.ndim) for i in given))
    elif len(axes) == 1 and not isinstance(ord, str):
        y = _vector_norm(unary.abs(x), number(ord), axes)
    else:
        raise ValueError(f"norm: ord {ord!r} does not apply to the axes {list(axes)} of {x.spec}")
    return y if keepdims else squeeze(y, axes)


def l2_normalize(x: TensorLike, axis: Axes = None, epsilon: float = 1e-12) -> Tensor:
    """x divided by its Euclidean norm over these axes, or by sqrt(epsilon) if that is larger."""
    [x] = promoted(x, at_least="float32")
    return x / maximum(norm(x, axis=axis, keepdims=True), math.sqrt(number(epsilon)))
