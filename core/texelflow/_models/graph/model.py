"""A loaded graph model."""

import graphlib
from collections import Counter
from typing import Any

from texelflow._context import origin
from texelflow._dispatch import as_tuple
from texelflow._jit import jit
from texelflow._kernel import import_families
from texelflow._models.files import ModelError, ModelFiles
from texelflow._models.graph.nodes import Port, parse_node
from texelflow._models.graph.table import GRAPH_OPS
from texelflow._models.signature import TensorInfo, match_inputs
from texelflow._models.weights import read_weights
from texelflow._tensor import Tensor, tensor
from texelflow._tree import map_leaves

import_families("texelflow._models.graph.ops")


class GraphModel:
    """A TensorFlow.js graph model. See `tx.load_model`."""

    def __init__(self, files: ModelFiles) -> None:
        document = files.document
        nodes = {node.name: node for node in map(parse_node, document["modelTopology"]["node"])}
        if unknown := {n.op for n in nodes.values()} - {"Const", "Placeholder", *GRAPH_OPS}:
            raise ModelError(f"the model uses unsupported ops: {', '.join(sorted(unknown))}")
        arrays = read_weights(files, document.get("weightsManifest", ()))
        self._weights = {name: (tensor(array),) for name, array in arrays.items()}
        needs = {name: [*(port.node for port in n.inputs), *n.after] for name, n in nodes.items()}
        order = [nodes[name] for name in graphlib.TopologicalSorter(needs).static_order()]
        self._steps = [node for node in order if node.op in GRAPH_OPS]

        signature = document.get("signature") or document.get("userDefinedMetadata", {}).get(
            "signature", {}
        )
        inputs, outputs = (
            {key: Port.parse(entry["name"]) for key, entry in signature.get(side, {}).items()}
            for side in ("inputs", "outputs")
        )
        read = {name for names in needs.values() for name in names}
        self._inputs = inputs or {n: Port(n, 0) for n in nodes if nodes[n].op == "Placeholder"}
        self._outputs = outputs or {name: Port(name, 0) for name in nodes if name not in read}
        self.inputs = [
            TensorInfo(key, nodes[port.node].attrs.get("shape"), nodes[port.node].attrs["dtype"])
            for key, port in self._inputs.items()
        ]
        self.outputs = [TensorInfo(key, None, None) for key in self._outputs]
        self._replay = jit(self._interpret)

    def __call__(self, inputs: Any) -> Any:
        """Like `predict`, but gives tensors, and works inside `grad` and `jit`."""
        results = self._replay(match_inputs(self.inputs, inputs))
        return results[0] if len(results) == 1 else dict(zip(self._outputs, results, strict=True))

    def predict(self, inputs: Any) -> Any:
        """Run on one input, a list or a dict of them. Gives an array, or a dict of several."""
        return map_leaves(Tensor.numpy, self(inputs))

    def _interpret(self, inputs: list[Tensor]) -> list[Tensor]:
        fed = {port.node: (x,) for port, x in zip(self._inputs.values(), inputs, strict=True)}
        values = self._weights | fed
        ports = [*self._outputs.values(), *(port for node in self._steps for port in node.inputs)]
        uses = Counter(port.node for port in ports)
        for node in self._steps:
            with origin(node.name):
                result = GRAPH_OPS[node.op](node, *(values[name][i] for name, i in node.inputs))
            values[node.name] = as_tuple(result)
            for name, _ in node.inputs:
                uses[name] -= 1
                if not uses[name]:
                    del values[name]
        return [values[name][i] for name, i in self._outputs.values()]
