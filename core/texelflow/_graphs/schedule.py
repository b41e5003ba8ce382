"""Orders the nodes that some outputs need into steps, and notes where each value is last used."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from texelflow._base.order import last_uses
from texelflow._graphs.errors import ModelError
from texelflow._graphs.nodes import CONTROL, Node, Port
from texelflow._graphs.table import Role
from texelflow._graphs.topology import Frame, Topology, acyclic_order

#: The output number under which a carried value reaches the following iteration.
CARRIED = -2


@dataclass(frozen=True, eq=False)
class NodeStep:
    node: Node
    #: The node's inputs, then its control inputs.
    reads: tuple[Port, ...]
    #: Those of its outputs that are used.
    writes: tuple[Port, ...]

    def __str__(self) -> str:
        return str(self.node)


@dataclass(frozen=True, eq=False)
class LoopStep:
    """All the nodes of a frame, from those that lead into it to those that lead out."""

    name: str
    #: One iteration. Its results are the ports in `writes`, `carried` and `conditions`.
    body: "Block"
    reads: tuple[Port, ...]
    writes: tuple[Port, ...]
    carried: tuple[Port, ...]
    conditions: tuple[Port, ...]

    def __str__(self) -> str:
        return f"loop {self.name!r}"


Step = NodeStep | LoopStep


class Block:
    """Steps that run in order, and leave only `results` behind."""

    def __init__(self, steps: Sequence[Step], results: Sequence[Port]) -> None:
        self.steps, self.results = tuple(steps), tuple(results)
        written = {port for step in steps for port in step.writes}
        read = [*(port for step in steps for port in step.reads), *results]
        #: What the block needs from outside.
        self.reads = tuple(dict.fromkeys(port for port in read if port not in written))
        #: For each step, the ports that nothing needs once it has run.
        self.finished = last_uses((step.reads + step.writes for step in steps), set(results))


def nodes_of(steps: Iterable[Step]) -> Iterator[Node]:
    for step in steps:
        yield from nodes_of(step.body.steps) if isinstance(step, LoopStep) else (step.node,)


class _Scheduler:
    def __init__(self, graph: Topology, fed: Collection[Port], wanted: Sequence[Port]) -> None:
        self._graph = graph
        self._fed = set(fed)
        self._satisfied = {Port(port.node, CONTROL) for port in fed}
        #: For each node that must run, its outputs that are used.
        self.used: dict[str, dict[Port, None]] = defaultdict(dict)
        pending = list(reversed(wanted))
        while pending:
            port = pending.pop()
            if port not in self._fed:
                if port.node not in self.used:
                    pending += reversed(self._ports_of(graph.nodes[port.node]))
                self.used[port.node][port] = None

    def block(self, results: Sequence[Port]) -> Block:
        return Block(self._steps(list(self.used), ()), results)

    def _ports_of(self, node: Node) -> list[Port]:
        return [*node.inputs, *(port for port in node.after if port not in self._satisfied)]

    def _steps(self, names: Sequence[str], frame: Frame) -> list[Step]:
        """The named nodes lie in `frame`, or in loops within it."""
        loops: dict[Frame, list[str]] = defaultdict(list)
        steps: dict[str | Frame, Step] = {}
        for name in names:
            if (inner := self._graph.frames[name][: len(frame) + 1]) != frame:
                loops[inner].append(name)
            else:
                steps[name] = self._node_step(self._graph.nodes[name])
        steps |= {inner: self._loop_step(members, inner) for inner, members in loops.items()}
        writers = {port: key for key, step in steps.items() for port in step.writes}
        order = acyclic_order(
            steps, lambda key: [writers[p] for p in steps[key].reads if p in writers]
        )
        return [steps[key] for key in order]

    def _node_step(self, node: Node) -> NodeStep:
        reads = []
        for port in self._ports_of(node):
            back = self._graph.is_back_edge(node, port)
            if back and self._graph.frames[port.node] != self._graph.frames[node.name]:
                raise ModelError(f"{node} takes {port.node!r} from another loop")
            reads.append(Port(port.node, CARRIED) if back else port)
        return NodeStep(node, tuple(reads), tuple(self.used[node.name]))

    def _loop_step(self, names: Sequence[str], frame: Frame) -> LoopStep:
        own = [name for name in names if self._graph.frames[name] == frame]
        roles = self._graph.roles
        exits, carried, conditions = (
            tuple(port for name in own if roles[name] is role for port in self.used[name])
            for role in (Role.OUT_OF_LOOP, Role.CARRY, Role.LOOP_TEST)
        )
        carried, conditions = (
            tuple(port for port in ports if port.output == 0) for ports in (carried, conditions)
        )
        body = Block(self._steps(names, frame), exits + carried + conditions)
        reads = tuple(port for port in body.reads if port.output != CARRIED)
        return LoopStep(frame[-1], body, reads, exits, carried, conditions)


def needed_nodes(graph: Topology, fed: Collection[Port], wanted: Sequence[Port]) -> Collection[str]:
    return _Scheduler(graph, fed, wanted).used.keys()


def schedule(graph: Topology, fed: Collection[Port], wanted: Sequence[Port]) -> Block:
    """The steps that compute `wanted` from `fed`, and no others."""
    for port in (*fed, *wanted):
        if graph.result_frame(port.node):
            raise ModelError(f"{graph.nodes[port.node]} is inside a loop, so it has no one value")
    return _Scheduler(graph, fed, wanted).block(wanted)
