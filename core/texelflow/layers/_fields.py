"""Types for a layer's dataclass fields. Each names the function that checks and converts it."""

import numbers
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

from texelflow.layers._parts import activations, constraints, initializers, regularizers


def whole(value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"expected an integer of {least} or more, got {value!r}")
    return int(value)


def _rate(value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < 1:
        raise ValueError(f"expected a number in [0, 1), got {value!r}")
    return float(value)


def _counts(value: Any) -> int | tuple[int, ...]:
    return tuple(map(whole, value)) if isinstance(value, list | tuple) else whole(value)


Count = Annotated[int, whole]
Counts = Annotated[int | Sequence[int], _counts]
Rate = Annotated[float, _rate]
ActivationLike = Annotated[Any, activations.get]
InitializerLike = Annotated[Any, initializers.get]
RegularizerLike = Annotated[Any, regularizers.get]
ConstraintLike = Annotated[Any, constraints.get]
DataFormat = Literal["channels_last", "channels_first"]
Interpolation = Literal["bilinear", "nearest"]


def converted(annotation: Any, value: Any) -> Any:
    if get_origin(annotation) is Annotated:
        convert = get_args(annotation)[1]
        return convert(value) if callable(convert) else value
    if get_origin(annotation) is Literal and value not in get_args(annotation):
        raise ValueError(f"expected one of {list(get_args(annotation))}, got {value!r}")
    if annotation is bool and value not in (True, False):
        raise ValueError(f"expected True or False, got {value!r}")
    if annotation is float and not isinstance(value, numbers.Real):
        raise ValueError(f"expected a number, got {value!r}")
    return value


def per_axis(name: str, value: Any, rank: int) -> tuple[int, ...]:
    """One positive integer for each spatial axis, from as many or from one."""
    values = tuple(value) if isinstance(value, list | tuple) else (value,) * rank
    if len(values) != rank:
        raise ValueError(f"{name} takes one integer or {rank}, got {value!r}")
    return tuple(map(whole, values))
