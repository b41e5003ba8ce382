"""A graph as a whole: checked for dangling inputs and cycles, with each node's loop worked out."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from texelflow._base.order import CycleError, in_order
from texelflow._graphs.errors import ModelError
from texelflow._graphs.nodes import Node, Port
from texelflow._graphs.table import OpTable, Role

#: How deeply loops may nest within a graph, and how deeply functions may call each other.
MAX_NESTING = 16

#: The names of the loops around a node, outermost first.
Frame = tuple[str, ...]

_Item = TypeVar("_Item", bound=Hashable)


def acyclic_order(
    roots: Iterable[_Item], needs: Callable[[_Item], Iterable[_Item]], what: str = "the graph"
) -> list[_Item]:
    try:
        return in_order(roots, needs)
    except CycleError as error:
        raise ModelError(f"{what} has {error}") from None


class Topology:
    """A model's graph, or the body of a function."""

    def __init__(self, nodes: Sequence[Node], table: OpTable) -> None:
        self._table = table
        self.nodes = {node.name: node for node in nodes}
        if len(self.nodes) < len(nodes):
            [(name, _)] = Counter(node.name for node in nodes).most_common(1)
            raise ModelError(f"the graph has more than one node named {name!r}")
        for node in nodes:
            for port in node.inputs + node.after:
                if port.node not in self.nodes:
                    raise ModelError(f"{node} has a dangling input: no node is named {port.node!r}")
        self.roles = {node.name: table.role_of(node) for node in nodes}
        #: The frame that each node runs in.
        self.frames: dict[str, Frame] = {}
        for name in acyclic_order(self.nodes, self.earlier):
            self.frames[name] = self._frame_of(self.nodes[name])

    def is_back_edge(self, node: Node, port: Port) -> bool:
        """Whether the node gets this input from the iteration before."""
        return self.roles[node.name] is Role.JOIN and self.roles[port.node] is Role.CARRY

    def earlier(self, name: str) -> list[str]:
        node = self.nodes[name]
        return [port.node for port in node.inputs + node.after if not self.is_back_edge(node, port)]

    def result_frame(self, name: str) -> Frame:
        """The frame in which a node's outputs can be read."""
        return self.frames[name][:-1] if self.roles[name] is Role.OUT_OF_LOOP else self.frames[name]

    def sinks(self) -> list[str]:
        """The nodes that no other node uses."""
        used = {port.node for node in self.nodes.values() for port in node.inputs + node.after}
        return [name for name in self.nodes if name not in used]

    def _frame_of(self, node: Node) -> Frame:
        frames = [self.result_frame(name) for name in self.earlier(node.name)]
        frame, role = max(frames, key=len, default=()), self.roles[node.name]
        if any(other != frame[: len(other)] for other in frames):
            raise ModelError(f"{node} takes inputs from inside two different loops")
        if role in (Role.OUT_OF_LOOP, Role.CARRY) and not frame:
            ways_in = " or ".join(n for n, op in self._table.items() if op.role is Role.INTO_LOOP)
            raise ModelError(f"{node} is not inside a loop: no {ways_in} node leads to it")
        if role is Role.INTO_LOOP:
            frame += (self._table[node.op].loop_name(node),)
        if len(frame) > MAX_NESTING:
            raise ModelError(f"{node} lies within more than {MAX_NESTING} nested loops")
        return frame


@dataclass(frozen=True)
class Function:
    """A graph that nodes call. It sees nothing of its caller but the arguments."""

    body: Topology
    arguments: tuple[Port, ...]
    results: tuple[Port, ...]
    #: Nodes that run for their effects.
    effects: tuple[Port, ...] = ()

    def __post_init__(self) -> None:
        for name, _ in self.results + self.effects:
            if name not in self.body.nodes:
                raise ModelError(f"a function has a dangling result: no node is named {name!r}")
