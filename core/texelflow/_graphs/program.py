"""All that a model's files say, as graphs and functions. Checks that they can run."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from texelflow._graphs.errors import ModelError
from texelflow._graphs.nodes import FunctionName, Node, Port
from texelflow._graphs.schedule import Block, nodes_of, schedule
from texelflow._graphs.table import OpTable
from texelflow._graphs.topology import MAX_NESTING, Function, Topology, acyclic_order


@dataclass(eq=False)
class Program:
    table: OpTable
    main: Topology
    library: Mapping[str, Function] = field(default_factory=dict)
    weight_names: Collection[str] = ()
    #: Graphs that the format runs by itself, such as one that sets the model up.
    others: Sequence[Topology] = ()
    #: The steps of each function that `prepare` has met.
    bodies: dict[str, Block] = field(default_factory=dict, init=False)

    def has_weight(self, name: str) -> bool:
        return name in self.weight_names

    def result_count(self, function: FunctionName) -> int:
        return len(self.library[function.name].results)

    def all_nodes(self) -> list[Node]:
        graphs = [self.main, *self.others, *(f.body for f in self.library.values())]
        return [node for graph in graphs for node in graph.nodes.values()]

    def prepare(self, graph: Topology, fed: Collection[Port], wanted: Sequence[Port]) -> Block:
        """Schedule, and refuse what could not run. Nodes that are not needed may be anything."""
        block = schedule(graph, fed, wanted)
        nodes = self.with_callees(list(nodes_of(block.steps)))
        if any(node.op not in self.table for node in nodes):
            raise ModelError(self._unsupported_ops())
        for node in nodes:
            self.table[node.op].verify(self, node)
        return block

    def with_callees(self, nodes: Sequence[Node]) -> list[Node]:
        """These nodes, and those of all the functions that they may come to run."""
        found, depths = list(nodes), dict[str, int]()
        for name in acyclic_order(self._called_by(nodes), self._callees, "the function library"):
            depths[name] = 1 + max((depths[callee] for callee in self._callees(name)), default=0)
            if depths[name] > MAX_NESTING:
                raise ModelError(f"the function {name!r} nests more than {MAX_NESTING} calls")
            found += nodes_of(self.bodies[name].steps)
        return found

    def _called_by(self, nodes: Iterable[Node]) -> list[str]:
        calls = [(node, name) for node in nodes if node.op in self.table for name in node.functions]
        for node, name in calls:
            if name not in self.library:
                raise ModelError(f"{node} calls the function {name!r}, which the model lacks")
        return [name for _, name in calls]

    def _callees(self, name: str) -> list[str]:
        if name not in self.bodies:
            function = self.library[name]
            wanted = function.results + function.effects
            self.bodies[name] = schedule(function.body, function.arguments, wanted)
        return self._called_by(nodes_of(self.bodies[name].steps))

    def _unsupported_ops(self) -> str:
        examples = {node.op: node.name for node in reversed(self.all_nodes())}
        unknown = sorted(examples.keys() - self.table.keys())
        listed = ", ".join(f"{op!r} (as in node {examples[op]!r})" for op in unknown)
        advice = dict.fromkeys(self.table.advice[op] for op in unknown if op in self.table.advice)
        return "; ".join([f"the model uses unsupported ops: {listed}", *advice])
