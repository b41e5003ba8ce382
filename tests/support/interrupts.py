"""Ctrl-C at every place where CPython delivers it. Use with the `no_collector` fixture."""

import contextvars
import itertools
import sys

from texelflow._ops._seeds import _SEEDS
from texelflow._runtime.context import CONTEXT, ORIGIN


def interrupt_everywhere(function, check, stride=1):
    """Raise at each entry to a Python function and each return from a built-in one, in turn."""
    switches = [(variable, variable.get()) for variable in (CONTEXT, ORIGIN, _SEEDS)]
    for target in itertools.count(0, stride):
        left = target

        def count_down(frame, event, argument):
            nonlocal left
            left -= event in ("call", "c_return")
            if left < 0:
                raise KeyboardInterrupt

        def attempt():
            try:
                sys.setprofile(count_down)
                function()
                sys.setprofile(None)
            except KeyboardInterrupt:
                assert all(variable.get() is value for variable, value in switches)
            finally:
                sys.setprofile(None)

        contextvars.copy_context().run(attempt)
        check()
        if left >= 0:
            assert target > 10
            return
