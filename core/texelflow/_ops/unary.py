"""Elementwise ops of one tensor."""

import math
import operator

import numpy as np
import numpy.typing as npt

from texelflow._base.arrays import lossless_dtype
from texelflow._base.dtypes import BASIC, COMPLEXES, DTYPES, INTEGERS, REAL, as_dtype
from texelflow._base.kernel import Kernel
from texelflow._ops._arguments import promoted, unhalved
from texelflow._runtime.dispatch import apply, dispatch
from texelflow._runtime.operators import OPS, Operand
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor, holds_tensors
from texelflow.kernels import unary as kernels
from texelflow.kernels.binary import Maximum, Minimum, Select
from texelflow.kernels.complex import ComplexAbs

__all__ = [
    "abs",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctanh",
    "cast",
    "ceil",
    "clip",
    "cos",
    "cosh",
    "elu",
    "erf",
    "exp",
    "expm1",
    "floor",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "leaky_relu",
    "log",
    "log1p",
    "logical_not",
    "negative",
    "reciprocal",
    "relu",
    "relu6",
    "round",
    "round_to_half",
    "rsqrt",
    "selu",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softplus",
    "sqrt",
    "square",
    "step",
    "tan",
    "tanh",
]


def _real_or_complex(kernel: Kernel, x: TensorLike) -> Tensor:
    x = as_tensor(x)
    if x.spec.dtype in COMPLEXES:
        return OPS["complex_function"](type(kernel), x)
    return dispatch(kernel, (x,))[0]


def negative(x: TensorLike) -> Tensor:
    """-x."""
    return apply(kernels.Neg(), x)


def sign(x: TensorLike) -> Tensor:
    """-1, 0 or 1, or x / abs(x) for a complex number. NaN passes through."""
    x = as_tensor(x)
    y = _real_or_complex(kernels.Sign(), x)
    return apply(Select(), isnan(x), x, y) if x.spec.kind == "float" else y


def square(x: TensorLike) -> Tensor:
    """x * x."""
    return apply(kernels.Square(), x)


def ceil(x: TensorLike) -> Tensor:
    """Round up, keeping the dtype."""
    return apply(kernels.Ceil(), x)


def floor(x: TensorLike) -> Tensor:
    """Round down, keeping the dtype."""
    return apply(kernels.Floor(), x)


def round(x: TensorLike, decimals: int = 0) -> Tensor:
    """Round to the nearest whole number, or to so many decimals. Halves go to the even one."""
    x = as_tensor(x)
    unit: int = 10 ** operator.abs(operator.index(decimals))
    if not decimals or (decimals > 0 and x.spec.kind == "integer"):
        return _real_or_complex(kernels.Round(), x)
    if x.spec.kind == "integer":
        if unit // 2 > DTYPES[x.spec.dtype].max:
            return x * 0
        whole, rest = x // unit, x % unit
        return (whole + (rest + whole % 2 > unit // 2)) * unit
    if x.spec.kind == "complex":
        return OPS["complex"](round(x.real, decimals), round(x.imag, decimals))
    wide, scale = unhalved(x), float(unit) if unit < 2**1024 else math.inf
    y = round(wide * scale) / scale if decimals > 0 else round(wide / scale) * scale
    return apply(Select(), isfinite(y), y, wide).astype(x.dtype)


def reciprocal(x: TensorLike) -> Tensor:
    """1 / x, as float32 for integers."""
    return _real_or_complex(kernels.Reciprocal(), x)


def sqrt(x: TensorLike) -> Tensor:
    """The square root; NaN for a real number below 0."""
    return _real_or_complex(kernels.Sqrt(), x)


def rsqrt(x: TensorLike) -> Tensor:
    """1 / sqrt(x)."""
    return _real_or_complex(kernels.Rsqrt(), x)


def exp(x: TensorLike) -> Tensor:
    """e to the power x."""
    return _real_or_complex(kernels.Exp(), x)


def expm1(x: TensorLike) -> Tensor:
    """exp(x) - 1, accurate near 0."""
    return _real_or_complex(kernels.Expm1(), x)


def log(x: TensorLike) -> Tensor:
    """The natural logarithm; -inf at 0, and NaN for a real number below."""
    return _real_or_complex(kernels.Log(), x)


def log1p(x: TensorLike) -> Tensor:
    """log(1 + x), accurate near 0."""
    return _real_or_complex(kernels.Log1p(), x)


def sin(x: TensorLike) -> Tensor:
    """The sine of an angle in radians."""
    return _real_or_complex(kernels.Sin(), x)


def cos(x: TensorLike) -> Tensor:
    """The cosine of an angle in radians."""
    return _real_or_complex(kernels.Cos(), x)


def tan(x: TensorLike) -> Tensor:
    """The tangent of an angle in radians."""
    return _real_or_complex(kernels.Tan(), x)


def arcsin(x: TensorLike) -> Tensor:
    """The inverse sine, in [-pi/2, pi/2]."""
    return _real_or_complex(kernels.Asin(), x)


def arccos(x: TensorLike) -> Tensor:
    """The inverse cosine, in [0, pi]."""
    return _real_or_complex(kernels.Acos(), x)


def arctan(x: TensorLike) -> Tensor:
    """The inverse tangent, in [-pi/2, pi/2]."""
    return _real_or_complex(kernels.Atan(), x)


def sinh(x: TensorLike) -> Tensor:
    """The hyperbolic sine."""
    return _real_or_complex(kernels.Sinh(), x)


def cosh(x: TensorLike) -> Tensor:
    """The hyperbolic cosine."""
    return _real_or_complex(kernels.Cosh(), x)


def tanh(x: TensorLike) -> Tensor:
    """The hyperbolic tangent."""
    return _real_or_complex(kernels.Tanh(), x)


def arcsinh(x: TensorLike) -> Tensor:
    """The inverse hyperbolic sine."""
    return _real_or_complex(kernels.Asinh(), x)


def arccosh(x: TensorLike) -> Tensor:
    """The inverse hyperbolic cosine; NaN below 1."""
    return _real_or_complex(kernels.Acosh(), x)


def arctanh(x: TensorLike) -> Tensor:
    """The inverse hyperbolic tangent; NaN outside [-1, 1]."""
    return _real_or_complex(kernels.Atanh(), x)


def erf(x: TensorLike) -> Tensor:
    """The Gauss error function."""
    return apply(kernels.Erf(), x)


def sigmoid(x: TensorLike) -> Tensor:
    """1 / (1 + exp(-x))."""
    return apply(kernels.Sigmoid(), x)


def softplus(x: TensorLike) -> Tensor:
    """log(1 + exp(x)), without overflow."""
    return apply(kernels.Softplus(), x)


def relu(x: TensorLike) -> Tensor:
    """max(x, 0)."""
    return apply(kernels.Relu(), x)


def relu6(x: TensorLike) -> Tensor:
    """min(max(x, 0), 6)."""
    return apply(kernels.Relu6(), x)


def elu(x: TensorLike) -> Tensor:
    """x above 0, else exp(x) - 1."""
    return apply(kernels.Elu(), x)


def selu(x: TensorLike) -> Tensor:
    """The scaled ELU of self-normalising networks."""
    return apply(kernels.Selu(), x)


def isnan(x: TensorLike) -> Tensor:
    """True for NaN."""
    return _real_or_complex(kernels.IsNan(), x)


def isinf(x: TensorLike) -> Tensor:
    """True for either infinity."""
    return _real_or_complex(kernels.IsInf(), x)


def isfinite(x: TensorLike) -> Tensor:
    """True for all but NaN and the infinities."""
    return _real_or_complex(kernels.IsFinite(), x)


def abs(x: TensorLike) -> Tensor:
    """The magnitude, which is real for a complex tensor."""
    x = as_tensor(x)
    if x.spec.kind == "bool":
        return x
    return apply(ComplexAbs() if x.spec.kind == "complex" else kernels.Abs(), x)


def logical_not(x: TensorLike) -> Tensor:
    """True where x is zero or false."""
    return apply(kernels.LogicalNot(), cast(x, "bool"))


def invert(x: TensorLike) -> Tensor:
    """~x: the logical not of bools, the bitwise not of integers."""
    x = as_tensor(x)
    info = DTYPES[x.spec.require("bool", *INTEGERS).dtype]
    return logical_not(x) if info.kind == "bool" else (info.min + info.max) - x


def leaky_relu(x: TensorLike, alpha: float = 0.2) -> Tensor:
    """x above 0, else alpha * x."""
    return apply(kernels.LeakyRelu(alpha), x)


def step(x: TensorLike, alpha: float = 0.0) -> Tensor:
    """1 above 0, else alpha. NaN passes through."""
    return apply(kernels.Step(alpha), promoted(x, alpha)[0] if alpha % 1 else x)


def clip(x: TensorLike, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
    """Limit x to [min, max]. A bound may be a tensor, or None for no bound."""
    if isinstance(x, Operand) and x.spec.kind == "integer":
        own = DTYPES[x.spec.dtype]  # A bound beyond the dtype's range limits nothing.
        min = own.min if isinstance(min, int) and min < own.min else min
        max = own.max if isinstance(max, int) and max > own.max else max
    x = promoted(x, *(bound for bound in (min, max) if bound is not None))[0]
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    if isinstance(low, int | float) and isinstance(high, int | float):
        return apply(kernels.ClipByValue(low, high), x)
    x = x if min is None else apply(Maximum(), *promoted(x, min))
    return x if max is None else apply(Minimum(), *promoted(x, max))


def round_to_half(x: TensorLike) -> Tensor:
    """The nearest float16 to each float32, as a float32."""
    return apply(kernels.RoundToHalf(), x)


def cast(x: TensorLike, dtype: npt.DTypeLike) -> Tensor:
    """Convert to a dtype. Floats become integers by truncation, and saturate; NaN becomes 0."""
    wanted = as_dtype(dtype)
    if wanted in REAL and not np.can_cast(wanted, dtype):
        name = np.dtype(dtype).name
        where = " outside `with tx.all_dtypes():`" if name in DTYPES else ", which they widen"
        raise TypeError(f"tensors cannot wrap or round to {name}{where}")
    usual = wanted in BASIC or isinstance(x, Operand) or holds_tensors(x)
    x = as_tensor(x, None if usual else lossless_dtype(x))
    return x if x.spec.dtype == wanted else apply(kernels.Cast(wanted), x)
