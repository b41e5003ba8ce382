import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from texelflow.extend import NUMPY_DTYPES, Array, Kernel
from texelflow.kernels import unary as kernels
from texelflow.kernels.unary import Cast, ClipByValue, LeakyRelu, Selu, Step
from texelflow_cpu._table import cpu, takes_out

_SHORTEST_BITWISE = 2048
_WORTH_A_LOOK = 2**14
#: For each width of float: the points for each unit, and the terms of erf's series about them.
_ERF_GRIDS = {4: (4096, 2), 8: (128, 8)}


def select(condition: Array, yes: Array, no: Array) -> Array:
    """np.where, but by bits for large arrays, where its branch on every element costs far more."""
    if condition.size < _SHORTEST_BITWISE or yes.dtype != no.dtype or yes.dtype.char not in "fi":
        return np.where(condition, yes, no)
    kept = no.view(np.int32)
    return np.asarray((yes.view(np.int32) ^ kept) * condition ^ kept).view(yes.dtype)


@functools.cache
def _erf_series(dtype: np.dtype[Any]) -> Array:
    """Taylor coefficients about each point of a grid from 0 to 6, past which erf rounds to 1."""
    grid, terms = _ERF_GRIDS[dtype.itemsize]
    points = np.arange(6 * grid + 1) / grid
    rows = [np.array(list(map(math.erf, points))), 2 / math.sqrt(math.pi) * np.exp(-(points**2))]
    for n in range(1, terms - 1):  # From y'' = -2 x y'.
        rows.append(-2 * (points * n * rows[n] + (n - 1) * rows[n - 1]) / (n * (n + 1)))
    return np.array(rows, dtype)


def _erf(x: Array, out: Array | None = None) -> Array:
    grid, (*lower, highest) = _ERF_GRIDS[x.itemsize][0], _erf_series(x.dtype)
    offset = np.abs(x.reshape(-1)).clip(0, 6)
    point = np.rint(offset * grid)
    nearest = point.astype(np.intp)  # That of a NaN is clipped below.
    point *= 1 / grid
    offset -= point
    total = highest.take(nearest, mode="clip")
    for coefficients in reversed(lower):
        total *= offset
        total += coefficients.take(nearest, out=point, mode="clip")
    return np.asarray(np.copysign(total.reshape(x.shape), x, out=out))


def _sigmoid(x: Array, out: Array | None = None) -> Array:
    y = np.negative(x, out=np.empty_like(x) if out is None else out)
    np.exp(y, out=y)
    y += 1
    return np.asarray(np.divide(1, y, out=y))


def _round_to_half(x: Array, out: Array | None = None) -> Array:
    """By adding what has float16's last place as its own, since numpy's own casts are slow."""
    if x.size < _SHORTEST_BITWISE:
        return np.asarray(np.positive(x.astype(np.float16), out=out, dtype=x.dtype))
    sign, large = x.view(np.int32) & np.int32(-(2**31)), x.view(np.int32) & 0x7F800000
    large.clip(np.int32(113 << 23), np.int32(142 << 23), out=large)
    large += 13 << 23 | 1 << 22
    y: Array = np.add(x, large.view(x.dtype), out=out)
    y -= large.view(x.dtype)
    y *= 2.0**112  # It overflows where float16 does.
    y *= 2.0**-112
    np.bitwise_or(y.view(np.int32), sign, out=y.view(np.int32))
    return y


def _elu(x: Array, alpha: float = 1) -> Array:
    half = np.tanh(x * 0.5)  # numpy has a vector loop for tanh, and none for expm1.
    return select(x > 0, x, np.asarray(2 * alpha * half / (1 - half)))


def _softplus(x: Array) -> Array:
    decay = np.exp(-np.abs(x))
    rounded = 1 + decay  # np.log1p has no vector loop, so what this sum loses is added back.
    return np.asarray(np.maximum(x, 0) + (np.log(rounded) + (decay - (rounded - 1)) / rounded))


def prelu(x: Array, alpha: Array, out: Array | None = None) -> Array:
    """Where it can, without np.where, which branches on every element."""
    if x.size >= _SHORTEST_BITWISE and np.isfinite(alpha).all():
        if x.size > _WORTH_A_LOOK and alpha.max() <= 1 and np.count_nonzero(alpha) == alpha.size:
            return np.asarray(np.maximum(x, x * alpha, out=out))
        zeros = np.zeros(x.shape[-1], x.dtype)  # numpy is slower with a scalar here.
        below = np.minimum(x, zeros) * alpha
        return np.asarray(np.add(np.maximum(x, zeros, out=out), below, out=out))
    return np.asarray(np.positive(np.where(x > 0, x, x * alpha), out=out))


def _relu(x: Array, out: Array | None = None) -> Array:
    zeros = np.zeros(x.shape[-1:], x.dtype)  # numpy is slower with a scalar here.
    return np.asarray(np.maximum(x, zeros, out=out))


def saturated(x: Array | float, dtype: np.dtype[Any]) -> Array:
    """Truncate to an integer dtype, with 0 for NaN, where numpy's own cast is undefined."""
    limits, x = np.iinfo(dtype), np.asarray(x)
    if x.size and limits.min <= float(x.min()) and float(x.max()) <= limits.max:
        return x.astype(dtype)
    wide = np.nan_to_num(x.astype(np.float64), nan=0)
    inside = wide.clip(limits.min, np.nextafter(float(limits.max + 1), 0)).astype(dtype)
    return np.where(wide >= float(limits.max + 1), dtype.type(limits.max), inside)


def _like(x: Array, value: float) -> Array:
    return np.asarray(value, x.dtype) if x.dtype.kind == "f" else saturated(value, x.dtype)


_FUNCTIONS: dict[type[Kernel], Callable[..., Array]] = {
    kernels.Abs: np.abs,
    kernels.Neg: np.negative,
    kernels.Sign: lambda x: np.subtract(x > 0, x < 0, dtype=x.dtype),
    kernels.Square: np.square,
    kernels.Ceil: np.ceil,
    kernels.Floor: np.floor,
    kernels.Round: np.rint,
    kernels.Relu: _relu,
    kernels.Relu6: lambda x, out=None: x.clip(0, 6, out=out),
    kernels.Reciprocal: np.reciprocal,
    kernels.Sqrt: np.sqrt,
    kernels.Rsqrt: lambda x: 1 / np.sqrt(x),
    kernels.Exp: np.exp,
    kernels.Expm1: np.expm1,
    kernels.Log: np.log,
    kernels.Log1p: np.log1p,
    kernels.Sin: np.sin,
    kernels.Cos: np.cos,
    kernels.Tan: np.tan,
    kernels.Asin: np.arcsin,
    kernels.Acos: np.arccos,
    kernels.Atan: np.arctan,
    kernels.Sinh: np.sinh,
    kernels.Cosh: np.cosh,
    kernels.Tanh: np.tanh,
    kernels.Asinh: np.arcsinh,
    kernels.Acosh: np.arccosh,
    kernels.Atanh: np.arctanh,
    kernels.Erf: _erf,
    kernels.Sigmoid: _sigmoid,
    kernels.Softplus: _softplus,
    kernels.Elu: _elu,
    kernels.Selu: lambda x: Selu.SCALE * _elu(x, Selu.ALPHA),
    kernels.IsNan: np.isnan,
    kernels.IsInf: np.isinf,
    kernels.IsFinite: np.isfinite,
    kernels.LogicalNot: np.logical_not,
    kernels.RoundToHalf: _round_to_half,
}


@cpu.register(*_FUNCTIONS)
def unary(k: Kernel, x: Array) -> Array:
    return _FUNCTIONS[type(k)](x)


@cpu.register(*(kind for kind, function in _FUNCTIONS.items() if takes_out(function)))
def unary_into(k: Kernel, x: Array, out: Array | None = None) -> Array:
    return _FUNCTIONS[type(k)](x, out=out)


@cpu.register(LeakyRelu)
def leaky_relu(k: LeakyRelu, x: Array, out: Array | None = None) -> Array:
    alpha = np.asarray(k.alpha, x.dtype)
    return np.maximum(x, x * alpha, out=out) if 0 < alpha <= 1 else prelu(x, alpha, out)


@cpu.register(Step)
def step(k: Step, x: Array) -> Array:
    return np.where(x > 0, 1, np.where(x <= 0, _like(x, k.alpha), x))


@cpu.register(ClipByValue)
def clip(k: ClipByValue, x: Array, out: Array | None = None) -> Array:
    return x.clip(_like(x, k.clip_value_min), _like(x, k.clip_value_max), out=out)


@cpu.register(Cast)
def cast(k: Cast, x: Array) -> Array:
    dtype = NUMPY_DTYPES[k.dtype]
    return saturated(x, dtype) if x.dtype.kind == "f" and dtype.kind in "iu" else x.astype(dtype)
