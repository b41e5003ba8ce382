"""Elementwise functions of complex numbers, written in real ops.

Branch cuts, signed zeros and infinities follow C99. The formulas choose among cases, so each
function is given its derivative, and none is differentiated through its formula.
"""

import math
from collections.abc import Callable
from typing import Any

from texelflow._base.kernel import Kernel
from texelflow._ops import unary as ops
from texelflow._ops.binary import arctan2, maximum, minimum, where
from texelflow._ops.complex import complex, conj, imag, real
from texelflow._ops.create import ones, ones_like
from texelflow._ops.floats import copysign, hypot
from texelflow._ops.shape import moveaxis
from texelflow._ops.slicing import concatenate
from texelflow._ops.unary import isfinite, isinf, isnan
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow._transforms.autodiff import custom_gradient
from texelflow._transforms.tape import needs_gradient
from texelflow.kernels import unary as kernels
from texelflow.kernels.reduce import Prod

Parts = tuple[Tensor, Tensor]
Formula = Callable[[Tensor, Tensor], Parts]

#: From here on, exp(-x) is lost beside exp(x), and 1 beside x * x, even in float64.
_LARGE_EXPONENT, _LARGE = 20, 1e9


def _times_exp(factor: Tensor, x: Tensor) -> Tensor:
    """exp(x) alone may overflow where the product does not. A zero stays."""
    root = ops.exp(0.5 * x)
    product = where(x > _LARGE_EXPONENT, factor * root * root, factor * ops.exp(x))
    return where(factor == 0, factor, product)


def _sin(y: Tensor) -> Tensor:
    return where(y == 0, y, ops.sin(y))  # With the sign of a zero, on every backend.


def _exp(x: Tensor, y: Tensor) -> Parts:
    u, v = _times_exp(ops.cos(y), x), _times_exp(_sin(y), x)
    aimless = isinf(x) & ~isfinite(y)
    return where(aimless, ops.exp(x), u), where(aimless & (x < 0), 0, v)


def _expm1(x: Tensor, y: Tensor) -> Parts:
    u, v = _exp(x, y)
    near_zero = ops.expm1(x) * ops.cos(y) - 2 * ops.square(ops.sin(0.5 * y))
    return where(abs(x) < 1, near_zero, u - 1), v


def _log_of_size(x: Tensor, y: Tensor) -> Tensor:
    large, small = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    near_one = 0.5 * ops.log1p((large - 1) * (large + 1) + small * small)
    far = ops.log(large) + 0.5 * ops.log1p(ops.square(where(large == 0, 0, small / large)))
    return where(isinf(x) | isinf(y), math.inf, where((large > 0.5) & (large < 2), near_one, far))


def _log(x: Tensor, y: Tensor) -> Parts:
    return _log_of_size(x, y), arctan2(y, x)


def _log1p(x: Tensor, y: Tensor) -> Parts:
    u, v = _log(1 + x, y)
    return where((abs(x) < 0.5) & (abs(y) < 0.5), 0.5 * ops.log1p(x * (2 + x) + y * y), u), v


def _sqrt(x: Tensor, y: Tensor) -> Parts:
    scale = where(maximum(abs(x), abs(y)) > 1, 0.5, 2.0**30)  # Against overflow and underflow.
    a, b = x * scale * scale, y * scale * scale
    large = ops.sqrt(0.5 * (abs(a) + hypot(a, b))) / scale
    small = where(large == 0, 0, abs(y) / (2 * large))
    u, v = where(x < 0, small, large), copysign(where(x < 0, large, small), y)
    return where(isinf(y), math.inf, u), where(isinf(y), y, v)


def _hyperbolic(x: Tensor, with_sinh: Tensor, with_cosh: Tensor) -> Parts:
    """sinh(x) and cosh(x), each times a factor."""
    large = ~(abs(x) < _LARGE_EXPONENT)
    odd = _times_exp(0.5 * with_sinh, abs(x)) * where(x < 0, -1.0, 1.0)
    near = where(x == 0, x * where(isnan(with_sinh), 1, with_sinh), ops.sinh(x) * with_sinh)
    even = where(large, _times_exp(0.5 * with_cosh, abs(x)), ops.cosh(x) * with_cosh)
    return where(large, odd, near), even


def _sinh(x: Tensor, y: Tensor) -> Parts:
    u, v = _hyperbolic(x, ops.cos(y), _sin(y))
    return where(isinf(x) & ~isfinite(y), x, u), v


def _cosh(x: Tensor, y: Tensor) -> Parts:
    v, u = _hyperbolic(x, _sin(y), ops.cos(y))
    return where(isinf(x) & ~isfinite(y), math.inf, u), v


def _tanh(x: Tensor, y: Tensor) -> Parts:
    sin, cos, sinh = _sin(y), ops.cos(y), ops.sinh(x)
    divisor, large = sinh * sinh + cos * cos, abs(x) > _LARGE_EXPONENT
    u = where(large, ops.sign(x), sinh * ops.cosh(x) / divisor)
    v = sin * cos * where(large, 4 * ops.exp(-2 * abs(x)), 1 / divisor)
    aimless = ~isfinite(y)
    u = where(x == 0, x, where(aimless & isfinite(x), math.nan, u))
    return u, where(y == 0, y, where(aimless & isinf(x), copysign(0, y), v))


def _is_large(x: Tensor, y: Tensor) -> Tensor:
    return (abs(x) > _LARGE) | (abs(y) > _LARGE)


def _inverse_sine(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The real parts of arcsin and arccos, and the imaginary part of arcsin, after Kahan."""
    (a, b), (c, d), large = _sqrt(1 - x, -y), _sqrt(1 + x, y), _is_large(x, y)
    sine = arctan2(x, where(large, abs(y), a * c - b * d))
    cosine = where(large, arctan2(abs(y), x), 2 * arctan2(a, c))
    height = where(large, _log_of_size(x, y) + math.log(2), ops.arcsinh(a * d - b * c))
    return where(x == 0, x, sine), where(x == 0, math.pi / 2, cosine), copysign(height, y)


def _arcsin(x: Tensor, y: Tensor) -> Parts:
    u, _, v = _inverse_sine(x, y)
    return u, v


def _arccos(x: Tensor, y: Tensor) -> Parts:
    _, u, v = _inverse_sine(x, y)
    return u, -v


def _arccosh(x: Tensor, y: Tensor) -> Parts:
    _, v, u = _inverse_sine(x, y)
    return abs(u), copysign(v, y)


def _arctanh(x: Tensor, y: Tensor) -> Parts:
    size, large = abs(x), _is_large(x, y)
    gap, radius = hypot(1 - size, y), hypot(x, y)
    near_pole = 0.5 * (_log_of_size(1 + size, y) - ops.log(gap))
    u = where(gap < 0.5, near_pole, 0.25 * ops.log1p(4 * size / gap / gap))
    u = where(isinf(radius) | (x == 0), 0, where(large, size / radius / radius, u))
    v = 0.5 * arctan2(2 * y, (1 - size) * (1 + size) - y * y)
    far = copysign(math.pi / 2, y) - where(isinf(radius), 0, y / radius / radius)
    return copysign(u, x), where(large & ~isnan(y), far, v)


def _mirrored(formula: Formula) -> Formula:
    """From an odd function to its kin with the axes exchanged, as from sinh to sin."""
    return lambda x, y: formula(y, x)[::-1]


def _root_of_one_less_square(z: Tensor) -> Tensor:
    x, y = real(z), imag(z)  # In parts, since a zero's sign picks the side of a cut.
    return ops.sqrt(complex(1 - x, -y)) * ops.sqrt(complex(1 + x, y))


def _arccosh_slope(z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    return 1 / (ops.sqrt(complex(x - 1, y)) * ops.sqrt(complex(x + 1, y)))


#: Each function in parts, and its derivative.
_ANALYTIC: dict[type[Kernel], tuple[Formula, Callable[[Tensor], Tensor]]] = {
    kernels.Exp: (_exp, ops.exp),
    kernels.Expm1: (_expm1, ops.exp),
    kernels.Log: (_log, lambda z: 1 / z),
    kernels.Log1p: (_log1p, lambda z: 1 / (1 + z)),
    kernels.Sqrt: (_sqrt, lambda z: 0.5 / ops.sqrt(z)),
    kernels.Sinh: (_sinh, ops.cosh),
    kernels.Cosh: (_cosh, ops.sinh),
    kernels.Tanh: (_tanh, lambda z: ops.square(1 / ops.cosh(z))),
    kernels.Sin: (_mirrored(_sinh), ops.cos),
    kernels.Cos: (lambda x, y: _cosh(-y, x), lambda z: -ops.sin(z)),
    kernels.Tan: (_mirrored(_tanh), lambda z: ops.square(1 / ops.cos(z))),
    kernels.Asin: (_arcsin, lambda z: 1 / _root_of_one_less_square(z)),
    kernels.Acos: (_arccos, lambda z: -1 / _root_of_one_less_square(z)),
    kernels.Atan: (_mirrored(_arctanh), lambda z: 1 / ((z + 1j) * (z - 1j))),
    kernels.Asinh: (
        _mirrored(_arcsin),
        lambda z: 1 / _root_of_one_less_square(complex(-imag(z), real(z))),
    ),
    kernels.Acosh: (_arccosh, _arccosh_slope),
    kernels.Atanh: (_arctanh, lambda z: 1 / ((1 - z) * (1 + z))),
}


@custom_gradient
def _analytic(z: Tensor, *, kind: type[Kernel]) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    formula, derivative = _ANALYTIC[kind]
    return complex(*formula(real(z), imag(z))), lambda dy: dy * conj(derivative(z))


def _sign(z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    scale = where(maximum(abs(x), abs(y)) > 1, 0.5, 2.0**30)
    x, y = (
        where(isinf(z), where(isinf(part), ops.sign(part), part * 0), part * scale)
        for part in (x, y)
    )
    size = where(z == 0, 1, hypot(x, y))
    return where(z == 0, 0, complex(x / size, y / size))


_OTHERS: dict[type[Kernel], Callable[[Tensor], Tensor]] = {
    kernels.Reciprocal: lambda z: 1 / z,
    kernels.Rsqrt: lambda z: 1 / ops.sqrt(z),
    kernels.Sign: _sign,
    kernels.Round: lambda z: complex(ops.round(real(z)), ops.round(imag(z))),
    kernels.IsNan: lambda z: isnan(real(z)) | isnan(imag(z)),
    kernels.IsInf: lambda z: isinf(real(z)) | isinf(imag(z)),
    kernels.IsFinite: lambda z: isfinite(real(z)) & isfinite(imag(z)),
}


def complex_function(kind: type[Kernel], z: Tensor) -> Tensor:
    """What this kernel of real numbers would give for complex ones."""
    y: Tensor = _OTHERS[kind](z) if kind in _OTHERS else _analytic(z, kind=kind)
    return y


def complex_power(z: Tensor, w: Tensor) -> Tensor:
    known: Any = None if w.shape or w._host is None or needs_gradient(w) else w._host.item()
    if known is not None and abs(known) <= 100 and known == int(known.real):
        return _whole_power(z, int(known.real))
    zero = z == 0
    y = ops.exp(w * ops.log(where(zero, 1, z)))
    at_zero = where(w == 1, z, where(real(w) > 0, 0, as_tensor(math.nan + math.nan * 1j)))
    return where((w == 0) & (zero | ~isfinite(z)), 1, where(zero, at_zero, y))


def _whole_power(z: Tensor, n: int) -> Tensor:
    """By products, which are exact for small whole parts."""
    if n <= 1:
        return z if n == 1 else 1 / _whole_power(z, -n) if n else ones_like(z)
    square = ops.square(_whole_power(z, n // 2))
    return square * z if n % 2 else square


def complex_product(k: Prod, z: Tensor) -> Tensor:
    """Each round multiplies one half of the factors by the other."""
    axes, shape = k.axes(z.ndim), k.infer(z.spec.with_dtype("float32")).shape
    count = math.prod(z.shape[axis] for axis in axes)
    rows = moveaxis(z, axes, range(len(axes))).reshape(count, *shape)
    while (half := len(rows) // 2) > 0:
        paired = rows[:half] * rows[half : 2 * half]
        rows = concatenate([paired, rows[-1:]]) if len(rows) % 2 else paired
    return rows[0] if count else ones(shape, z.dtype)
