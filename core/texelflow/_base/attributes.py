"""Turns what a caller passes for a kernel attribute into the type that the kernel declares."""

import functools
import numbers
import types
import typing
from collections.abc import Callable
from typing import Any, Literal, Union

import numpy as np

from texelflow._base.fields import flag, one_of

Converter = Callable[[Any], Any]


def _to_int(value: Any) -> int:
    if type(value) is int:
        return value
    if isinstance(value, numbers.Real) and float(value).is_integer():
        return int(value)  # type: ignore[call-overload, no-any-return]
    raise TypeError


def _to_float(value: Any) -> float:
    """An integer of up to 64 bits that a float would round stays as it is."""
    whole = isinstance(value, numbers.Integral) and abs(int(value)) < 2**64
    return int(value) if whole and int(value) != float(value) else float(value)


def _to_bytes(value: Any) -> bytes:
    return value.encode() if isinstance(value, str) else _instance_of(bytes, bytes)(value)


def _instance_of(accepted: Any, build: Converter = lambda value: value) -> Converter:
    def convert(value: Any) -> Any:
        if not isinstance(value, accepted):
            raise TypeError
        return build(value)

    return convert


def _first_that_fits(converters: list[Converter]) -> Converter:
    def convert(value: Any) -> Any:
        for converter in converters:
            try:
                return converter(value)
            except TypeError:
                continue
        raise TypeError

    return convert


def _tuple_of(item_types: tuple[Any, ...]) -> Converter:
    item = converter_for(item_types[0])
    length = None if item_types[-1] is ... else len(item_types)

    def convert(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, tuple | list | range | np.ndarray):
            raise TypeError
        if length is not None and len(value) != length:
            raise TypeError
        return tuple(map(item, value))

    return convert


_SIMPLE: dict[Any, Converter] = {
    int: _to_int,
    bool: _instance_of(numbers.Real | np.bool_, flag),
    bytes: _to_bytes,
    float: _instance_of(numbers.Real | np.bool_, _to_float),
    complex: _instance_of(numbers.Complex, complex),
}


def converter_for(annotation: Any) -> Converter:
    """A function that gives a hashable value of the annotated type, or raises TypeError."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (Union, types.UnionType):
        return _first_that_fits([converter_for(argument) for argument in arguments])
    if origin is Literal:
        return _instance_of(str, lambda value: str(one_of(arguments, value, error=TypeError)))
    if origin is tuple:
        return _tuple_of(arguments)
    return _SIMPLE.get(annotation) or _instance_of(annotation)


@functools.cache
def declared_attributes(cls: type) -> dict[str, tuple[Converter, str]]:
    """The converter and a description of each annotated field, those of base classes first."""
    return {
        name: (converter_for(hint), _describe(hint))
        for name, hint in typing.get_type_hints(cls).items()
        if typing.get_origin(hint) is not typing.ClassVar
    }


def _describe(annotation: Any) -> str:
    plain = isinstance(annotation, type)
    return annotation.__name__ if plain else str(annotation).replace("typing.", "")
