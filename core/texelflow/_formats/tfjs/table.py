"""The table of graph ops, and what their functions share."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, Literal, Protocol, TypeVar

from texelflow._formats.tfjs.nodes import Node
from texelflow._runtime.tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: - `math` depends on its inputs alone, and runs on the host where they are small host integers.
#: - `flow` passes values on, or runs other nodes.
#: - `random` gives new values on each run.
#: - `effect` prints or touches a table, so it is never traced.
Kind = Literal["math", "flow", "random", "effect"]

#: The value on a branch that is not taken. A node that gets it does not run, and passes it on.
DEAD: Final = None


class Runtime(Protocol):
    """What an op may ask of the call that it runs in."""

    @property
    def tables(self) -> dict[str, Any]: ...

    def weight(self, name: str) -> Tensor: ...

    def call(self, function: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]: ...

    def count_iteration(self) -> None: ...


@dataclass(frozen=True)
class GraphOp:
    #: Takes the node and its input values, and returns one value or a sequence of them.
    function: Callable[..., Any]
    kind: Kind = "math"
    #: Whether the function takes the Runtime before those.
    needs_runtime: bool = False
    #: For a function that has no use for the node.
    needs_node: bool = True

    @cached_property
    def input_counts(self) -> tuple[int, float]:
        """The fewest and the most inputs."""
        parameters = list(inspect.signature(self.function).parameters.values())
        parameters = parameters[self.needs_runtime + self.needs_node :]
        single = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        any_number = any(p.kind == p.VAR_POSITIONAL for p in parameters)
        return sum(p.default is p.empty for p in single), math.inf if any_number else len(single)

    def __call__(self, runtime: Runtime, node: Node, inputs: list[Any]) -> Any:
        if self.needs_runtime:
            return self.function(runtime, node, *inputs)
        return self.function(node, *inputs) if self.needs_node else self.function(*inputs)


GRAPH_OPS: dict[str, GraphOp] = {}


def graph_op(
    *names: str, kind: Kind = "math", needs_runtime: bool = False
) -> Callable[[_Function], _Function]:
    def add(function: _Function) -> _Function:
        GRAPH_OPS.update(dict.fromkeys(names, GraphOp(function, kind, needs_runtime)))
        return function

    return add


def plain_ops(**functions: Callable[..., Any]) -> None:
    """Register ops that have no attributes: functions of the input values alone."""
    for name, function in functions.items():
        GRAPH_OPS[name] = GraphOp(function, needs_node=False)


def integers(x: Tensor) -> list[int]:
    """The values of a shape, or of axes or indices, flat."""
    return [int(value) for value in x.numpy().flat]


def integer(x: Tensor) -> int:
    return int(x.item())


def pairs(x: Tensor) -> list[list[int]]:
    """The values of paddings or crops."""
    values = integers(x)
    return [values[i : i + 2] for i in range(0, len(values), 2)]
