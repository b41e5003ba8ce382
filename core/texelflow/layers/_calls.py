"""Matches the arguments of a layer's call to the parameters of its `call` and `build`."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from texelflow._base.tree import flatten, map_leaves
from texelflow._runtime.tensor import as_tensor


@functools.cache
def takes(function: Callable[..., Any], keyword: str) -> bool:
    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


@functools.cache
def positional_names(method: Callable[..., Any]) -> tuple[str, ...]:
    parameters = list(inspect.signature(method).parameters.values())[1:]
    return tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)


def bound(
    call: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The first argument, which holds the inputs, and the others by name."""
    names, options = positional_names(call) or ("inputs",), dict(keywords)
    if not args:
        if (first := names[0] if names[0] in options else "inputs") not in options:
            raise TypeError(f"{call.__qualname__} needs the argument {names[0]!r}")
        return options.pop(first), options
    if len(args) > len(names) or options.keys() & names[1 : len(args)]:
        raise TypeError(
            f"{call.__qualname__} takes {list(names)} by position, each once; "
            "pass several inputs as one list"
        )
    return args[0], dict(zip(names[1:], args[1:], strict=False)) | options


def shaping(build: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The further inputs whose shapes `build` takes, as `value_shape` stands for `value`."""
    names = (name.removesuffix("_shape") for name in positional_names(build)[1:])
    return {name: options[name] for name in names if options.get(name) is not None}


def as_tensors(inputs: Any) -> Any:
    """Nested lists of numbers or of strings are one tensor."""
    is_literal = all(isinstance(x, int | float | str | bytes) for x in flatten(inputs)[0])
    return as_tensor(inputs) if is_literal else map_leaves(as_tensor, inputs)
