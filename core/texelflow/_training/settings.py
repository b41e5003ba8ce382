"""Checks of the settings of optimizers, losses and `fit`."""

import numbers
import re
from dataclasses import fields
from typing import Any

from texelflow.layers._parts.configs import Configurable


class Fixed(Configurable):
    """A dataclass whose fields are set once, since `jit` would not see a later change."""

    def __setattr__(self, name: str, value: Any) -> None:
        if (field := getattr(self, "__dataclass_fields__", {}).get(name)) is not None:
            kind = type(self).__name__
            if name in vars(self):
                raise AttributeError(f"{kind}.{name} cannot be changed; make a new {kind}")
            if field.type is bool and value not in (True, False):
                raise TypeError(f"{kind}'s {name} must be True or False, got {value!r}")
        super().__setattr__(name, value)

    def _require(self, interval: str, *names: str) -> None:
        """Check the named fields, and make them plain floats. An optional one may be None."""
        types = {field.name: field.type for field in fields(self)}  # type: ignore[arg-type]
        for name in names:
            if (value := getattr(self, name)) is not None or types[name] is float:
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
