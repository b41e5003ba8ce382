"""Settings that a traced step has built in, and must therefore notice or refuse changes to."""

import functools
import inspect
import numbers
import re
import weakref
from typing import Any

from texelflow._configs import Configurable


class Fixed(Configurable):
    """A dataclass whose fields are set once, since `jit` would not see a later change."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) and name in getattr(self, "__dataclass_fields__", ()):
            kind = type(self).__name__
            raise AttributeError(f"{kind}.{name} cannot be changed; make a new {kind}")
        super().__setattr__(name, value)

    def _require(self, interval: str, *names: str) -> None:
        """Check the named fields, unless they are None, and make them plain floats."""
        for name in names:
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = number_in(interval, value, f"{type(self).__name__}'s {name}")


def number_in(interval: str, value: Any, what: str) -> float:
    """`value`, which must lie in an interval that is written like "[0, 1)"."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{what} must be a number, got {value!r}")
    number, (low, high) = float(value), map(float, interval[1:-1].split(","))
    on_closed_end = (number, interval[0]) == (low, "[") or (number, interval[-1]) == (high, "]")
    if not (low < number < high or on_closed_end):
        raise ValueError(f"{what} must lie in {interval}, got {value}")
    return number


def whole_number(value: Any, what: str, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{what} must be a whole number of at least {least}, got {value!r}")
    return int(value)


def snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


@functools.cache
def _parameters(kind: type) -> tuple[str, ...]:
    constructors = [
        vars(base)["__init__"] for base in kind.__mro__[:-1] if "__init__" in vars(base)
    ]
    return tuple({name for f in constructors for name in inspect.signature(f).parameters})


_PLAIN = frozenset([bool, int, float, str, type(None)])


def fingerprint(value: Any) -> object:
    """Changes when an attribute that is named like a constructor's parameter does, at any depth."""
    if isinstance(value, Configurable):
        kind: type = type(value)
        parts = list(map(vars(value).get, _parameters(kind)))
    elif isinstance(value, tuple | list):
        parts = list(value)
    else:
        return value if isinstance(value, numbers.Number) or inspect.isroutine(value) else None
    # A weak reference tells objects apart, as an id would not once it is reused.
    own = weakref.ref(value) if isinstance(value, Configurable) else None
    return own, *[part if type(part) in _PLAIN else fingerprint(part) for part in parts]
