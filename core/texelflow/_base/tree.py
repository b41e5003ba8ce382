"""Nested tuples, lists and dicts, taken apart into leaves and put together again."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from texelflow._base.spec import Spec

#: None for a leaf, else the container's type, its keys if it is a dict, and its children.
Structure = Hashable


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _visit(tree, leaves)


def _visit(node: Any, leaves: list[Any]) -> Structure:
    if isinstance(node, dict):
        return dict, tuple(node), tuple(_visit(child, leaves) for child in node.values())
    if isinstance(node, tuple | list) and not isinstance(node, Spec):
        return type(node), (), tuple(_visit(child, leaves) for child in node)
    leaves.append(node)
    return None


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, shapes = structure
    children = [_build(shape, leaves) for shape in shapes]
    if kind is dict:
        return dict(zip(keys, children, strict=True))
    return kind(*children) if hasattr(kind, "_fields") else kind(children)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return unflatten(structure, map(function, leaves))
