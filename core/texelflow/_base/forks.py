"""What a forked child can still use, though the thread that was using it did not come along."""

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


def at_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, on systems that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


class ProcessLock:
    """A reentrant lock for each process, since one that is held at a fork stays held in the child.

    Write `with lock.here():`. That enters the built-in lock itself, which Ctrl-C never leaves held.
    """

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def here(self) -> threading.RLock:
        return self._locks.setdefault(os.getpid(), threading.RLock())


class computed_once(Generic[_Value]):
    """`functools.cached_property`, without the lock that Python 3.11 shares among all instances."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: _Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
