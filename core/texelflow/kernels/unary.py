"""Elementwise kernels of one input."""

from typing import ClassVar

from texelflow._base.dtypes import FLOATS, NUMERIC, REAL, DType
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Spec


class Unary(Kernel, abstract=True):
    traits = Trait.ELEMENTWISE
    accepts: ClassVar[tuple[DType, ...]] = REAL
    #: None where the output has the input's dtype.
    returns: ClassVar[DType | None] = None

    def infer(self, x: Spec) -> Spec:
        return x.require(*self.accepts).with_dtype(self.returns or x.dtype)


class _FloatUnary(Unary, abstract=True):
    accepts = FLOATS
    widen = {"x": "float32"}


class Predicate(_FloatUnary, abstract=True):
    returns = "bool"


class Abs(Unary):
    """The magnitude."""


class Neg(Unary):
    """-x."""

    accepts = NUMERIC


class Sign(Unary):
    """-1, 0 or 1; 0 for NaN."""


class Square(Unary):
    """x * x."""

    accepts = NUMERIC


class Ceil(Unary):
    """Rounds up."""


class Floor(Unary):
    """Rounds down, and stays a float."""


class Round(Unary):
    """Rounds to the nearest whole number, halves to the even one."""


class Relu(Unary):
    """max(x, 0)."""


class Relu6(Unary):
    """min(max(x, 0), 6)."""


class Reciprocal(_FloatUnary):
    """1 / x."""


class Sqrt(_FloatUnary):
    """The square root; NaN below 0."""


class Rsqrt(_FloatUnary):
    """1 / sqrt(x)."""


class Exp(_FloatUnary):
    """e to the power x; 0 for -inf, and inf where it overflows."""


class Expm1(_FloatUnary):
    """exp(x) - 1, accurate near 0."""


class Log(_FloatUnary):
    """The natural logarithm; -inf at 0, and NaN below."""


class Log1p(_FloatUnary):
    """log(1 + x), accurate near 0; -inf at -1, and NaN below."""


class Sin(_FloatUnary):
    """The sine, in radians. It is accurate up to 1e4 in size, and NaN for an infinity."""


class Cos(_FloatUnary):
    """The cosine, in radians. It is accurate up to 1e4 in size, and NaN for an infinity."""


class Tan(_FloatUnary):
    """The tangent."""


class Asin(_FloatUnary):
    """The inverse sine."""


class Acos(_FloatUnary):
    """The inverse cosine."""


class Atan(_FloatUnary):
    """The inverse tangent."""


class Sinh(_FloatUnary):
    """The hyperbolic sine."""


class Cosh(_FloatUnary):
    """The hyperbolic cosine."""


class Tanh(_FloatUnary):
    """The hyperbolic tangent."""


class Asinh(_FloatUnary):
    """The inverse hyperbolic sine."""


class Acosh(_FloatUnary):
    """The inverse hyperbolic cosine."""


class Atanh(_FloatUnary):
    """The inverse hyperbolic tangent."""


class Erf(_FloatUnary):
    """The Gauss error function."""


class Sigmoid(_FloatUnary):
    """1 / (1 + exp(-x))."""


class Softplus(_FloatUnary):
    """log(1 + exp(x))."""


class Elu(_FloatUnary):
    """x above 0, else exp(x) - 1."""


class Selu(_FloatUnary):
    """SCALE * x above 0, else SCALE * ALPHA * (exp(x) - 1)."""

    SCALE: ClassVar[float] = 1.0507009873554805
    ALPHA: ClassVar[float] = 1.6732632423543772


class LeakyRelu(_FloatUnary):
    """x above 0, else alpha * x."""

    alpha: float = 0.2


class IsNan(Predicate):
    """True for NaN."""


class IsInf(Predicate):
    """True for either infinity."""


class IsFinite(Predicate):
    """True for all but NaN and the infinities."""


class LogicalNot(Unary):
    """True for false."""

    accepts = ("bool",)


class Step(Unary):
    """1 above 0, else alpha. NaN passes through."""

    alpha: float = 0.0


class ClipByValue(Unary):
    """Limits x to a range. NaN passes through."""

    clip_value_min: float
    clip_value_max: float

    def infer(self, x: Spec) -> Spec:
        if not self.clip_value_min <= self.clip_value_max:
            raise ValueError(f"minimum {self.clip_value_min} exceeds maximum {self.clip_value_max}")
        return super().infer(x)


class RoundToHalf(Kernel):
    """The nearest float16, as a float32. A tie goes to the even one, and 65,520 to infinity."""

    traits = Trait.ELEMENTWISE
    widen = {"x": "float32"}

    def infer(self, x: Spec) -> Spec:
        return x.require("float32")


class Cast(Unary):
    """Converts to `dtype`.

    A float becomes an integer by truncation toward 0; it saturates at both ends, and NaN gives 0.
    An integer wraps round into another, and becomes the nearest float. Anything but 0 is true, and
    so is NaN. True is 1.
    """

    dtype: DType

    def infer(self, x: Spec) -> Spec:
        if (x.dtype == "string") != (self.dtype == "string"):
            raise TypeError(f"cannot cast {x.dtype} to {self.dtype}")
        return x.with_dtype(self.dtype)
