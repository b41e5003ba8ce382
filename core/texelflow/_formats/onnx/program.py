"""From a `Source` to the runner's nodes. A subgraph takes what it captures as further arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from texelflow._base.kernel import import_families
from texelflow._formats.onnx.graph import Body, Names, Op, Source
from texelflow._formats.onnx.table import ONNX_OPS
from texelflow._graphs.nodes import Attributes, FunctionName, Node, Port
from texelflow._graphs.program import Program
from texelflow._graphs.topology import Function, Topology

import_families("texelflow._formats.onnx.ops")

#: They read nothing of their input but its shape.
_MEASURING = {"Shape", "Size"}
#: A weight with fewer elements stays on the host too.
_WORTH_MOVING = 2**14


def node_of(op: Op, name: str, ports: Mapping[str, Port], **further: Any) -> Node:
    """`further` has attributes that replace the op's own, or are given if its function asks."""
    wanted = getattr(ONNX_OPS.get(op.kind), "attributes", {})
    further = {"opset": op.attrs.get("opset", op.opset), "outputs": len(op.outputs), **further}
    attrs = op.attrs | {key: x for key, x in further.items() if key in wanted or key in op.attrs}
    inputs = list(op.inputs)
    while inputs and not inputs[-1]:
        inputs.pop()
    absent = tuple(i for i, x in enumerate(inputs) if not x)
    given = tuple(ports[x] for x in inputs if x in ports)
    return Node(name, op.kind, given, (), Attributes(attrs), absent)


class Builder:
    def __init__(self, source: Source) -> None:
        self._weights = source.weights
        self._library: dict[str, Function] = {}
        self._names = Names()
        self._overridable = [x.name for x in source.overridable]
        #: Each graph has its own nodes for these, so none is captured.
        self._fixed = source.weights.keys() - self._overridable
        self._static = set(self._fixed)
        #: The weights that shape arithmetic reads.
        self._on_host: set[str] = set()
        for op in source.all_ops():
            if self._is_static(op) or op.kind in _MEASURING:
                self._static.update(op.outputs)
                self._on_host.update(() if op.kind in _MEASURING else op.inputs)
        # A product reads these itself, and leaves their Transpose with nothing to do.
        self._on_host -= {op.inputs[1] for op in source.all_ops() if op.kind == "MatMul.transposed"}
        graph, ports = self._graph(
            source.main, [x.name for x in source.main.inputs], self._overridable
        )
        #: Of each value of the main graph, by its name.
        self.ports = ports
        self.program = Program(ONNX_OPS, graph, self._library, source.weights)

    def _is_static(self, op: Op) -> bool:
        pure = op.kind in ONNX_OPS and ONNX_OPS[op.kind].kind in ("math", "host")
        return (pure or op.kind == "Identity") and all(x in self._static for x in op.inputs if x)

    def _graph(
        self, body: Body, arguments: Sequence[str], defaults: Sequence[str] = ()
    ) -> tuple[Topology, dict[str, Port]]:
        ports = {name: Port(self._names.new(name)) for name in arguments}
        nodes = [Node(port.node, "Input") for port in ports.values()]
        names = [self._names.new(op.name) for op in body.ops]
        read = [*(x for op in body.ops for x in op.inputs), *(y.name for y in body.outputs)]
        for name in dict.fromkeys([*read, *defaults]):
            if name in self._weights and name not in ports:
                ports[name] = Port(self._names.new(name))
                moves = self._weights[name].size >= _WORTH_MOVING and name not in self._on_host
                attrs = Attributes(weight=name, moves=moves)
                nodes.append(Node(ports[name].node, "Constant", attrs=attrs))
        for op, name in zip(body.ops, names, strict=True):
            nodes.append(self._node(op, name, ports))
            ports.update((y, Port(name, i)) for i, y in enumerate(op.outputs) if y)
        return Topology(nodes, ONNX_OPS), ports

    def _node(self, op: Op, name: str, ports: Mapping[str, Port]) -> Node:
        captured = [x for x in op.captured() if x not in self._fixed]
        further: dict[str, Any] = {"captured": len(captured)}
        for key, body in op.attrs.items():
            if isinstance(body, Body):
                further[key] = self._function(f"{name}/{key}", body, captured)
                further["declared"] = tuple(y.info for y in body.outputs)
        own = [*op.inputs, "", ""][: max(len(op.inputs), 2 * (op.kind == "Loop"))]
        whole = replace(op, inputs=[*own, *captured])
        return replace(node_of(whole, name, ports, **further), static=self._is_static(op))

    def _function(self, name: str, body: Body, captured: Sequence[str]) -> FunctionName:
        arguments = [*(x.name for x in body.inputs), *captured]
        graph, ports = self._graph(body, arguments)
        results = tuple(ports[y.name] for y in body.outputs)
        self._library[name] = Function(graph, tuple(ports[x] for x in arguments), results)
        return FunctionName(name)
