"""Reads a graph's nodes, and the names by which they refer to each other's outputs."""

from collections.abc import Mapping
from typing import Any

from texelflow._formats.files import reading
from texelflow._formats.tfjs.attributes import parse_attributes
from texelflow._graphs.nodes import CONTROL, Node, Port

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
    "StringSplitV2": ("values", "shape"),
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
