"""Nodes whose attributes TensorFlow.js 4.22 drops or misreads, so that its results differ."""

import re
import warnings
from collections.abc import Iterable, Iterator

from texelflow._graphs.nodes import Node

_TEXT = ("pattern", "rewrite", "separator", "left_pad", "right_pad")


def _misread(node: Node) -> Iterator[str]:
    """The names of such attributes."""
    op, attrs = node.op, node.attrs
    if str(attrs.get("data_format")).upper().startswith("NC") and (
        "Conv" not in op or _any_but_ones(attrs.get("strides"), attrs.get("dilations"))
    ):
        yield "data_format"
    if op == "Conv2DBackpropInput" and _any_but_ones(attrs.get("dilations")):
        yield "dilations"
    if isinstance(steps := attrs.get("fused_ops"), list) and steps:
        first, last = str(steps[0]).lower(), str(steps[-1]).lower()
        if first not in ("biasadd", "noop", "") or ("Depthwise" in op and last == "leakyrelu"):
            yield "fused_ops"
    if op == "OneHot" and attrs.get("axis", -1) != -1:
        yield "axis"
    if op == "NonMaxSuppressionV5" and attrs.get("pad_to_max_output_size"):
        yield "pad_to_max_output_size"
    if op == "TopKV2" and not attrs.get("sorted", True):
        yield "sorted"
    if op in ("StaticRegexReplace", "StringNGrams"):
        yield from (key for key in _TEXT if re.search(r"[A-Z]|\\\d", str(attrs.get(key, ""))))


def _any_but_ones(*attributes: object) -> bool:
    return any(n != 1 for values in attributes if isinstance(values, list) for n in values)


def warn_of_differences(nodes: Iterable[Node]) -> None:
    found = {f"{key} of {node.op!r}": node.name for node in nodes for key in _misread(node)}
    if found:
        warnings.warn(
            "results are those of TensorFlow; TensorFlow.js ignores or misreads "
            + "; ".join(f"{what}, as at the node {name!r}" for what, name in found.items()),
            stacklevel=4,
        )
