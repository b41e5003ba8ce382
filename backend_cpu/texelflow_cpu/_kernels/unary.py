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
_ERF_GRID = 128
# Chebyshev fits: erf(x) / x in x * x below 1, and log(erfc(x)) in x - 2.5 from 1 to 4.
_ERF_NEAR = (1.12837917, -0.376126269, 0.112835975, -0.0268543288, 0.00518931194, -0.0008018855,
             7.88249712e-05)  # fmt: skip
_ERF_FAR = (-7.80681506, -5.35268049, -0.943897404, -0.0108647754, 0.00216904683, -0.00040936629,
            7.94616592e-05, -1.72524784e-05)  # fmt: skip


def _polynomial(x: Array, *coefficients: float) -> Array:
    total = np.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total *= x
        total += coefficient
    return total


def select(condition: Array, yes: Array, no: Array) -> Array:
    """np.where, but by bits for large arrays, where its branch on every element costs far more."""
    if condition.size < _SHORTEST_BITWISE or yes.dtype != no.dtype or yes.dtype.char not in "fi":
        return np.where(condition, yes, no)
    kept = no.view(np.int32)
    return np.asarray((yes.view(np.int32) ^ kept) * condition ^ kept).view(yes.dtype)


@functools.cache
def _erf_series() -> Array:
    """Taylor coefficients about each point of a grid from 0 to 6, past which erf rounds to 1."""
    points = np.arange(6 * _ERF_GRID + 1) / _ERF_GRID
    rows = [np.array(list(map(math.erf, points))), 2 / math.sqrt(math.pi) * np.exp(-(points**2))]
    for n in range(1, 7):  # From y'' = -2 x y'.
        rows.append(-2 * (points * n * rows[n] + (n - 1) * rows[n - 1]) / (n * (n + 1)))
    return np.array(rows)


def _erf_in_doubles(x: Array) -> Array:
    size = np.minimum(np.abs(x), 6)
    nearest = np.rint(np.nan_to_num(size) * _ERF_GRID).astype(np.intp)
    offset, total = size - nearest / _ERF_GRID, np.zeros(x.shape)
    for coefficients in _erf_series()[::-1]:
        total = total * offset + coefficients[nearest]
    return np.asarray(np.copysign(total, x))


def _erf(x: Array) -> Array:
    if x.dtype == np.float64:
        return _erf_in_doubles(x)
    near = x * _polynomial(x * x, *_ERF_NEAR)
    far = _polynomial(np.minimum(np.abs(x), 4) - 2.5, *_ERF_FAR)
    return select(np.abs(x) < 1, near, np.copysign(1 - np.exp(far), x))


def _elu(x: Array, alpha: float = 1) -> Array:
    half = np.tanh(x * 0.5)  # numpy has a vector loop for tanh, and none for expm1.
    return select(x > 0, x, np.asarray(2 * alpha * half / (1 - half)))


def _softplus(x: Array) -> Array:
    decay = np.exp(-np.abs(x))
    rounded = 1 + decay  # np.log1p has no vector loop, so what this sum loses is added back.
    return np.asarray(np.maximum(x, 0) + (np.log(rounded) + (decay - (rounded - 1)) / rounded))


def prelu(x: Array, alpha: Array, out: Array | None = None) -> Array:
    """Where it can, without np.where, which branches on every element."""
    if x.ndim and np.isfinite(alpha).all():
        zeros = np.zeros(x.shape[-1], x.dtype)  # numpy is slower with a scalar here.
        below = np.minimum(x, zeros) * alpha
        return np.asarray(np.add(np.maximum(x, zeros, out=out), below, out=out))
    return np.asarray(np.positive(np.where(x > 0, x, x * alpha), out=out))


def _relu(x: Array, out: Array | None = None) -> Array:
    zeros = np.zeros(x.shape[-1:], x.dtype)  # numpy is slower with a scalar here.
    return np.asarray(np.maximum(x, zeros, out=out))


def saturated(x: Array | float, dtype: np.dtype[Any]) -> Array:
    """Truncate to an integer dtype, with 0 for NaN, where numpy's own cast is undefined."""
    limits, wide = np.iinfo(dtype), np.nan_to_num(np.asarray(x, np.float64), nan=0)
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
    kernels.Sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    kernels.Softplus: _softplus,
    kernels.Elu: _elu,
    kernels.Selu: lambda x: Selu.SCALE * _elu(x, Selu.ALPHA),
    kernels.IsNan: np.isnan,
    kernels.IsInf: np.isinf,
    kernels.IsFinite: np.isfinite,
    kernels.LogicalNot: np.logical_not,
    kernels.RoundToHalf: lambda x: x.astype(np.float16).astype(x.dtype),
}


@cpu.register(*_FUNCTIONS)
def unary(k: Kernel, x: Array) -> Array:
    return _FUNCTIONS[type(k)](x)


@cpu.register(*(kind for kind, function in _FUNCTIONS.items() if takes_out(function)))
def unary_into(k: Kernel, x: Array, out: Array | None = None) -> Array:
    return _FUNCTIONS[type(k)](x, out=out)


@cpu.register(LeakyRelu)
def leaky_relu(k: LeakyRelu, x: Array) -> Array:
    return prelu(x, np.asarray(k.alpha, x.dtype))


@cpu.register(Step)
def step(k: Step, x: Array) -> Array:
    return np.where(x > 0, 1, np.where(x <= 0, _like(x, k.alpha), x))


@cpu.register(ClipByValue)
def clip(k: ClipByValue, x: Array) -> Array:
    return x.clip(_like(x, k.clip_value_min), _like(x, k.clip_value_max))


@cpu.register(Cast)
def cast(k: Cast, x: Array) -> Array:
    dtype = NUMPY_DTYPES[k.dtype]
    return saturated(x, dtype) if x.dtype.kind == "f" and dtype.kind in "iu" else x.astype(dtype)
