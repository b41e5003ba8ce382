"""A graph's nodes, and the ports by which they refer to each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from texelflow._formats.files import reading
from texelflow._formats.tfjs.attributes import Attributes, FunctionName, parse_attributes

#: The output number of a control edge, which says only that its node has run.
CONTROL = -1

#: Functions refer to outputs by name. These are the names of all but an op's first output.
_LATER_OUTPUTS = {
    "FusedBatchNorm": ("batch_mean", "batch_variance"),
    "FusedBatchNormV2": ("batch_mean", "batch_variance"),
    "FusedBatchNormV3": ("batch_mean", "batch_variance"),
    "ListDiff": ("idx",),
    "MaxPoolWithArgmax": ("argmax",),
    "Merge": ("value_index",),
    "NonMaxSuppressionV4": ("valid_outputs",),
    "NonMaxSuppressionV5": ("selected_scores", "valid_outputs"),
    "RaggedRange": ("rt_dense_values",),
    "SparseFillEmptyRows": ("output_values", "empty_row_indicator", "reverse_index_map"),
    "SparseReshape": ("output_shape",),
    "StringNGrams": ("ngrams_splits",),
    "StringSplit": ("values", "shape"),
    "Switch": ("output_true",),
    "TensorArrayConcatV3": ("lengths",),
    "TensorArrayV3": ("flow",),
    "TensorListConcat": ("lengths",),
    "TensorListConcatV2": ("lengths",),
    "TensorListPopBack": ("tensor",),
    "TopKV2": ("indices",),
    "Unique": ("idx",),
    "UniqueV2": ("idx",),
}


class Port(NamedTuple):
    """One output of a node."""

    node: str
    output: int = 0

    def __str__(self) -> str:
        return f"{self.node}:{self.output}" if self.output > 0 else self.node


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    op: str
    inputs: tuple[Port, ...]
    #: The control ports of nodes that must run first.
    after: tuple[Port, ...]
    attrs: Attributes

    @property
    def functions(self) -> list[str]:
        return [value.name for value in self.attrs.values() if isinstance(value, FunctionName)]

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op})"


def parse_port(text: str, records: Mapping[str, Mapping[str, Any]]) -> Port:
    """From `node`, `node:1` or, in a function, `node:output_name:1`."""
    head, colon, number = text.rpartition(":")
    if text in records or not colon or not number.isdecimal():
        return Port(text)
    name, colon, output_name = head.rpartition(":")
    if head in records or not colon or name not in records:
        return Port(head, int(number))
    record = records[name]
    if output_name == "output_dense_values":  # RaggedGather's follows one output for each split.
        return Port(name, sum(not text.startswith("^") for text in record["input"]) - 2)
    later = _LATER_OUTPUTS.get(record["op"], ())
    return Port(name, int(number) + (later.index(output_name) + 1 if output_name in later else 0))


def parse_node(name: str, records: Mapping[str, Mapping[str, Any]]) -> Node:
    record = records[name]
    with reading(f"node {name!r}"):
        op, inputs = record["op"], record.get("input") or []
        if not (isinstance(name, str) and isinstance(op, str) and isinstance(inputs, list)):
            raise TypeError("its name and op must be text, and its input a list")
        ports = [(text.startswith("^"), parse_port(text.lstrip("^"), records)) for text in inputs]
        # Some converters drop the ^ before a NoOp, which has no value to give.
        ports = [
            (control or (port.node in records and records[port.node].get("op") == "NoOp"), port)
            for control, port in ports
        ]
        return Node(
            name,
            op,
            tuple(port for control, port in ports if not control),
            tuple(Port(port.node, CONTROL) for control, port in ports if control),
            parse_attributes(record.get("attr") or {}),
        )
