"""Works out a graph's inputs and outputs, from its signature where it has one."""

import re
import warnings
from collections.abc import Mapping
from typing import Any

from texelflow._formats.files import reading
from texelflow._formats.tfjs.attributes import parse_dtype, parse_shape
from texelflow._formats.tfjs.nodes import parse_port
from texelflow._graphs.errors import ModelError
from texelflow._graphs.model import Interface
from texelflow._graphs.nodes import Port
from texelflow._graphs.schedule import needed_nodes
from texelflow._graphs.tensor_info import TensorInfo
from texelflow._graphs.topology import Topology


def _entries(signature: Any, side: str) -> dict[str, Mapping[str, Any]]:
    return dict((signature or {}).get(side) or {})


def _resource_id(entry: Mapping[str, Any]) -> str | None:
    return None if entry.get("resourceId") is None else str(entry["resourceId"])


def _find_port(graph: Topology, text: str) -> Port | None:
    port = Port(text) if text in graph.nodes else parse_port(text, {})
    return port if port.node in graph.nodes else None


def _describe_port(graph: Topology, name: str, port: Port, entry: Mapping[str, Any]) -> TensorInfo:
    """A placeholder's own shape counts, since a signature's is often one example of it."""
    node = graph.nodes[port.node]
    shape = None if entry.get("tensorShape") is None else parse_shape(entry["tensorShape"])
    dtype = parse_dtype(entry.get("dtype"))
    if node.op.startswith("Placeholder"):
        return TensorInfo(name, node.attrs.get("shape"), node.attrs.get("dtype", dtype))
    return TensorInfo(name, shape, dtype)


class Signature(Interface):
    def __init__(self, document: Mapping[str, Any], graph: Topology, initializer: Topology) -> None:
        super().__init__(graph)
        #: Inputs that the initializer gives, such as tables: its port for each.
        self.resources: dict[Port, Port] = {}
        #: The output that each of the `structuredOutputKeys` stands for, where their names differ.
        self.aliases: dict[str, TensorInfo] = {}
        with reading("the signature"):
            metadata = document.get("userDefinedMetadata")
            signature = isinstance(metadata, dict) and metadata.get("signature")
            signature = signature or document.get("signature")
            made = {
                _resource_id(entry): _find_port(initializer, entry["name"])
                for entry in _entries(document.get("initializerSignature"), "outputs").values()
            }
            self._add_outputs(_entries(signature, "outputs"))
            self._add_inputs(_entries(signature, "inputs"), made)
        if isinstance(metadata, dict) and metadata.get("structuredOutputKeys") is not None:
            self._add_aliases(metadata["structuredOutputKeys"])

    def find(self, name: str, declared: Mapping[TensorInfo, Port]) -> Port | None:
        if name in self.aliases and self.aliases[name] in declared:
            return declared[self.aliases[name]]
        for spelling in (name, f"{name}:0", str(name).removesuffix(":0")):
            for info, port in declared.items():
                if info.name == spelling:
                    return port
        return _find_port(self.graph, str(name))

    def describe(self, name: str, port: Port) -> TensorInfo:
        return _describe_port(self.graph, name, port, {})

    def _add_outputs(self, entries: Mapping[str, Mapping[str, Any]]) -> None:
        entries = entries or {name: {"name": name} for name in self.graph.sinks()}
        for key, entry in entries.items():
            if (port := _find_port(self.graph, entry["name"])) is None:
                raise ModelError(
                    f"the signature's output {key!r} dangles: no node is named {entry['name']!r}"
                )
            self.outputs[_describe_port(self.graph, key, port, entry)] = port
        if not self.outputs:
            raise ModelError("the graph has no outputs")

    def _add_aliases(self, keys: Any) -> None:
        listed = list(self.outputs)
        texts = isinstance(keys, list) and all(isinstance(key, str) for key in keys)
        if not texts or not len(keys) == len(set(keys)) == len(listed):
            warnings.warn(
                f"structuredOutputKeys is ignored, as it does not name {len(listed)} outputs",
                stacklevel=2,
            )
            return
        meant = self._in_order_of(keys)
        if meant != listed:
            warnings.warn(
                "structuredOutputKeys names the outputs as TensorFlow does; TensorFlow.js goes by "
                "their order in the signature, and so mixes them up",
                stacklevel=2,
            )
        names = {info.name for info in listed}
        self.aliases = {k: info for k, info in zip(keys, meant, strict=True) if k not in names}

    def _in_order_of(self, keys: list[str]) -> list[TensorInfo]:
        """A signature is in no order, but a function's results are Identity, Identity_1, ..."""
        by_name = {info.name: info for info in self.outputs}
        if by_name.keys() == set(keys):
            return [by_name[key] for key in keys]
        places = {
            info: int(match[1] or 0)
            for info, port in self.outputs.items()
            if (match := re.fullmatch(r"Identity(?:_(\d{1,9}))?", port.node))
        }
        return (
            sorted(places, key=places.__getitem__) if len(places) == len(keys) else [*self.outputs]
        )

    def _add_inputs(
        self, entries: Mapping[str, Mapping[str, Any]], made: Mapping[str | None, Port | None]
    ) -> None:
        graph = self.graph
        for key, entry in entries.items():
            port, resource = _find_port(graph, entry["name"]), _resource_id(entry)
            if port is None:  # Converters drop the nodes of unused inputs.
                warnings.warn(f"the signature's input {key!r} is not in the graph", stacklevel=2)
            elif resource is None:
                self.inputs[_describe_port(graph, key, port, entry)] = port
                stated = parse_shape(entry.get("tensorShape") or {}) or ()
                if len(stated) == 4 and stated[3] in (1, 3, 4) and all(stated[1:3]):
                    self.image_size = self.image_size or stated[1:3]
            elif source := made.get(resource):
                self.resources[port] = source
            else:
                raise ModelError(f"the initializer does not give the input {key!r}")
        # A signature may leave out some inputs, or all.
        fed = {*self.inputs.values(), *self.resources}
        needed = needed_nodes(graph, fed, [*self.outputs.values()]) if self.inputs else graph.nodes
        for name, node in graph.nodes.items():
            if node.op == "Placeholder" and name in needed and Port(name) not in fed:
                self.inputs[_describe_port(graph, name, Port(name), {})] = Port(name)
