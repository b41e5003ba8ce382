"""Elementwise ops of several tensors, with NumPy's broadcasting and promotion."""

import functools
import math
from collections.abc import Sequence

from texelflow._base.dtypes import COMPLEXES, DTYPES, DType
from texelflow._base.kernel import Kernel
from texelflow._ops._arguments import promoted, unhalved
from texelflow._ops.unary import cast, floor, isfinite, isinf, round
from texelflow._runtime.dispatch import apply, dispatch
from texelflow._runtime.operators import OPS, Operand
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels import binary as kernels

__all__ = [
    "add",
    "add_n",
    "arctan2",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "divide",
    "divide_no_nan",
    "elu_grad",
    "equal",
    "floor_divide",
    "greater",
    "greater_equal",
    "left_shift",
    "less",
    "less_equal",
    "logical_and",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "not_equal",
    "power",
    "prelu",
    "right_shift",
    "squared_difference",
    "subtract",
    "where",
]

# As in NumPy, these stay within bool.
_ON_BOOLS: dict[type[Kernel], type[Kernel]] = {
    kernels.Add: kernels.LogicalOr,
    kernels.Maximum: kernels.LogicalOr,
    kernels.Multiply: kernels.LogicalAnd,
    kernels.Minimum: kernels.LogicalAnd,
    kernels.BitwiseAnd: kernels.LogicalAnd,
    kernels.BitwiseOr: kernels.LogicalOr,
    kernels.BitwiseXor: kernels.LogicalXor,
}


def _alike(a: TensorLike, b: TensorLike, at_least: DType | None = None) -> Sequence[Tensor]:
    if type(a) is Tensor and type(b) is Tensor and a.spec.dtype == b.spec.dtype:
        return a, b
    return promoted(a, b, at_least=at_least)


@functools.cache
def _shared(kind: type[Kernel], dtype: DType) -> Kernel:
    """Making and comparing kernels would be a tenth of a small op's time."""
    return _ON_BOOLS.get(kind, kind)() if DTYPES[dtype].kind == "bool" else kind()


def _binary(
    kind: type[Kernel], a: TensorLike, b: TensorLike, at_least: DType | None = None
) -> Tensor:
    a, b = _alike(a, b, at_least)
    return dispatch(_shared(kind, a.spec.dtype), (a, b))[0]  # type: ignore[arg-type]


def _compared(kind: type[Kernel], a: TensorLike, b: TensorLike) -> Tensor:
    return _binary(kind, _comparable(a, b), _comparable(b, a))


def _comparable(value: TensorLike, other: TensorLike) -> TensorLike:
    """A Python integer beyond the range of the other's dtype compares as an infinity does."""
    if type(value) is int and isinstance(other, Operand) and other.spec.kind == "integer":
        info = DTYPES[other.spec.dtype]
        return math.inf if value > info.max else -math.inf if value < info.min else value
    return value


def add(a: TensorLike, b: TensorLike) -> Tensor:
    """a + b."""
    return _binary(kernels.Add, a, b)


def subtract(a: TensorLike, b: TensorLike) -> Tensor:
    """a - b."""
    return _binary(kernels.Sub, a, b)


def multiply(a: TensorLike, b: TensorLike) -> Tensor:
    """a * b."""
    return _binary(kernels.Multiply, a, b)


def divide(a: TensorLike, b: TensorLike) -> Tensor:
    """a / b, as float32 for integers."""
    return _binary(kernels.RealDiv, a, b, "float32")


def mod(a: TensorLike, b: TensorLike) -> Tensor:
    """a % b, with the sign of b."""
    return _binary(kernels.Mod, a, b)


def power(a: TensorLike, b: TensorLike) -> Tensor:
    """a ** b. For integers, a negative power is truncated toward 0."""
    a, b = _alike(a, b)
    return OPS["complex_power"](a, b) if a.spec.dtype in COMPLEXES else apply(kernels.Pow(), a, b)


def maximum(a: TensorLike, b: TensorLike) -> Tensor:
    """The larger of each pair. NaN passes through."""
    return _binary(kernels.Maximum, a, b)


def minimum(a: TensorLike, b: TensorLike) -> Tensor:
    """The smaller of each pair. NaN passes through."""
    return _binary(kernels.Minimum, a, b)


def squared_difference(a: TensorLike, b: TensorLike) -> Tensor:
    """(a - b) ** 2."""
    return _binary(kernels.SquaredDifference, a, b)


def arctan2(a: TensorLike, b: TensorLike) -> Tensor:
    """The angle of the point (b, a), in [-pi, pi]."""
    return _binary(kernels.Atan2, a, b, "float32")


def equal(a: TensorLike, b: TensorLike) -> Tensor:
    """a == b."""
    return _compared(kernels.Equal, a, b)


def not_equal(a: TensorLike, b: TensorLike) -> Tensor:
    """a != b."""
    return _compared(kernels.NotEqual, a, b)


def less(a: TensorLike, b: TensorLike) -> Tensor:
    """a < b."""
    return _compared(kernels.Less, a, b)


def less_equal(a: TensorLike, b: TensorLike) -> Tensor:
    """a <= b."""
    return _compared(kernels.LessEqual, a, b)


def greater(a: TensorLike, b: TensorLike) -> Tensor:
    """a > b."""
    return _compared(kernels.Greater, a, b)


def greater_equal(a: TensorLike, b: TensorLike) -> Tensor:
    """a >= b."""
    return _compared(kernels.GreaterEqual, a, b)


def bitwise_and(a: TensorLike, b: TensorLike) -> Tensor:
    """a & b, for bools or integers."""
    return _binary(kernels.BitwiseAnd, a, b)


def logical_and(a: TensorLike, b: TensorLike) -> Tensor:
    """True where both are non-zero."""
    return apply(kernels.LogicalAnd(), cast(a, "bool"), cast(b, "bool"))


def logical_or(a: TensorLike, b: TensorLike) -> Tensor:
    """True where either is non-zero."""
    return apply(kernels.LogicalOr(), cast(a, "bool"), cast(b, "bool"))


def logical_xor(a: TensorLike, b: TensorLike) -> Tensor:
    """True where exactly one is non-zero."""
    return apply(kernels.LogicalXor(), cast(a, "bool"), cast(b, "bool"))


def bitwise_or(a: TensorLike, b: TensorLike) -> Tensor:
    """a | b, for bools or integers."""
    return _binary(kernels.BitwiseOr, a, b)


def bitwise_xor(a: TensorLike, b: TensorLike) -> Tensor:
    """a ^ b, for bools or integers."""
    return _binary(kernels.BitwiseXor, a, b)


def left_shift(a: TensorLike, b: TensorLike) -> Tensor:
    """a << b, for integers. A count that is negative or too large leaves 0."""
    return apply(kernels.LeftShift(), *promoted(a, b, at_least="int32"))


def right_shift(a: TensorLike, b: TensorLike) -> Tensor:
    """a >> b, for integers, which keep their sign. A negative count counts as a large one."""
    return apply(kernels.RightShift(), *promoted(a, b, at_least="int32"))


def floor_divide(a: TensorLike, b: TensorLike) -> Tensor:
    """a // b. Floats stay floats, and agree with `mod`, as in NumPy."""
    a, b = promoted(a, b, at_least="int32")
    if a.spec.kind == "integer":
        return apply(kernels.FloorDiv(), a, b)
    if (wide := unhalved(a)) is not a:
        return floor_divide(wide, unhalved(b)).astype(a.dtype)
    # The rounded a / b can reach a whole number that the exact quotient falls short of.
    rest, rounded = mod(a, b), floor(a / b)
    whole = round((a - rest) / b)
    whole = where(whole == 0, 0 * rounded, whole)  # A zero has the quotient's sign.
    return where(isfinite(whole), whole, where(isinf(rest), -1, rounded))


def divide_no_nan(a: TensorLike, b: TensorLike) -> Tensor:
    """a / b, but 0 where b is 0."""
    a, b = _alike(a, b, "float32")
    zero = equal(b, 0)
    return where(zero, 0, divide(a, where(zero, 1, b)))


def prelu(x: TensorLike, alpha: TensorLike) -> Tensor:
    """x above 0, else alpha * x, with a tensor of slopes."""
    return apply(kernels.Prelu(), x, alpha)


def elu_grad(y: TensorLike, dy: TensorLike) -> Tensor:
    """The gradient of `elu`, given `dy` for its result y."""
    return apply(kernels.EluGrad(), *promoted(dy, y, at_least="float32"))


def where(condition: TensorLike, x: TensorLike, y: TensorLike) -> Tensor:
    """x where the condition is non-zero, else y."""
    return apply(kernels.Select(), cast(condition, "bool"), *promoted(x, y))


def add_n(tensors: Sequence[TensorLike]) -> Tensor:
    """The sum of tensors of one shape."""
    return apply(kernels.AddN(), *promoted(*tensors))
