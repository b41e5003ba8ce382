"""Where random ops get their seeds."""

import contextlib
import numbers
import threading
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from texelflow._base.spec import Spec
from texelflow._runtime.tensor import Tensor, from_host
from texelflow._transforms.trace import fresh


def _whole_number(seed: int) -> int:
    if not isinstance(seed, numbers.Integral):
        raise TypeError(f"a seed is an integer or None, got {seed!r}")
    return int(seed) % 2**64


def _two_words(number: int) -> Tensor:
    return from_host(np.array([number % 2**32, number >> 32], np.uint32).view(np.int32))


class _Seeds:
    """A sequence of seeds that all threads share."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.restart(None)

    def restart(self, seed: int | None) -> None:
        # NumPy keeps a bit generator's raw output the same in every release.
        source = np.random.PCG64(None if seed is None else _whole_number(seed))
        with self._lock:
            self._source = source

    def draw(self) -> Tensor:
        with self._lock:
            number = int(self._source.random_raw())
        return _two_words(number)


GLOBAL_SEEDS = _Seeds()
_SEEDS: ContextVar[_Seeds] = ContextVar("texelflow seeds", default=GLOBAL_SEEDS)


@contextlib.contextmanager
def private_seeds(seed: int) -> Iterator[None]:
    """Draw from a sequence of this block's own, which leaves the shared one where it is."""
    seeds = _Seeds()
    seeds.restart(seed)
    token = _SEEDS.set(seeds)
    try:
        yield
    finally:
        _SEEDS.reset(token)


def seed_tensor(seed: int | None) -> Tensor:
    """The input of RandomUniform. Without a seed it is new on each call, also under `jit`."""
    if seed is None:
        return fresh(lambda: _SEEDS.get().draw(), Spec((2,), "int32"))
    return _two_words(_whole_number(seed))
