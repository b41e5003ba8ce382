"""NumPy's elementwise functions of floats that are built from simpler ops."""

import math
from typing import Any

import numpy as np

from texelflow._base.dtypes import DTYPES, FLOATS, NUMERIC, real_part
from texelflow._ops import reduce
from texelflow._ops._arguments import promoted, unhalved
from texelflow._ops.binary import arctan2, power, where
from texelflow._ops.complex import complex, imag, real
from texelflow._ops.gather import gather
from texelflow._ops.unary import (
    ceil,
    clip,
    floor,
    isfinite,
    isinf,
    isnan,
    log,
    round,
    sin,
    softplus,
)
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow._transforms.autodiff import stop_gradient

__all__ = [
    "allclose",
    "angle",
    "array_equal",
    "copysign",
    "deg2rad",
    "exp2",
    "hypot",
    "isclose",
    "log2",
    "log10",
    "logaddexp",
    "nan_to_num",
    "nextafter",
    "rad2deg",
    "signbit",
    "sinc",
    "trunc",
]


def _floats(*values: TensorLike) -> list[Tensor]:
    tensors = promoted(*values, at_least="float32")
    tensors[0].spec.require(*FLOATS)
    return tensors


def trunc(x: TensorLike) -> Tensor:
    """Round toward 0, keeping the dtype."""
    x = as_tensor(x)
    return where(x < 0, ceil(x), floor(x))


def signbit(x: TensorLike) -> Tensor:
    """True below 0, and for -0.0. It is false for NaN, whatever its sign."""
    [x] = _floats(x)
    return (x < 0) | (1 / stop_gradient(x) < 0)


def copysign(a: TensorLike, b: TensorLike) -> Tensor:
    """The magnitude of a, negated where `signbit(b)` holds."""
    a, b = _floats(a, b)
    return where(signbit(b), -abs(a), abs(a))


def hypot(a: TensorLike, b: TensorLike) -> Tensor:
    """sqrt(a * a + b * b), without its overflow or underflow."""
    a, b = _floats(a, b)
    return abs(complex(a, b)).astype(a.dtype)


def logaddexp(a: TensorLike, b: TensorLike) -> Tensor:
    """log(exp(a) + exp(b)), without its overflow or underflow."""
    a, b = _floats(a, b)
    dtype, a, b = a.dtype, unhalved(a), unhalved(b)
    larger, smaller = where(a > b, a, b), where(a > b, b, a)
    return (larger + softplus(where(isinf(a) & (a == b), 0, smaller - larger))).astype(dtype)


def nextafter(a: TensorLike, b: TensorLike) -> Tensor:
    """The neighbour of a on the side of b. A GPU may take subnormal float32 numbers for 0."""
    a, b = _floats(a, b)
    info = np.finfo(a.spec.dtype)
    eps, normal, largest = float(info.eps), float(info.smallest_normal), float(info.max)
    size = abs(stop_gradient(a))
    # A little over half the spacing rounds to the neighbour, also below a power of two. Small
    # numbers are scaled up meanwhile, so that this step does not underflow.
    scale = where(size < 2 * normal / eps, as_tensor(2 / eps, a.spec.dtype), 1)
    step = where(size < 2 * normal, normal * 2, size * scale * (eps / 2 * (1 + eps)))
    moved = (a * scale + where(b > a, step, -step)) / scale
    moved = where(isinf(a), clip(a, -largest, largest), where(moved == 0, a * 0, moved))
    return where((a == b) | isnan(b), b, moved)


def log2(x: TensorLike) -> Tensor:
    """The logarithm to base 2, which is whole for a power of 2."""
    return _logarithm(x, 2)


def log10(x: TensorLike) -> Tensor:
    """The logarithm to base 10, which is whole for a power of 10."""
    return _logarithm(x, 10)


def _logarithm(x: TensorLike, base: int) -> Tensor:
    [x] = promoted(x, at_least="float32")
    unit = math.log(base)
    if x.spec.kind == "complex":
        y = log(x)
        return complex(real(y) / unit, imag(y) / unit)
    wide = unhalved(x)
    limit = int(-math.log(np.finfo(wide.spec.dtype).smallest_normal, base))
    whole = clip(round(log(stop_gradient(wide)) / unit), -limit, limit)
    # From a table, since a GPU's powers are not rounded exactly.
    powers = as_tensor(float(base) ** np.arange(-limit, limit + 1), wide.spec.dtype)
    return (whole + log(wide / gather(powers, (whole + limit).astype("int32"))) / unit).astype(
        x.dtype
    )


def isclose(
    a: TensorLike,
    b: TensorLike,
    rtol: TensorLike = 1e-05,
    atol: TensorLike = 1e-08,
    equal_nan: bool = False,
) -> Tensor:
    """Where abs(a - b) <= atol + rtol * abs(b). An infinity is close only to itself."""
    a, b = promoted(a, b, at_least="int32")
    if a.spec.kind == "integer":
        # Subtracted before they are rounded to floats. A difference that wraps round is negative.
        gap = where(a > b, a - b, b - a) * 1.0
        gap, size = where(gap < 0, abs(a * 1.0 - b * 1.0), gap), abs(b * 1.0)
    else:
        gap, size = abs(unhalved(a) - unhalved(b)), abs(unhalved(b))
    close = ((gap <= size * rtol + atol) & isfinite(b)) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def allclose(
    a: TensorLike,
    b: TensorLike,
    rtol: TensorLike = 1e-05,
    atol: TensorLike = 1e-08,
    equal_nan: bool = False,
) -> Tensor:
    """Whether `isclose` holds throughout, as a scalar tensor."""
    return reduce.all(isclose(a, b, rtol, atol, equal_nan))


def nan_to_num(
    x: TensorLike, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities; the latter by the dtype's finite limits, unless given."""
    x = as_tensor(x)
    x.spec.require("bool", *NUMERIC)
    info = DTYPES[real_part(x.spec.dtype)]
    high, low = info.max if posinf is None else posinf, info.min if neginf is None else neginf

    def replaced(part: Tensor) -> Tensor:
        def value(number: Any) -> Tensor:
            return as_tensor(number, part.spec.dtype).astype(part.dtype)

        finite = where(isinf(part), where(part > 0, value(high), value(low)), part)
        return where(isnan(part), value(nan), finite)

    if x.spec.kind == "complex":
        return complex(replaced(real(x)), replaced(imag(x)))
    return replaced(x) if x.spec.kind == "float" else x


def array_equal(a: TensorLike, b: TensorLike, equal_nan: bool = False) -> Tensor:
    """Whether the shapes and all elements are equal, as a scalar tensor."""
    a, b = promoted(a, b)
    if a.shape != b.shape:
        return as_tensor(False)
    return reduce.all((a == b) | ((a != a) & (b != b)) if equal_nan else a == b)


def exp2(x: TensorLike) -> Tensor:
    """2 to the power x."""
    return power(2, promoted(x, at_least="float32")[0])


def sinc(x: TensorLike) -> Tensor:
    """sin(pi * x) / (pi * x), and 1 at 0."""
    [x] = _floats(x)
    arc = unhalved(x) * math.pi
    # Near 0 the quotient's gradient would cancel, and the series does not.
    near = abs(arc) < (120 * float(np.finfo(arc.spec.dtype).eps)) ** 0.25 / 2
    short, long = where(near, arc, 0), where(near, 1, arc)
    return where(near, 1 - short * short / 6, sin(long) / long).astype(x.dtype)


def deg2rad(x: TensorLike) -> Tensor:
    """Degrees as radians."""
    [x] = _floats(x)
    return (unhalved(x) * (math.pi / 180)).astype(x.dtype)


def rad2deg(x: TensorLike) -> Tensor:
    """Radians as degrees."""
    [x] = _floats(x)
    return (unhalved(x) * (180 / math.pi)).astype(x.dtype)


def angle(z: TensorLike, deg: bool = False) -> Tensor:
    """The direction of a complex number, in [-pi, pi] or in degrees."""
    radians = arctan2(imag(z), real(z))
    return rad2deg(radians) if deg else radians
