"""Kernels that draw random numbers."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from texelflow._base.dtypes import FLOATS
from texelflow._base.kernel import Kernel
from texelflow._base.spec import Array, Shape, Spec, checked_shape


class RandomUniform(Kernel):
    """Random bits that depend only on a seed of two int32 words, the same on every backend.

    Element i in row-major order takes word i % 4 of Philox4x32-10, with the seed as its key and
    (i // 4, stream, 0, 0) as its counter. int32 is that word. float32 is its upper 24 bits times
    2**-24, which lies in [0, 1).

    Philox works on unsigned 32-bit words. It starts with (a, b, c, d) as the counter and (k0, k1)
    as the key, and gives (a, b, c, d) after ten rounds of this, where hi and lo are the halves of
    a 64-bit product:

        p, q = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = hi(q) ^ b ^ k0, lo(q), hi(p) ^ d ^ k1, lo(p)
        k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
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


class Multinomial(Kernel):
    """Draws class numbers from each row of logits or, if `normalized`, of weights.

    The lower 30 bits of RandomUniform's int32 for each sample are a fraction, and the sample is
    the first class whose cumulative probability exceeds it, up to rounding. A class of probability
    0 is never drawn. A row that is no distribution raises if it came from the host, and gives the
    count of classes if a backend made it.
    """

    inputs = ("logits",)
    widen = {"logits": "float32"}

    num_samples: int
    #: None draws anew on each call. Core then runs the kernel, and no backend sees it.
    seed: int | float | None = None
    normalized: bool = False

    @property
    def whole_seed(self) -> int | None:
        """A fractional seed, which TensorFlow.js allows, stands for its bits."""
        seed = self.seed
        return int(np.float64(seed).view(np.int64)) if isinstance(seed, float) else seed

    def infer(self, logits: Spec) -> Spec:
        *batch, classes = logits.require(*FLOATS, min_ndim=1).shape
        if not classes:
            raise ValueError("there must be at least one class")
        return Spec(checked_shape((*batch, self.num_samples)), "int32")

    def check_values(self, specs: Sequence[Spec], values: Sequence[Array | None]) -> None:
        [x], impossible = values, 0 if self.normalized else -np.inf
        if x is not None and not ((x >= impossible).all() and (x > impossible).any(-1).all()):
            raise ValueError(f"each row needs a value above {impossible}, none below, and no NaN")
