"""Seeded inputs for examples."""

import functools
import math
from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from texelflow.extend import Array, DType, Shape

_Item = TypeVar("_Item")

_FLOAT32 = np.finfo(np.float32)
_POSITIVE = [0, 1e-20, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 6, 20, 88, 200, 2**23 + 1, 1e20, 3e38, np.inf]
SPECIAL_FLOATS = np.array([np.nan, *_POSITIVE, *np.negative(np.array(_POSITIVE))], np.float32)
SPECIAL_INTS = np.array(
    [0, 1, -1, 2, -2, 3, -7, 2**24 + 1, -(2**24) - 3, 2**31 - 1, -(2**31)], np.int32
)

#: More steps than llvmpipe allows a shader, even at four elements a step.
PAST_LOOP_BUDGET = 4 * 65536 + 7
#: Longer than the side of any texture.
PAST_TEXTURE_SIDE = 70001


class Maker:
    """Makes arrays. `full` says whether the long version of the suite is running."""

    def __init__(self, random: np.random.Generator, full: bool) -> None:
        self.random = random
        self.full = full

    def _fractions(self, shape: Shape) -> Array:
        return self.random.random(shape)

    def _places(self, size: int, count: int) -> Array:
        return self.random.permutation(size)[:count]

    def more(self, *items: _Item) -> Iterable[_Item]:
        """The items in the full suite, and none otherwise."""
        return items if self.full else ()

    def shapes(self, min_ndim: int = 0) -> list[Shape]:
        """Last axes of 1 to 5, low and high ranks, and an empty tensor."""
        shapes = [(), (1,), (2, 2), (5, 3), (3, 2, 4), (2, 3, 9, 5), (2, 0, 3)]
        shapes += self.more((37,), (33, 130), (2, 1, 3, 2, 1, 2, 2, 3), (PAST_TEXTURE_SIDE, 2))
        return [shape for shape in shapes if len(shape) >= min_ndim]

    def floats(self, *shape: int, low: float = -2.0, high: float = 2.0) -> Array:
        x = self._fractions(shape) * (high - low)
        x += low
        return np.asarray(x, np.float32)

    def ints(self, *shape: int, low: int = -9, high: int = 10) -> Array:
        """From `low` up to, but not including, `high`."""
        return np.asarray(self.random.integers(low, high, shape), np.int32)

    def bools(self, *shape: int) -> Array:
        return np.asarray(self._fractions(shape) < 0.5)

    def whole(self, *shape: int) -> Array:
        """Floats from 1 to 3, whose long sums are exact, so that one dropped term shows."""
        return self.ints(*shape, low=1, high=4).astype(np.float32)

    def wide(self, *shape: int, limit: float = float(_FLOAT32.max)) -> Array:
        """Floats of either sign, spread over the exponents of the normal range."""
        size = np.exp(self.random.uniform(np.log(_FLOAT32.tiny) + 1, np.log(limit), shape))
        return np.asarray(size * self.random.choice([-1, 1], shape), np.float32)

    def spiked(self, *shape: int) -> Array:
        """Floats with NaN, both infinities and -0.0 among them, if there is room."""
        x = self.floats(*shape)
        places = self._places(x.size, 4)
        x.reshape(-1)[places] = [np.nan, np.inf, -np.inf, -0.0][: len(places)]
        return x

    def of(self, dtype: DType, *shape: int) -> Array:
        """Values that show any change: specials among floats, and integers that float32 rounds."""
        if dtype == "int32":
            return self.ints(*shape, low=-(2**31), high=2**31)
        if dtype == "complex64":
            return np.asarray(self.floats(*shape) + 1j * self.floats(*shape), np.complex64)
        if dtype == "string":
            words = np.array([b"", b"a", b"ab", b"b\0", "é".encode(), b"\xff z"], object)
            return np.asarray(words[self.ints(*shape, low=0, high=len(words))], object)
        return self.bools(*shape) if dtype == "bool" else self.spiked(*shape)


@functools.cache
def _pool() -> Array:
    return np.random.default_rng(0).random(2**20)


class PooledMaker(Maker):
    """Faster, for the many points of a space: its seed only picks a stretch of one pool.

    Hand-picked examples do not use it, since a backend's expected failures rest on their values.
    """

    def _fractions(self, shape: Shape) -> Array:
        size, pool = math.prod(shape), _pool()
        if not 512 < size <= len(pool) // 2:
            return super()._fractions(shape)
        return pool[self.random.integers(len(pool) - size) :][:size].reshape(shape)

    def _places(self, size: int, count: int) -> Array:
        return self.random.choice(size, min(size, count), replace=False)
