"""What of a jitted function's arguments is an input, and what calls for a trace of its own."""

import inspect
from collections.abc import Hashable
from typing import Any

from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, as_tensor


def as_argument(leaf: Any) -> Any:
    """An array of any library becomes a tensor."""
    kind = type(leaf)
    if issubclass(kind, Operand | str | bytes):
        return leaf
    return as_tensor(leaf) if hasattr(kind, "__array__") or hasattr(kind, "__dlpack__") else leaf


def signature(leaf: Any) -> Hashable:
    if isinstance(leaf, Tensor):
        return leaf.spec
    if inspect.ismethod(leaf):
        return leaf.__func__, _with_attributes(leaf.__self__)
    equality: object = type(leaf).__eq__
    if equality is object.__eq__ or isinstance(leaf, Operand):
        return _with_attributes(leaf)
    try:
        hash(leaf)
    except TypeError:
        raise TypeError(
            f"jit takes arrays, tuples, lists and dicts of them, and hashable values; this "
            f"{type(leaf).__name__} is none of those"
        ) from None
    return _value(leaf)


def _with_attributes(target: object) -> Hashable:
    """A trace holds them as constants, so replacing a public one must trace again."""
    if isinstance(target, type | Operand) or inspect.ismodule(target):
        return Identity(target)
    slots = {name: getattr(target, name, None) for name in getattr(target, "__slots__", ())}
    attributes = {**slots, **getattr(target, "__dict__", {})}
    return Identity(target), *(
        (name, _value(x) if isinstance(x, int | float | complex | str) else Identity(x))
        for name, x in attributes.items()
        if not name.startswith("_")
    )


def _value(leaf: Hashable) -> Hashable:
    """A float as text, which tells -0.0 from 0.0 and finds NaN equal to itself."""
    return type(leaf), repr(leaf) if isinstance(leaf, float | complex) else leaf


class Identity:
    """Equal only for one and the same object, whose own `==` may be elementwise."""

    def __init__(self, target: object) -> None:
        self.target = target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.target is self.target

    def __hash__(self) -> int:
        return id(self.target)
