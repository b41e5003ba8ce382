"""The table of graph ops."""

from collections.abc import Callable
from typing import Any, TypeVar

from texelflow._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: Each takes the node and its input values, and returns a tensor or a sequence of them.
GRAPH_OPS: dict[str, Callable[..., Any]] = {}


def graph_op(*names: str) -> Callable[[_Function], _Function]:
    def add(function: _Function) -> _Function:
        GRAPH_OPS.update(dict.fromkeys(names, function))
        return function

    return add


def plain_ops(**functions: Callable[..., Tensor]) -> None:
    """Register ops that have no attributes."""
    for name, function in functions.items():
        GRAPH_OPS[name] = lambda node, *inputs, function=function: function(*inputs)
