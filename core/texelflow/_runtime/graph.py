"""What a backend is asked to run: one resolved call, or a graph of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from texelflow._base.kernel import Kernel
from texelflow._base.order import last_uses
from texelflow._base.spec import Array, Spec

Data = TypeVar("Data")
Route = Literal["native", "decomposed", "host", "empty"]


@dataclass(frozen=True, eq=False)
class Call:
    """A kernel, validated for inputs of these specs, and the way that one backend runs it."""

    kernel: Kernel
    inputs: tuple[Spec, ...]
    outputs: tuple[Spec, ...]
    route: Route
    #: What the backend registered, or the decomposition; it takes the kernel, then the inputs.
    function: Callable[..., Any]


@dataclass(frozen=True)
class Node:
    """A call within a graph. Its values are numbered slots, each written once."""

    call: Call
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    #: The layer, or the node of a model's graph, that made the call.
    origin: str | None = None


@dataclass(frozen=True)
class Graph(Generic[Data]):
    """A traced function. Each node comes after those that it reads. A backend gets native calls."""

    inputs: Mapping[int, Spec]
    constants: Mapping[int, tuple[Spec, Data]]
    #: The values of those constants that hold one element, where the host knows them.
    scalars: Mapping[int, Array]
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    def last_uses(self) -> list[list[int]]:
        """For each node, the slots that nothing needs once it has run."""
        return last_uses((node.inputs + node.outputs for node in self.nodes), set(self.outputs))
