"""A graph as a whole: checked for dangling inputs and cycles, with each node's loop worked out."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from texelflow._formats.files import ModelError, reading
from texelflow._formats.tfjs.nodes import CONTROL, Node, Port, parse_node, parse_port

#: How deeply loops may nest within a graph, and how deeply functions may call each other.
MAX_NESTING = 16

#: The names of the loops around a node, outermost first.
Frame = tuple[str, ...]

_Item = TypeVar("_Item", bound=Hashable)


def in_order(
    roots: Iterable[_Item], needs: Callable[[_Item], Iterable[_Item]], what: str = "the graph"
) -> list[_Item]:
    """The roots and all they need, each just after its needs, so that values are short-lived."""
    done: dict[_Item, None] = {}
    for root in roots:
        path = {} if root in done else {root: iter(needs(root))}
        stack = list(path)
        while stack:
            for need in path[stack[-1]]:
                if need in path:
                    cycle = stack[stack.index(need) :]
                    listed = ", ".join(map(repr, cycle[:8])) + (", ..." if len(cycle) > 8 else "")
                    raise ModelError(f"{what} has a cycle through {listed}")
                if need not in done:
                    path[need] = iter(needs(need))
                    stack.append(need)
                    break
            else:
                del path[stack[-1]]
                done[stack.pop()] = None
    return list(done)


class Topology:
    """The main graph, the initializer, or the body of a function."""

    def __init__(self, records: Sequence[Mapping[str, Any]]) -> None:
        with reading("the list of nodes"):
            named = {record["name"]: record for record in records}
        if len(named) < len(records):
            [(name, _)] = Counter(record["name"] for record in records).most_common(1)
            raise ModelError(f"the graph has more than one node named {name!r}")
        self.nodes = {name: parse_node(name, named) for name in named}
        for node in self.nodes.values():
            for port in node.inputs + node.after:
                if port.node not in self.nodes:
                    raise ModelError(f"{node} has a dangling input: no node is named {port.node!r}")
        #: The frame that each node runs in.
        self.frames: dict[str, Frame] = {}
        for name in in_order(self.nodes, self.earlier):
            self.frames[name] = self._frame_of(self.nodes[name])

    def is_back_edge(self, node: Node, port: Port) -> bool:
        """Whether the node gets this input from the iteration before."""
        return node.op == "Merge" and self.nodes[port.node].op == "NextIteration"

    def earlier(self, name: str) -> list[str]:
        node = self.nodes[name]
        return [port.node for port in node.inputs + node.after if not self.is_back_edge(node, port)]

    def result_frame(self, name: str) -> Frame:
        """The frame in which a node's outputs can be read."""
        return self.frames[name][:-1] if self.nodes[name].op == "Exit" else self.frames[name]

    def sinks(self) -> list[str]:
        """The nodes that no other node uses."""
        used = {port.node for node in self.nodes.values() for port in node.inputs + node.after}
        return [name for name in self.nodes if name not in used]

    def find(self, text: str) -> Port | None:
        port = Port(text) if text in self.nodes else parse_port(text, {})
        return port if port.node in self.nodes else None

    def _frame_of(self, node: Node) -> Frame:
        frames = [self.result_frame(name) for name in self.earlier(node.name)]
        frame = max(frames, key=len, default=())
        if any(other != frame[: len(other)] for other in frames):
            raise ModelError(f"{node} takes inputs from inside two different loops")
        if node.op in ("Exit", "NextIteration") and not frame:
            raise ModelError(f"{node} is not inside a loop: no Enter node leads to it")
        if node.op == "Enter":
            frame += (str(node.attrs.get("frame_name", "")),)
        if len(frame) > MAX_NESTING:
            raise ModelError(f"{node} lies within more than {MAX_NESTING} nested loops")
        return frame


@dataclass(frozen=True)
class Function:
    body: Topology
    arguments: tuple[Port, ...]
    results: tuple[Port, ...]
    #: Nodes that run for their effects.
    effects: tuple[Port, ...]


def _parse_function(record: Mapping[str, Any]) -> Function:
    signature = record["signature"]
    names = [argument["name"] for argument in signature.get("inputArg") or ()]
    records = [{"name": name, "op": "Placeholder"} for name in names]
    records += record.get("nodeDef") or ()
    body, named = Topology(records), {node["name"]: node for node in records}
    returned = [record["ret"][result["name"]] for result in signature.get("outputArg") or ()]
    results = tuple(parse_port(text, named) for text in returned)
    effects = tuple(Port(name, CONTROL) for name in (record.get("controlRet") or {}).values())
    for port in results + effects:
        if port.node not in body.nodes:
            raise ModelError(f"a function has a dangling result: no node is named {port.node!r}")
    return Function(body, tuple(map(Port, names)), results, effects)


def parse_library(graphs: Iterable[Mapping[str, Any]]) -> dict[str, Function]:
    """The functions of these GraphDefs, by name."""
    library = {}
    for graph in graphs:
        with reading("the function library"):
            for record in (graph.get("library") or {}).get("function") or ():
                name = record["signature"]["name"]
                with reading(f"the function {name!r}"):
                    library[name] = _parse_function(record)
    return library
