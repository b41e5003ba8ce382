"""Ops that take an axis as samples of a function."""

import math
import operator
from typing import Literal

import numpy as np

from texelflow._base.dtypes import DOUBLES, FLOATS, KEPT_DTYPES, promote, real_part
from texelflow._base.spec import broadcast_shapes, normalize_axes, normalize_axis, splice
from texelflow._ops._arguments import Axes, ints, promoted, unhalved
from texelflow._ops.binary import where
from texelflow._ops.complex import complex
from texelflow._ops.conv import conv1d
from texelflow._ops.create import zeros_like
from texelflow._ops.gather import gather
from texelflow._ops.shape import broadcast_to, moveaxis, pad
from texelflow._ops.slicing import concatenate
from texelflow._ops.sort import argsort, searchsorted
from texelflow._ops.unary import clip, isnan
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor

__all__ = ["convolve", "diff", "gradient", "interp", "polyval", "trapezoid"]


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


def _as_floats(values: TensorLike, *places: TensorLike | None) -> Tensor:
    """Values from the host that are to meet float64 places do not go by way of float32."""
    doubles = [x for x in places if isinstance(x, Operand) and x.spec.dtype in DOUBLES]
    return promoted(values, *doubles, at_least="float32")[0]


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
    fp = _as_floats(fp, x, xp)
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


def gradient(x: TensorLike, *spacing: TensorLike, axis: Axes = None) -> Tensor | tuple[Tensor, ...]:
    """Central differences of samples, one-sided at the ends: a tensor for each of several axes.

    The samples are evenly spaced, by one scalar or by one for each axis. See `grad` for functions.
    """
    [x] = promoted(x, at_least="float32")
    normalize_axes(axes := range(x.ndim) if axis is None else ints(axis), x.ndim)
    steps = spacing if len(spacing) > 1 else (spacing or (1,)) * len(axes)
    if len(steps) != len(axes) or any(as_tensor(step).ndim for step in steps):
        raise ValueError("gradient: the spacing is one scalar, or one for each axis")
    slopes = []
    for along, step in zip(axes, steps, strict=True):
        if x.shape[along] < 2:
            raise ValueError(f"gradient needs two samples or more along axis {along} of {x.spec}")
        f = moveaxis(x, along, 0)
        rises = concatenate([f[1:2] - f[:1], (f[2:] - f[:-2]) / 2, f[-1:] - f[-2:-1]])
        slopes.append(moveaxis(rises, 0, along) / step)
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def trapezoid(
    y: TensorLike, x: TensorLike | None = None, dx: TensorLike = 1.0, axis: int = -1
) -> Tensor:
    """The integral along an axis by the trapezoid rule, of samples at x or else `dx` apart."""
    y = moveaxis(_as_floats(y, x, dx), axis, -1)
    if x is not None:
        x = promoted(x, y)[0]
        dx = diff(x if x.ndim == 1 else moveaxis(x, axis, -1))
    return ((y[..., 1:] / 2 + y[..., :-1] / 2) * dx).sum(-1)


def polyval(p: TensorLike, x: TensorLike) -> Tensor:
    """The polynomial with the coefficients p, from the highest power down, at x."""
    p, x = promoted(p, x)
    p.spec.require(min_ndim=1)
    y = broadcast_to(p[0], broadcast_shapes(p.shape[1:], x.shape)) if len(p) else zeros_like(x)
    for coefficient in p[1:]:
        y = y * x + coefficient
    return y


def convolve(
    a: TensorLike, v: TensorLike, mode: Literal["full", "same", "valid"] = "full"
) -> Tensor:
    """The convolution of two vectors, as float32 for integers. `conv1d` is that of networks.

    It has every overlap, or the "same" length as the longer vector, or only whole overlaps.
    """
    a, v = sorted(promoted(a, v, at_least="float32"), key=lambda t: -t.size)
    if a.ndim != 1 or v.ndim != 1 or not v.size:
        raise ValueError(f"convolve needs two vectors with elements, got {a.spec} and {v.spec}")
    n = v.size
    widths = {"full": (n - 1, n - 1), "same": (n // 2, (n - 1) // 2), "valid": (0, 0)}
    if mode not in widths:
        raise ValueError(f"convolve: mode is 'full', 'same' or 'valid', not {mode!r}")
    if a.spec.kind == "complex":
        rr, ri, ir, ii = (convolve(s, t, mode) for s in (a.real, a.imag) for t in (v.real, v.imag))
        return complex(rr - ii, ri + ir)
    return conv1d(pad(a, widths[mode])[None, :, None], v[::-1, None, None], pad="valid").ravel()
