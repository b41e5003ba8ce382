"""Orders the nodes that some outputs need into steps, and notes where each value is last used."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from texelflow._formats.files import ModelError
from texelflow._formats.tfjs.nodes import CONTROL, Node, Port
from texelflow._formats.tfjs.topology import Frame, Topology, in_order

#: The output number under which a NextIteration's value reaches the following iteration.
CARRIED = -2


@dataclass(frozen=True, eq=False)
class NodeStep:
    node: Node
    #: The node's inputs, then its control inputs.
    reads: tuple[Port, ...]
    #: Those of its outputs that are used.
    writes: tuple[Port, ...]


@dataclass(frozen=True, eq=False)
class LoopStep:
    """All the nodes from a frame's Enter nodes to its Exit nodes."""

    name: str
    #: One iteration. Its results are the ports in `writes`, `carried` and `conditions`.
    body: "Block"
    reads: tuple[Port, ...]
    writes: tuple[Port, ...]
    carried: tuple[Port, ...]
    conditions: tuple[Port, ...]


Step = NodeStep | LoopStep


class Block:
    """Steps that run in order, and leave only `results` behind."""

    def __init__(self, steps: Sequence[Step], results: Sequence[Port]) -> None:
        self.steps, self.results = tuple(steps), tuple(results)
        written = {port for step in steps for port in step.writes}
        read = [*(port for step in steps for port in step.reads), *results]
        #: What the block needs from outside.
        self.reads = tuple(dict.fromkeys(port for port in read if port not in written))
        last = {port: i for i, step in enumerate(steps) for port in step.reads + step.writes}
        #: For each step, the ports that nothing needs once it has run.
        self.finished: list[list[Port]] = [[] for _ in steps]
        for port in last.keys() - set(results):
            self.finished[last[port]].append(port)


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
        order = in_order(steps, lambda key: [writers[p] for p in steps[key].reads if p in writers])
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
        own = [self._graph.nodes[name] for name in names if self._graph.frames[name] == frame]
        exits, carried, conditions = (
            tuple(port for node in own if node.op == op for port in self.used[node.name])
            for op in ("Exit", "NextIteration", "LoopCond")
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
