"""What of a jitted function's arguments is an input, and what calls for a trace of its own."""

from collections.abc import Hashable
from typing import Any

from texelflow._operators import Operand
from texelflow._tensor import Tensor, as_tensor
from texelflow._tree import flatten


def as_argument(leaf: Any) -> Any:
    """An array of any library becomes a tensor."""
    kind = type(leaf)
    if issubclass(kind, Operand | str | bytes):
        return leaf
    return as_tensor(leaf) if hasattr(kind, "__array__") or hasattr(kind, "__dlpack__") else leaf


def signature(leaf: Any) -> Hashable:
    if isinstance(leaf, Tensor):
        return leaf.spec
    if not isinstance(leaf, Hashable):
        raise TypeError(f"jit takes tensors, arrays and hashable values, not {type(leaf).__name__}")
    if type(leaf).__hash__ is not object.__hash__:
        return _value(leaf)
    # The trace holds its attributes as constants, so replacing one must trace again.
    attributes, structure = flatten(getattr(leaf, "__dict__", None))
    plain = (int, float, complex, str)
    held = [_value(x) if isinstance(x, plain) else Identity(x) for x in attributes]
    return Identity(leaf), structure, *held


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
