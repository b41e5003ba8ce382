"""Tensors by index, as a value that is cheap to change: a new version shares most of the old."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from texelflow._runtime.tensor import Tensor

_BASE, _DIGITS = 32, 4
#: Indices must be below this.
MAX_LENGTH: int = _BASE**_DIGITS

#: Maps an index's next digit to a smaller tree, or its last digit to a tensor. Never changed.
_Tree = dict[int, Any]


def _digits(index: int) -> list[int]:
    return [index // _BASE**place % _BASE for place in reversed(range(_DIGITS))]


def _with(tree: _Tree, x: Tensor, digit: int, *rest: int) -> _Tree:
    return tree | {digit: _with(tree.get(digit, {}), x, *rest) if rest else x}


def _below(tree: _Tree, digit: int, *rest: int) -> _Tree:
    kept = {key: child for key, child in tree.items() if key < digit}
    part = _below(tree[digit], *rest) if rest and digit in tree else None
    return kept | {digit: part} if part else kept


def _leaves(tree: _Tree) -> Iterator[Tensor]:
    for child in tree.values():
        yield from _leaves(child) if isinstance(child, dict) else (child,)


@dataclass(frozen=True, eq=False)
class Slots:
    _tree: _Tree = field(default_factory=dict)

    def get(self, index: int) -> Tensor | None:
        found: Any = self._tree
        for digit in _digits(index):
            if (found := found.get(digit)) is None:
                return None
        x: Tensor = found
        return x

    def with_item(self, index: int, x: Tensor) -> "Slots":
        return Slots(_with(self._tree, x, *_digits(index)))

    def below(self, index: int) -> "Slots":
        """Without the tensors from this index on."""
        return Slots(_below(self._tree, *_digits(index)))

    def any_item(self) -> Tensor | None:
        return next(_leaves(self._tree), None)
