"""Changes that Ctrl-C cannot cut in two.

CPython delivers a signal as it enters a Python function, loops, or comes back from a built-in one.
So what must not be cut is done within one call of a built-in.
"""

import contextlib
import functools
import io
import itertools
import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Self

#: A built-in function, and then its arguments.
Write = tuple[Any, ...]


def all_at_once(writes: Sequence[Write]) -> None:
    list(itertools.starmap(operator.call, writes))


class Switch(io.IOBase, contextlib.ContextDecorator):
    """Changes a context variable within a `with` block.

    Ctrl-C could land on the way into an `__exit__` of our own. That of IOBase is built in, and
    only calls `close`.
    """

    closed = True  # Else the collector would call `close` too.

    def __init__(self, variable: ContextVar[Any], change: Callable[[Any], Any]) -> None:
        self._variable, self._change = variable, change

    def __enter__(self) -> None:  # type: ignore[override]
        variable, before = self._variable, self._variable.get()
        try:
            token = variable.set(self._change(before))
            vars(self)["close"] = functools.partial(variable.reset, token)
        except BaseException:
            variable.set(before)
            raise

    def _recreate_cm(self) -> Self:
        """As a decorator, it makes a new block for each call."""
        return type(self)(self._variable, self._change)
