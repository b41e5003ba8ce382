"""Elementwise kernels of several inputs, which broadcast against each other."""

from typing import ClassVar

from texelflow._base.dtypes import FLOATS, INEXACT, INTEGERS, NUMERIC, REAL, DType
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Spec, broadcast_shapes, same_dtype


class Binary(Kernel, abstract=True):
    traits = Trait.ELEMENTWISE
    inputs = ("a", "b")
    accepts: ClassVar[tuple[DType, ...]] = REAL
    #: None where the output has the inputs' dtype.
    returns: ClassVar[DType | None] = None

    def infer(self, a: Spec, b: Spec) -> Spec:
        dtype = same_dtype(a.require(*self.accepts), b)
        return Spec(broadcast_shapes(a.shape, b.shape), self.returns or dtype)


class _Arithmetic(Binary, abstract=True):
    accepts = NUMERIC


class _FloatBinary(Binary, abstract=True):
    accepts: ClassVar[tuple[DType, ...]] = FLOATS
    widen = {"a": "float32", "b": "float32"}


class Comparison(Binary, abstract=True):
    accepts = ("bool", *REAL, "string")
    returns = "bool"


class Equality(Comparison, abstract=True):
    accepts = ("bool", *NUMERIC, "string")


class _Logical(Binary, abstract=True):
    accepts = ("bool",)


class Add(_Arithmetic):
    """a + b."""


class Sub(_Arithmetic):
    """a - b."""


class Multiply(_Arithmetic):
    """a * b."""


class RealDiv(_FloatBinary):
    """a / b. Over 0 it is an infinity by the signs of both, or NaN for 0 / 0."""

    accepts = INEXACT


class FloorDiv(Binary):
    """floor(a / b), as int32 for floats. An integer over 0 gives 0.

    For floats the quotient is rounded to float32, or for float64 to that, before the floor, but a
    negative one never to 0. The result then saturates, and NaN gives 0, as in Cast.
    """

    returns = "int32"

    def infer(self, a: Spec, b: Spec) -> Spec:
        y = super().infer(a, b)
        return y.with_dtype(a.dtype) if a.kind == "integer" else y


class Mod(Binary):
    """The exact remainder of a division that rounds down, so with the sign of b, as Python's `%`.

    An integer modulo 0 gives 0. For floats, a modulo 0 and an infinite a give NaN. With an infinite
    b it is a, or b if their signs differ.
    """

    traits = Trait.ELEMENTWISE | Trait.LOOPS_ON_FLOATS


class Pow(Binary):
    """a to the power b.

    Floats follow C's `pow`: a negative base needs a whole exponent, or gives NaN, and both x ** 0
    and 1 ** x are 1, even for NaN. For integers, a negative power is truncated toward 0, so it is 0
    unless the base is 1 or -1.
    """

    traits = Trait.ELEMENTWISE | Trait.LOOPS_ON_INTEGERS


class Maximum(Binary):
    """The larger. NaN passes through."""


class Minimum(Binary):
    """The smaller. NaN passes through."""


class SquaredDifference(Binary):
    """(a - b) squared."""


class Atan2(_FloatBinary):
    """The angle of the point (b, a), from -pi to pi. Zeros and infinities follow C's `atan2`."""


class Equal(Equality):
    """a == b. NaN equals nothing, and -0.0 equals 0.0."""


class NotEqual(Equality):
    """a != b."""


class Less(Comparison):
    """a < b. It is false if either is NaN, and false is less than true."""


class LessEqual(Comparison):
    """a <= b."""


class Greater(Comparison):
    """a > b."""


class GreaterEqual(Comparison):
    """a >= b."""


class LogicalAnd(_Logical):
    """True where both are."""


class LogicalOr(_Logical):
    """True where either is."""


class LogicalXor(_Logical):
    """True where exactly one is."""


class BitwiseAnd(Binary):
    """The bits set in both, in two's complement."""

    accepts = INTEGERS


class Bitwise(Kernel, abstract=True):
    """Not a Binary, since a backend that registers that class need not know these."""

    traits = Trait.ELEMENTWISE
    inputs = ("a", "b")
    accepts: ClassVar[tuple[DType, ...]] = INTEGERS

    def infer(self, a: Spec, b: Spec) -> Spec:
        return Spec(broadcast_shapes(a.shape, b.shape), same_dtype(a.require(*self.accepts), b))


class BitwiseOr(Bitwise):
    """The bits set in either."""


class BitwiseXor(Bitwise):
    """The bits set in exactly one."""


class LeftShift(Bitwise):
    """a * 2 ** b, wrapped round. It is 0 for a negative b."""


class RightShift(Bitwise):
    """floor(a / 2 ** b). A negative b counts as a large one."""


class Prelu(_FloatBinary):
    """x above 0, else alpha * x."""

    inputs = ("x", "alpha")
    widen = {"x": "float32", "alpha": "float32"}


class EluGrad(_FloatBinary):
    """The gradient of Elu, from its output y."""

    inputs = ("dy", "y")
    widen = {}


class Select(Kernel):
    """t where the condition holds, else e. The other one, even a NaN, leaves no trace."""

    traits = Trait.ELEMENTWISE | Trait.MOVES
    inputs = ("condition", "t", "e")

    def infer(self, condition: Spec, t: Spec, e: Spec) -> Spec:
        shape = broadcast_shapes(condition.require("bool").shape, t.shape, e.shape)
        return Spec(shape, same_dtype(t, e))


class AddN(Kernel):
    """The sum of tensors of one shape."""

    traits = Trait.ELEMENTWISE | Trait.SUMS
    inputs = ("tensors[]",)

    def infer(self, first: Spec, *others: Spec) -> Spec:
        same_dtype(first.require(*NUMERIC), *others)
        if any(other.shape != first.shape for other in others):
            raise ValueError("all tensors must have one shape")
        return first
