"""Checks of one value: a kernel's attribute, a layer's field, or a setting of training.

`what` names the value in the message, unless the caller does. `error` is for a value of the wrong
type, on which the three differ.
"""

import numbers
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

_Error = type[Exception]


def _complaint(what: str, expected: str, value: Any) -> str:
    return f"{what + ' must be' if what else 'expected'} {expected}, got {value!r}"


def flag(value: Any, what: str = "", error: _Error = TypeError) -> bool:
    if value not in (True, False):
        raise error(_complaint(what, "True or False", value))
    return bool(value)


def number(value: Any, what: str = "", error: _Error = TypeError) -> Any:
    if not isinstance(value, numbers.Real):
        raise error(_complaint(what, "a number", value))
    return value


def number_in(interval: str, value: Any, what: str = "", error: _Error = TypeError) -> float:
    """`value`, which must lie in an interval that is written like "[0, 1)"."""
    x, (low, high) = float(number(value, what, error)), map(float, interval[1:-1].split(","))
    if not (low < x < high or (x, interval[0]) == (low, "[") or (x, interval[-1]) == (high, "]")):
        raise ValueError(_complaint(what, f"a number in {interval}", value))
    return x


def whole_number(value: Any, what: str = "", least: int = 1, *, bools: bool = True) -> int:
    whole = isinstance(value, numbers.Integral) and (bools or not isinstance(value, bool))
    if not whole or int(value) < least:
        raise ValueError(_complaint(what, f"an integer of {least} or more", value))
    return int(value)


def one_of(choices: Sequence[Any], value: Any, what: str = "", error: _Error = ValueError) -> Any:
    if value not in choices:
        raise error(_complaint(what, f"one of {list(choices)}", value))
    return value


def checked_field(annotation: Any, value: Any) -> Any:
    """For a dataclass that users extend: a type that has no check here lets anything pass.

    Only `Annotated[type, function]` converts the value.
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated and callable(arguments[1]):
        return arguments[1](value)
    if origin is Literal:
        one_of(arguments, value)
    elif annotation is bool:
        flag(value, error=ValueError)
    elif annotation is float:
        number(value, error=ValueError)
    return value
