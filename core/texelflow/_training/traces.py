"""Keeps a model's traces, and notices when a change to its layers outdates them."""

import functools
import inspect
import numbers
import weakref
from collections.abc import Callable
from typing import Any, Self

from texelflow._runtime.tensor import TracingError
from texelflow._transforms.jit import jit
from texelflow._transforms.signature import Identity
from texelflow.layers._network import Network
from texelflow.layers._parts.configs import Configurable, changes

# Enough to switch back and forth between a few sets of frozen layers without tracing again.
_KEPT_TRACES = 4
_PLAIN = frozenset([bool, int, float, str, type(None)])


class Traces:
    """What was traced for each of the latest states of a model's settings."""

    def __init__(self) -> None:
        self._entries: list[tuple[Any, Any]] = []
        self._seen = -1

    def refresh(self, network: Network) -> Self:
        """Walk the layers again, which is slow, only if something may have changed."""
        if self._seen != (count := changes()):
            self.inputs, self.outputs = network.inputs, network.outputs
            self.settings = [_fingerprint(layer) for layer in network._walk()]
            self.weights, self._seen = network.weights, count
        return self

    def get(self, key: Any, make: Callable[[], Any]) -> Any:
        for known, traced in self._entries:
            if known == key:
                return traced
        traced = make()
        self._entries = [(key, traced), *self._entries[: _KEPT_TRACES - 1]]
        return traced


class TracedIfPossible:
    """`jit`, until a layer turns out to read values. Not for training: no gradient passes there."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._traced: Callable[..., Any] | None = jit(function)

    def __call__(self, *arguments: Any) -> Any:
        if (traced := self._traced) is not None:
            try:
                return traced(*arguments)
            except TracingError:
                self._traced = None
        return self._function(*arguments)


@functools.cache
def _parameters(kind: type) -> tuple[str, ...]:
    constructors = [
        vars(base)["__init__"] for base in kind.__mro__[:-1] if "__init__" in vars(base)
    ]
    return tuple({name for f in constructors for name in inspect.signature(f).parameters})


def _fingerprint(value: Any) -> object:
    """Changes when an attribute that is named like a constructor's parameter does, at any depth."""
    if isinstance(value, Configurable):
        kind: type = type(value)
        parts = list(map(vars(value).get, _parameters(kind)))
    elif isinstance(value, tuple | list):
        parts = list(value)
    elif isinstance(value, dict):
        parts = list(value.items())
    else:
        return value if isinstance(value, numbers.Number) else Identity(value)
    # A weak reference tells objects apart, as an id would not once it is reused.
    own = weakref.ref(value) if isinstance(value, Configurable) else None
    return own, *[part if type(part) in _PLAIN else _fingerprint(part) for part in parts]
