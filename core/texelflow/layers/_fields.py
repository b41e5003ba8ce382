"""Types for a layer's dataclass fields. Each names the function that checks and converts it."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from texelflow._base.fields import number_in, whole_number
from texelflow.layers._parts import activations, constraints, initializers, regularizers


def whole(value: Any, least: int = 1) -> int:
    return whole_number(value, least=least, bools=False)


def _rate(value: Any) -> float:
    return number_in("[0, 1)", value, error=ValueError)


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


def per_axis(name: str, value: Any, rank: int) -> tuple[int, ...]:
    """One positive integer for each spatial axis, from as many or from one."""
    values = tuple(value) if isinstance(value, list | tuple) else (value,) * rank
    if len(values) != rank:
        raise ValueError(f"{name} takes one integer or {rank}, got {value!r}")
    return tuple(map(whole, values))
