"""Finds the body of a node: a function of the model's own, or a standard op's definition."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from texelflow._formats.onnx.elements import onnx
from texelflow._graphs.errors import ModelError
from texelflow._graphs.topology import MAX_NESTING, acyclic_order

#: How much larger a model may become as each call is replaced by its function.
MAX_INLINED_BYTES = 32 * 2**20


def domain_of(proto: Any) -> str:
    return "" if proto.domain == "ai.onnx" else str(proto.domain)


def kind_of(node: Any) -> str:
    return f"{domain}.{node.op_type}" if (domain := domain_of(node)) else str(node.op_type)


def all_nodes(nodes: Iterable[Any]) -> Iterator[Any]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                yield from all_nodes(attribute.g.node)


@functools.lru_cache(maxsize=1024)
def schema_of(kind: str, opset: int) -> Any:
    """None for what the default domain lacks at that version."""
    try:
        return onnx.defs.get_schema(kind, min(opset, onnx.defs.onnx_opset_version()))
    except onnx.defs.SchemaError:
        return None


@functools.lru_cache(maxsize=256)
def standard_function(kind: str, opset: int) -> Any:
    """With the defaults of its attributes."""
    schema = schema_of(kind, opset)
    if schema is None or not schema.has_function:
        return None
    function = schema.function_body
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.name)
    return function


class LocalFunctions:
    def __init__(self, model: Any) -> None:
        self._functions = {(domain_of(f), f.name, f.overload): f for f in model.functions}
        if self._functions:
            self._check(model.graph.node)

    def called_by(self, node: Any) -> Any:
        return self._functions.get(self._key(node))

    def _key(self, node: Any) -> tuple[str, str, str]:
        return domain_of(node), node.op_type, node.overload

    def _calls(self, nodes: Iterable[Any]) -> list[tuple[str, str, str]]:
        return [key for key in map(self._key, all_nodes(nodes)) if key in self._functions]

    def _check(self, main: Any) -> None:
        calls = {key: self._calls(function.node) for key, function in self._functions.items()}
        sizes, depths = dict[Any, int](), dict[Any, int]()
        for key in acyclic_order(self._calls(main), calls.__getitem__, "the function library"):
            sizes[key] = self._functions[key].ByteSize() + sum(sizes[each] for each in calls[key])
            depths[key] = 1 + max((depths[each] for each in calls[key]), default=0)
            if depths[key] > MAX_NESTING:
                raise ModelError(f"the function {key[1]!r} nests more than {MAX_NESTING} calls")
        own = sum(self._functions[key].ByteSize() for key in sizes)
        if sum(sizes[key] for key in self._calls(main)) - own > MAX_INLINED_BYTES:
            raise ModelError(
                f"the calls of the model's functions add more than {MAX_INLINED_BYTES >> 20} MiB"
            )
