"""What of a jitted function's arguments is an input, and what calls for a trace of its own."""

import functools
import numbers
from collections.abc import Hashable
from types import MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from texelflow._base.dtypes import BASIC
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, as_tensor

_PLAIN = frozenset([bool, int, str, bytes, type(None)])
_MISSING = object()


def as_argument(leaf: Any) -> Any:
    """An array of any library becomes a tensor."""
    kind = type(leaf)
    if issubclass(kind, Operand | str | bytes):
        return leaf
    return as_tensor(leaf) if hasattr(kind, "__array__") or hasattr(kind, "__dlpack__") else leaf


def as_arguments(leaves: list[Any]) -> list[Any]:
    """As in an op, an array beside a tensor of its own dtype is not narrowed."""
    held = {
        x.dtype: x.spec.dtype for x in leaves if type(x) is Tensor and x.spec.dtype not in BASIC
    }
    if held:
        leaves = [
            as_tensor(x, held.get(x.dtype)) if isinstance(x, np.ndarray | np.number) else x
            for x in leaves
        ]
    return [x if type(x) is Tensor else as_argument(x) for x in leaves]


def signature(leaf: Any) -> Hashable:
    if isinstance(leaf, Tensor):
        return leaf.spec if leaf._mask is None else (leaf.spec, leaf._mask.spec)
    if type(leaf) not in _PLAIN and not is_hashable(leaf):
        raise TypeError(
            f"jit takes arrays; tuples, lists, dicts and dataclasses of them; and hashable values. "
            f"This {type(leaf).__name__} is none of those"
        )
    return value_key(leaf)


def value_key(value: Any, within: tuple[int, ...] = ()) -> Hashable:
    """Equal only for values that a function cannot tell apart, unlike 1, 1.0 and True."""
    kind: Any = type(value)
    if kind in _PLAIN:
        return kind, value
    if isinstance(value, float | complex | np.generic):
        return kind, repr(value)  # Text tells -0.0 from 0.0, and finds NaN equal to itself.
    if kind is MethodType:
        return value.__func__, Identity(value.__self__)
    if kind.__eq__ is object.__eq__ or isinstance(value, Operand) or id(value) in within:
        return Identity(value)
    within = (*within, id(value))
    if isinstance(value, tuple):
        return kind, *[value_key(item, within) for item in value]
    if isinstance(value, frozenset):
        return kind, frozenset([value_key(item, within) for item in value])
    if not is_hashable(value):
        return Identity(value)
    # Its `==` speaks for the rest, which may be caches.
    parts = [
        (name, value_key(x, within))
        for name, x in attributes_of(value).items()
        if isinstance(x, numbers.Number) or not name.startswith("_")
    ]
    return (kind, value), *[part for part in parts if not isinstance(part[1], Identity)]


def is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


class Identity:
    """Equal only for one and the same object, whose own `==` may be elementwise."""

    def __init__(self, target: object) -> None:
        self.target = target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.target is self.target

    def __hash__(self) -> int:
        return id(self.target)


@functools.lru_cache(maxsize=1024)
def _slots(kind: type) -> list[str]:
    return [
        name
        for base in reversed(kind.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
    ]


def own_dict(target: object) -> Any:
    """Like `vars`, but empty for an object without, whose `__getattr__` is not asked."""
    return vars(target) if target.__class__.__dictoffset__ else {}


def attributes_of(target: object) -> dict[str, Any]:
    """What an object holds itself, in slots or in its dict."""
    kind: type = target.__class__
    slots = {
        name: x for name in _slots(kind) if (x := getattr(target, name, _MISSING)) is not _MISSING
    }
    return {**slots, **own_dict(target)}
