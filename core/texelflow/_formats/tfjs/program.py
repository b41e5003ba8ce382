"""All that a model's files say: its graphs, functions and weights. Checks that they can run."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from texelflow._base.kernel import import_families
from texelflow._formats.files import ModelError, reading
from texelflow._formats.tfjs.nodes import Node, Port
from texelflow._formats.tfjs.schedule import Block, nodes_of, schedule
from texelflow._formats.tfjs.table import GRAPH_OPS
from texelflow._formats.tfjs.topology import MAX_NESTING, Topology, in_order, parse_library

import_families("texelflow._formats.tfjs.ops")

#: TensorFlow.js lists these too, but runs them only through a separate WebAssembly package.
DECISION_FOREST_OPS = (
    "SimpleMLCreateModelResource",
    "SimpleMLInferenceOpWithHandle",
    "SimpleMLLoadModelFromPathWithHandle",
)


class Program:
    def __init__(self, document: Mapping[str, Any]) -> None:
        main, initializer = document["modelTopology"], document.get("modelInitializer") or {}
        with reading("the graph"):
            self.main = Topology(main["node"])
        with reading("the modelInitializer"):
            self.initializer = Topology(initializer.get("node") or ())
        self.library = parse_library([initializer, main])
        with reading("the weightsManifest"):
            groups = document.get("weightsManifest") or ()
            self._weight_names = {entry["name"] for group in groups for entry in group["weights"]}
        #: The steps of each function that `prepare` has met.
        self.bodies: dict[str, Block] = {}

    def all_nodes(self) -> list[Node]:
        graphs = [self.main, self.initializer, *(f.body for f in self.library.values())]
        return [node for graph in graphs for node in graph.nodes.values()]

    def prepare(self, graph: Topology, fed: Collection[Port], wanted: Sequence[Port]) -> Block:
        """Schedule, and refuse what could not run. Nodes that are not needed may be anything."""
        block = schedule(graph, fed, wanted)
        nodes = list(nodes_of(block.steps))
        depths: dict[str, int] = {}
        for name in in_order(self._called_by(nodes), self._callees, "the function library"):
            depths[name] = 1 + max((depths[callee] for callee in self._callees(name)), default=0)
            if depths[name] > MAX_NESTING:
                raise ModelError(f"the function {name!r} nests more than {MAX_NESTING} calls")
            nodes += nodes_of(self.bodies[name].steps)
        if any(node.op not in GRAPH_OPS for node in nodes):
            raise ModelError(self._unsupported_ops())
        for node in nodes:
            self._check(node)
        return block

    def _called_by(self, nodes: Iterable[Node]) -> list[str]:
        calls = [(node, name) for node in nodes if node.op in GRAPH_OPS for name in node.functions]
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
        unknown = sorted(examples.keys() - GRAPH_OPS.keys())
        listed = ", ".join(f"{op!r} (as in node {examples[op]!r})" for op in unknown)
        if set(unknown) & set(DECISION_FOREST_OPS):
            listed += "; the SimpleML ops are decision forests, which the package ydf runs"
        return f"the model uses unsupported ops: {listed}"

    def _check(self, node: Node) -> None:
        fewest, most = GRAPH_OPS[node.op].input_counts
        if not fewest <= len(node.inputs) <= most:
            bound = f"at least {fewest}" if len(node.inputs) < fewest else f"at most {most}"
            raise ModelError(f"{node} takes {bound} inputs, but has {len(node.inputs)}")
        if node.op in ("While", "StatelessWhile"):
            with reading(str(node)):
                found = [len(self.library[node.attrs[k].name].results) for k in ("cond", "body")]
            if found != [1, len(node.inputs)]:
                raise ModelError(
                    f"the condition and the body of {node} must give 1 and {len(node.inputs)} "
                    f"results, but give {found[0]} and {found[1]}"
                )
        if node.op == "Const" and node.name not in self._weight_names:
            raise ModelError(f"{node} has no weight of its name in the weightsManifest")
