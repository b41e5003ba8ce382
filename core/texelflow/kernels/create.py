"""Kernels that make a tensor from their attributes."""

import math

from texelflow._base.dtypes import COMPLEXES, INTEGERS, NUMERIC, REAL, DType
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Shape, Spec, checked_shape
from texelflow.kernels._values import require_element


class Fill(Kernel):
    """One value throughout, converted to `dtype`. A fraction is truncated for an integer."""

    inputs = ()

    shape: Shape
    value: float | complex | bytes
    dtype: DType = "float32"

    def infer(self) -> Spec:
        unfit = isinstance(self.value, complex) and self.dtype not in COMPLEXES
        if unfit or isinstance(self.value, bytes) != (self.dtype == "string"):
            raise TypeError(f"a {self.dtype} tensor cannot hold {self.value!r}")
        if isinstance(self.value, float | int):
            require_element(self.dtype, self.value)
        return Spec(checked_shape(self.shape), self.dtype)


class FillLike(Kernel, abstract=True):
    traits = Trait.IGNORES_VALUES

    def infer(self, x: Spec) -> Spec:
        return x.require("bool", *NUMERIC)


class ZerosLike(FillLike):
    """Zeros in the shape and dtype of x."""


class OnesLike(FillLike):
    """Ones in the shape and dtype of x."""


class Range(Kernel):
    """start, start + step, ... short of stop. A step of exactly 1 counts down if it has to.

    Element i of `count` is start + i * `delta`.
    """

    inputs = ()

    start: float
    stop: float
    step: float = 1.0
    dtype: DType = "float32"

    @property
    def delta(self) -> float:
        """The step in effect."""
        return -1.0 if self.step == 1 and self.stop < self.start else self.step

    @property
    def count(self) -> int:
        """The number of elements."""
        if self.dtype in INTEGERS and not (self.start % 1 or self.stop % 1 or self.step % 1):
            return max(0, -((int(self.start) - int(self.stop)) // int(self.delta)))
        return max(0, math.ceil((self.stop - self.start) / self.delta))

    def infer(self) -> Spec:
        if not self.step or not math.isfinite(self.start + self.stop + self.step):
            raise ValueError("start, stop and step must be finite, and the step cannot be 0")
        if self.dtype not in REAL:
            raise ValueError(f"a range holds integers or floats, not {self.dtype}")
        if self.dtype in INTEGERS:
            if self.start % 1 or self.step % 1:
                raise ValueError("an integer range needs a whole start and step")
            first = int(self.start)
            require_element(self.dtype, first, first + max(0, self.count - 1) * int(self.delta))
        return Spec((self.count,), self.dtype)


class LinSpace(Kernel):
    """`num` evenly spaced values from start to stop, both included."""

    inputs = ()

    start: float
    stop: float
    num: int

    def infer(self) -> Spec:
        return Spec(checked_shape((self.num,)), "float32")
