"""How a tensor's values are distributed. `axis` is one axis, several, or None for all."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from texelflow._base.dtypes import REAL
from texelflow._base.spec import normalize_axes, splice
from texelflow._ops import reduce
from texelflow._ops._arguments import Axes, as_terms, attribute, promoted, unhalved
from texelflow._ops.arrange import atleast_2d, vstack
from texelflow._ops.binary import where
from texelflow._ops.create import arange, full, ones
from texelflow._ops.gather import gather
from texelflow._ops.linalg import diagonal
from texelflow._ops.scatter import unsorted_segment_sum
from texelflow._ops.sequences import diff
from texelflow._ops.shape import moveaxis
from texelflow._ops.sort import searchsorted, sort
from texelflow._ops.unary import isfinite, isnan, sqrt
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor

__all__ = [
    "average",
    "corrcoef",
    "count_nonzero",
    "cov",
    "histogram",
    "median",
    "nanmax",
    "nanmean",
    "nanmin",
    "nansum",
    "percentile",
    "ptp",
    "quantile",
]


def count_nonzero(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are not zero."""
    return reduce.sum(as_tensor(x).astype("bool"), axis, keepdims=keepdims)


def median(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The middle value, or the mean of the middle two. NaN passes through."""
    return quantile(x, 0.5, axis, keepdims=keepdims)


def percentile(
    x: TensorLike, q: TensorLike, axis: Axes = None, *, keepdims: bool = False
) -> Tensor:
    """`quantile`, with q from 0 to 100."""
    return quantile(x, np.divide(attribute(q), 100), axis, keepdims=keepdims)


def quantile(x: TensorLike, q: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The value that a share q of the elements lies below, interpolated. NaN passes through.

    q holds plain numbers from 0 to 1, and its axes lead the result.
    """
    [x], shares = promoted(x, at_least="float32"), np.asarray(attribute(q), float)
    if not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError(
            f"quantiles lie from 0 to 1, and percentiles to 100; got the share {shares}"
        )
    axes = normalize_axes(attribute(axis), x.spec.require(*REAL).ndim)
    kept = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes]
    count = math.prod(x.shape[i] for i in axes)
    if not x.size:
        return full((*shares.shape, *kept), math.nan, x.dtype)
    rows = sort(moveaxis(unhalved(x), axes, range(-len(axes), 0)).reshape(-1, count))
    ranks = shares.ravel() * (count - 1)
    low, high = (gather(rows, end(ranks).astype(int), 1) for end in (np.floor, np.ceil))
    weight = as_tensor(ranks % 1, rows.spec.dtype)
    y = where(weight == 0, low, low * (1 - weight) + high * weight)
    y = where(isnan(rows[:, -1:]), math.nan, y)
    return y.T.reshape(*shares.shape, *kept).astype(x.dtype)


def histogram(
    x: TensorLike,
    bins: int | TensorLike = 10,
    range: Sequence[TensorLike] | None = None,
    density: bool = False,
    weights: TensorLike | None = None,
) -> tuple[Tensor, Tensor]:
    """The count of elements in each bin, or the sum of their weights, and the bins' edges.

    `bins` gives the edges, or a number of equal bins over `range`, which defaults to that of x. A
    bin holds its left edge, and the last its right one too. `density` makes the area 1.
    """
    [x] = promoted(x, at_least="int32")
    x.spec.require(*REAL)
    if x.dtype.itemsize < 4:  # It may not hold the edges, as uint8 does not hold 256.
        x = unhalved(x) if x.spec.kind == "float" else x.astype("int32")
    if isinstance(bins, str):
        raise TypeError(f"histogram: bins is a number of bins, or their edges, not {bins!r}")
    if np.ndim(bins):
        x, edges = promoted(x, bins)
        if edges.ndim != 1 or edges.size < 2 or _falls(edges):
            raise ValueError("histogram: the edges must be a rising vector of two or more")
    else:
        [x] = promoted(x, at_least="float32")
        edges = _even_edges(x, operator.index(bins), range)  # type: ignore[arg-type]
    terms = ones(x.shape, "int32") if weights is None else as_terms(weights)
    if terms.shape != x.shape:
        raise ValueError(f"histogram: the weights {terms.spec} need the shape of {x.spec}")
    count = edges.size - 1
    places = where(x == edges[-1], count, searchsorted(edges, x, "right")) - 1
    totals = unsorted_segment_sum(terms, where(places < count, places, -1), count)
    return totals / diff(edges) / reduce.sum(totals) if density else totals, edges


def _falls(edges: Tensor) -> bool:
    return edges._traced is None and bool(reduce.any(edges[1:] < edges[:-1]))


def _even_edges(x: Tensor, count: int, limits: Sequence[TensorLike] | None) -> Tensor:
    if count < 1:
        raise ValueError(f"histogram needs at least one bin, got {count}")
    if limits is None:
        limits = (reduce.min(x), reduce.max(x)) if x.size else (0, 1)
    if len(limits) != 2:
        raise ValueError(f"histogram: range is a lower and an upper limit, got {limits}")
    if any(isinstance(limit, Tensor) and limit._traced for limit in limits):
        low, high = (as_tensor(limit, x.spec.dtype).astype(x.dtype) for limit in limits)
        low, high = where(low == high, low - 0.5, low), where(low == high, high + 0.5, high)
        steps = arange(count + 1)
        edges = where(steps == count, high, low + (high - low) * steps / count)
        return where(isfinite(high - low) & (low <= high), edges, math.nan)
    first, last = (float(limit) for limit in limits)  # type: ignore[arg-type]
    if not -math.inf < first <= last < math.inf:
        raise ValueError(f"histogram: the range [{first}, {last}] must be finite and must not fall")
    margin = 0.5 * (first == last)
    return as_tensor(np.linspace(first - margin, last + margin, count + 1), x.spec.dtype)


def ptp(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest."""
    return reduce.max(x, axis, keepdims=keepdims) - reduce.min(x, axis, keepdims=keepdims)


def average(
    x: TensorLike, axis: Axes = None, weights: TensorLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """The weighted mean. The weights have the shape of x, or are a vector along one axis."""
    if weights is None:
        return reduce.mean(x, axis, keepdims=keepdims)
    x, weights = promoted(x, weights, at_least="float32")
    axes = normalize_axes(attribute(axis), x.ndim)
    if weights.shape != x.shape:
        if len(axes) != 1 or weights.shape != (x.shape[axes[0]],):
            raise ValueError(
                f"average: the weights {weights.spec} fit neither {x.spec} nor its axis"
            )
        weights = weights.reshape(splice((1,) * x.ndim, axes[0], weights.size))
    total, mass = (
        reduce.sum(t, axes, keepdims=keepdims) for t in (unhalved(x) * weights, unhalved(weights))
    )
    return (total / mass).astype(x.dtype)


def nansum(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The sum of the elements that are not NaN."""
    return reduce.sum(where(isnan(x), False, x), axis, keepdims=keepdims)


def nanmean(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The mean of the elements that are not NaN; NaN if there are none."""
    return average(where(isnan(x), False, x), axis, ~isnan(x), keepdims=keepdims)


def nanmax(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element that is not NaN; NaN if there is none."""
    x = as_tensor(x)
    if x.spec.kind != "float":
        return reduce.max(x, axis, keepdims=keepdims)
    largest = reduce.max(where(isnan(x), -math.inf, x), axis, keepdims=keepdims)
    return where(reduce.all(isnan(x), axis, keepdims=keepdims), math.nan, largest)


def nanmin(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element that is not NaN; NaN if there is none."""
    x = as_tensor(x)
    if x.spec.kind != "float":
        return reduce.min(x, axis, keepdims=keepdims)
    return -nanmax(-x, axis, keepdims=keepdims)


def cov(
    x: TensorLike, y: TensorLike | None = None, rowvar: bool = True, *, ddof: float = 1
) -> Tensor:
    """The covariances of the variables in x and y: their rows or, without `rowvar`, columns."""
    given = promoted(x, *([] if y is None else [y]), at_least="float32")
    if any(t.ndim > 2 for t in given):
        raise ValueError(f"cov takes vectors and matrices, got {[t.spec for t in given]}")
    rows = unhalved(vstack([t if rowvar else t.T for t in given]))
    rows = rows - reduce.mean(rows, 1, keepdims=True)
    return (rows @ rows.conj().T / max(rows.shape[1] - ddof, 0)).squeeze().astype(given[0].dtype)


def corrcoef(x: TensorLike, y: TensorLike | None = None, rowvar: bool = True) -> Tensor:
    """Pearson's correlations of the variables, which are given as for `cov`."""
    given = promoted(x, *([] if y is None else [y]), at_least="float32")
    c = cov(unhalved(given[0]), None if y is None else given[1], rowvar)
    scale = sqrt(diagonal(atleast_2d(c)).real)
    r = (c / scale[:, None] / scale).reshape(c.shape).astype(given[0].dtype)
    return r if r.spec.kind == "complex" else r.clip(-1, 1)
