"""Ops that take an axis as samples of a function."""

import math
import operator

import numpy as np

from texelflow._base.dtypes import FLOATS, KEPT_DTYPES, promote, real_part
from texelflow._base.spec import normalize_axis, splice
from texelflow._ops._arguments import promoted, unhalved
from texelflow._ops.binary import where
from texelflow._ops.gather import gather
from texelflow._ops.shape import broadcast_to
from texelflow._ops.slicing import concatenate
from texelflow._ops.sort import argsort, searchsorted
from texelflow._ops.unary import clip, isnan
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor

__all__ = ["diff", "interp"]


def diff(
    x: TensorLike,
    n: int = 1,
    axis: int = -1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """Each element less the one before it along an axis, n times over. Bools give `!=`.

    `prepend` and `append` are joined to x first; a scalar counts as one slice.
    """
    x = as_tensor(x)
    axis = normalize_axis(axis, x.ndim)
    if operator.index(n) < 0:
        raise ValueError(f"diff: n cannot be negative, got {n}")
    if n and (prepend is not None or append is not None):
        parts = promoted(*(part for part in (prepend, x, append) if part is not None))
        edge = splice(x.shape, axis, 1)
        x = concatenate([p if p.ndim else broadcast_to(p, edge) for p in parts], axis)
    lead = (slice(None),) * axis
    for _ in range(n):
        later, earlier = x[(*lead, slice(1, None))], x[(*lead, slice(-1))]
        x = later != earlier if x.spec.kind == "bool" else later - earlier
    return x


def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    left: TensorLike | None = None,
    right: TensorLike | None = None,
    period: float | None = None,
) -> Tensor:
    """The piecewise linear function through the points (xp, fp), at x. xp must not fall.

    Beyond the points it is `left` and `right`, which default to the values at the ends. With a
    `period`, it repeats instead, and xp may be in any order.
    """
    [fp] = promoted(fp, at_least="float32")
    x, xp, _ = promoted(x, xp, as_tensor(0, real_part(fp.spec.dtype)))
    if xp.spec.require(*FLOATS, ndim=1).shape != fp.shape or not xp.size:
        raise ValueError(f"interp needs points, and a value for each, got {xp.spec} and {fp.spec}")
    dtype = KEPT_DTYPES[promote(x.spec.dtype, fp.spec.dtype)]
    if period is None and xp._host is not None and np.any(xp._host[1:] < xp._host[:-1]):
        raise ValueError("interp: xp must not fall; sort the points first")
    x, xp, fp = map(unhalved, (x, xp, fp))
    if period is not None:
        if not (length := abs(period)):
            raise ValueError("interp: the period cannot be 0")
        order = argsort(xp % length)
        x, xp, fp = x % length, gather(xp % length, order), gather(fp, order)
        xp = concatenate([xp[-1:] - length, xp, xp[:1] + length])
        fp = concatenate([fp[-1:], fp, fp[:1]])
    start = clip(searchsorted(xp, x, "right") - 1, 0, max(xp.size - 2, 0))
    end = clip(start + 1, 0, xp.size - 1)
    (x0, x1), (f0, f1) = ((gather(t, start), gather(t, end)) for t in (xp, fp))
    share = (clip(x, x0, x1) - x0) / where(x1 > x0, x1 - x0, 1)
    y = f0 + share * (f1 - f0)
    # The points themselves are exact, also beside an infinite value.
    y = where(x >= x1, where(y == f1, y, f1), where(isnan(y) & ((x == x0) | (f0 == f1)), f0, y))
    y = where(x < xp[0], fp[0] if left is None else left, y)
    y = where(x > xp[-1], fp[-1] if right is None else right, y)
    return where(isnan(x), math.nan, y).astype(dtype)
