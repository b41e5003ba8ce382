"""Kernels that draw random numbers."""

from typing import Literal

from texelflow._kernel import Kernel
from texelflow._spec import Shape, Spec, checked_shape


class RandomUniform(Kernel):
    """Random bits that depend only on a seed of two int32 words, the same on every backend.

    Element i in row-major order takes word i % 4 of Philox4x32-10, with the seed as its key and
    (i // 4, stream, 0, 0) as its counter. int32 is that word. float32 is its upper 24 bits times
    2**-24, which lies in [0, 1).
    """

    inputs = ("seed",)

    shape: Shape
    dtype: Literal["int32", "float32"] = "float32"
    #: Tells apart independent draws from one seed.
    stream: int = 0

    def infer(self, seed: Spec) -> Spec:
        if seed.require("int32").shape != (2,):
            raise ValueError("the seed must have the shape [2]")
        if not 0 <= self.stream < 2**31:
            raise ValueError(f"the stream must be a non-negative int32, got {self.stream}")
        return Spec(checked_shape(self.shape), self.dtype)
