"""The base of optimizers, schedules, losses and metrics, whose settings are fixed."""

import re
from dataclasses import fields
from typing import Any

from texelflow._base.fields import flag, number_in
from texelflow.layers._parts.configs import Configurable


class Fixed(Configurable):
    """A dataclass whose fields are set once, since `jit` would not see a later change."""

    def __setattr__(self, name: str, value: Any) -> None:
        if (field := getattr(self, "__dataclass_fields__", {}).get(name)) is not None:
            kind = type(self).__name__
            if name in vars(self):
                raise AttributeError(f"{kind}.{name} cannot be changed; make a new {kind}")
            if field.type is bool:
                flag(value, f"{kind}'s {name}")
        super().__setattr__(name, value)

    def _require(self, interval: str, *names: str) -> None:
        """Check the named fields, and make them plain floats. An optional one may be None."""
        types = {field.name: field.type for field in fields(self)}  # type: ignore[arg-type]
        for name in names:
            if (value := getattr(self, name)) is not None or types[name] is float:
                vars(self)[name] = number_in(interval, value, f"{type(self).__name__}'s {name}")


def snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
