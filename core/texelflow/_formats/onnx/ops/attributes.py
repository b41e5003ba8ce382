"""For ops that pass attributes on to another function, or that know more than they implement."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def with_attributes_of(other: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Decorate a function whose `**` keywords are the attributes that `other` names."""

    def declare(function: _Function) -> _Function:
        signature, theirs = inspect.signature(function), inspect.signature(other).parameters
        own = {name: p for name, p in signature.parameters.items() if p.kind != p.VAR_KEYWORD}
        more = [p for name, p in theirs.items() if p.kind == p.KEYWORD_ONLY and name not in own]
        function.__signature__ = signature.replace(parameters=[*own.values(), *more])  # type: ignore[attr-defined]
        return function

    return declare


def refuse(**options: object) -> None:
    """Each is an input that must be left out, or an attribute that must be 0."""
    for name, value in options.items():
        if value is not None and not (isinstance(value, int) and value == 0):
            raise ValueError(f"{name!r} is not supported; export the model without it")
