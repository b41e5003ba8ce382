"""A graph's nodes, with their attributes as Python values."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from texelflow._spec import DType

DTYPES: dict[str, DType] = {"DT_FLOAT": "float32", "DT_INT32": "int32", "DT_BOOL": "bool"}


class Port(NamedTuple):
    """One output of a node."""

    node: str
    output: int

    @staticmethod
    def parse(text: str) -> "Port":
        name, _, output = text.partition(":")
        return Port(name, int(output or 0))


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    op: str
    inputs: tuple[Port, ...]
    #: Nodes that must run first, though their values are not used.
    after: tuple[str, ...]
    attrs: Mapping[str, Any]


def parse_shape(record: Mapping[str, Any]) -> tuple[int | None, ...] | None:
    if record.get("unknownRank"):
        return None
    lengths = [int(axis.get("size", 0)) for axis in record.get("dim", ())]
    return tuple(None if length < 0 else length for length in lengths)


def _value(kind: str, value: Any) -> Any:
    if kind == "list":
        return [_value(item_kind, item) for item_kind, items in value.items() for item in items]
    if kind == "s":
        return base64.b64decode(value).decode()
    if kind == "shape":
        return parse_shape(value)
    if kind == "type":
        return DTYPES.get(value)
    return {"i": int, "f": float}.get(kind, lambda same: same)(value)


def parse_node(record: Mapping[str, Any]) -> Node:
    inputs = record.get("input", ())
    return Node(
        record["name"],
        record["op"],
        tuple(Port.parse(text) for text in inputs if not text.startswith("^")),
        tuple(text[1:] for text in inputs if text.startswith("^")),
        {
            name: _value(*item)
            for name, attr in record.get("attr", {}).items()
            for item in attr.items()
        },
    )
