from collections.abc import Callable

import numpy as np

from texelflow.extend import Array, Kernel
from texelflow.kernels import binary as kernels
from texelflow_cpu._kernels.unary import prelu, saturated, select
from texelflow_cpu._table import cpu, takes_out


def _floor_divide(a: Array, b: Array) -> Array:
    if a.dtype.kind != "f":
        return np.asarray(a // b)
    # A negative quotient that underflows to zero still has the floor -1.
    quotient = a / b
    underflows = (quotient == 0) & np.signbit(quotient) & (a != 0) & np.isfinite(b)
    return saturated(np.floor(quotient) - underflows, np.dtype(np.int32))


def _power(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        # Where an exponent repeats, numpy may take sqrt for 0.5, which differs at -inf and -0.
        y, roots = a**b, b == 0.5
        return np.where(roots & (np.isinf(a) | (a == 0)), np.abs(a), y) if roots.any() else y
    # A negative power truncates to 0 unless the base is 1 or -1, where only its parity counts.
    return np.where((b >= 0) | (np.abs(a) == 1), a ** np.where(b < 0, b & 1, b), 0)


_FUNCTIONS: dict[type[Kernel], Callable[..., Array]] = {
    kernels.Add: np.add,
    kernels.Sub: np.subtract,
    kernels.Multiply: np.multiply,
    kernels.RealDiv: np.divide,
    kernels.FloorDiv: _floor_divide,
    kernels.Mod: np.mod,
    kernels.Pow: _power,
    kernels.Maximum: np.maximum,
    kernels.Minimum: np.minimum,
    kernels.SquaredDifference: lambda a, b: np.square(a - b),
    kernels.Atan2: np.arctan2,
    kernels.Equal: np.equal,
    kernels.NotEqual: np.not_equal,
    kernels.Less: np.less,
    kernels.LessEqual: np.less_equal,
    kernels.Greater: np.greater,
    kernels.GreaterEqual: np.greater_equal,
    kernels.LogicalAnd: np.logical_and,
    kernels.LogicalOr: np.logical_or,
    kernels.LogicalXor: np.logical_xor,
    kernels.BitwiseAnd: np.bitwise_and,
    kernels.BitwiseOr: np.bitwise_or,
    kernels.BitwiseXor: np.bitwise_xor,
    kernels.LeftShift: np.left_shift,
    kernels.RightShift: np.right_shift,
    kernels.Prelu: prelu,
    kernels.EluGrad: lambda dy, y: select(y > 0, dy, dy * (y + 1)),
    kernels.Select: select,
}


@cpu.register(*_FUNCTIONS)
def elementwise(k: Kernel, *operands: Array) -> Array:
    return _FUNCTIONS[type(k)](*operands)


@cpu.register(*(kind for kind, function in _FUNCTIONS.items() if takes_out(function)))
def elementwise_into(k: Kernel, *operands: Array, out: Array | None = None) -> Array:
    return _FUNCTIONS[type(k)](*operands, out=out)
