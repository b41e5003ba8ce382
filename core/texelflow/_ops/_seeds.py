"""Where random ops and training runs get their seeds.

A forked child branches off every sequence, by the number of its fork since `set_seed`. So workers
differ from each other and from their parent, and a seeded program still repeats itself.
"""

import contextlib
import itertools
import numbers
import threading
import weakref
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from texelflow._base.forks import at_fork
from texelflow._base.interrupts import Switch
from texelflow._base.spec import Spec
from texelflow._runtime.tensor import Tensor, from_host
from texelflow._transforms.trace import fresh


def _whole_number(seed: int) -> int:
    if not isinstance(seed, numbers.Integral):
        raise TypeError(f"a seed is an integer or None, got {seed!r}")
    return int(seed) % 2**64


def _two_words(number: int) -> Tensor:
    return from_host(np.array([number % 2**32, number >> 32], np.uint32).view(np.int32))


def _mixed(*numbers: int, branch: tuple[int, ...] = ()) -> int:
    return int(np.random.SeedSequence(numbers, spawn_key=branch).generate_state(1, np.uint64)[0])


class _Seeds:
    """A sequence of seeds that all threads share."""

    def __init__(self, seed: int | None = None) -> None:
        self.restart(seed)

    def restart(self, seed: int | None) -> None:
        self._seed = None if seed is None else _whole_number(seed)
        # NumPy keeps a bit generator's raw output the same in every release, and locks each draw.
        self._source = np.random.PCG64(self._seed)
        self.forks = itertools.count()

    def branch(self, fork: int) -> None:
        self.restart(None if self._seed is None else _mixed(self._seed, branch=(fork,)))

    def draw(self) -> Tensor:
        return _two_words(int(self._source.random_raw()))


@dataclass(eq=False)
class SeedStream:
    """Seeds for a run's shuffling and dropout. Two numbers are all the state to save."""

    seed: int
    drawn: int = 0
    #: Forks since the last draw. A child that only saves the model saves its parent's state.
    forks = cast(tuple[int, ...], ())

    def __new__(cls, *args: int, **kwargs: int) -> Self:
        _STREAMS.add(stream := super().__new__(cls))  # Here, so that copies are found too.
        return stream

    def __post_init__(self) -> None:
        if not all(isinstance(n, int) and n >= 0 for n in (self.seed, self.drawn)):
            raise ValueError(f"the random state {self} must hold two counts")

    def draw(self) -> int:
        if self.forks:
            self.seed, self.forks = _mixed(self.seed, branch=self.forks) % 2**32, ()
        self.drawn += 1
        return _mixed(self.seed, self.drawn)


def _count_fork() -> None:
    _forking.number = next(GLOBAL_SEEDS.forks)


def _branch_off() -> None:
    GLOBAL_SEEDS.branch(_forking.number)
    _inherited[:] = _STREAMS
    for stream in _inherited:
        stream.forks = (*stream.forks, _forking.number)


def restart_seeds(seed: int | None) -> None:
    """A worker's own seed takes the place of its number, since a pool hands out tasks by chance."""
    GLOBAL_SEEDS.restart(seed)
    for stream in _inherited:
        if stream.forks and seed is not None:
            stream.forks = (_whole_number(seed),)


_forking = threading.local()
_STREAMS: weakref.WeakSet[SeedStream] = weakref.WeakSet()
_inherited: list[SeedStream] = []
GLOBAL_SEEDS = _Seeds()
at_fork(before=_count_fork, after_in_child=_branch_off)
_SEEDS: ContextVar[_Seeds] = ContextVar("texelflow seeds", default=GLOBAL_SEEDS)


def private_seeds(seed: int) -> contextlib.AbstractContextManager[None]:
    """Draw from a sequence of this block's own, which leaves the shared one where it is."""
    return Switch(_SEEDS, lambda _: _Seeds(seed))


def seed_tensor(seed: int | None) -> Tensor:
    """The input of RandomUniform. Without a seed it is new on each call, also under `jit`."""
    if seed is None:
        return fresh(lambda: _SEEDS.get().draw(), Spec((2,), "int32"))
    return _two_words(_whole_number(seed))
