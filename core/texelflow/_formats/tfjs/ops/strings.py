from typing import Any

from texelflow._formats.tfjs.table import graph_op
from texelflow._graphs.nodes import Node
from texelflow._runtime.dispatch import run_kernel
from texelflow._runtime.tensor import Tensor


def _given(node: Node, *names: str) -> dict[str, Any]:
    return {name: node.attrs[name] for name in names if name in node.attrs}


@graph_op("StaticRegexReplace", kind="host")
def regex_replace(node: Node, x: Tensor) -> Any:
    return run_kernel(node.op, {"x": x}, _given(node, "pattern", "rewrite", "replace_global"))


@graph_op("StringNGrams", kind="host")
def ngrams(node: Node, tokens: Tensor, splits: Tensor) -> Any:
    attrs = _given(node, "separator", "left_pad", "right_pad", "pad_width")
    attrs |= _given(node, "preserve_short_sequences")
    attrs["n_gram_widths"] = node.attrs["ngram_widths"]
    return run_kernel(node.op, {"data": tokens, "data_splits": splits}, attrs)


@graph_op("StringSplit", kind="host")
def split(node: Node, x: Tensor, delimiter: Tensor) -> Any:
    return run_kernel(node.op, {"input": x, "delimiter": delimiter}, _given(node, "skip_empty"))


@graph_op("StringToHashBucketFast", kind="host")
def hash_bucket(node: Node, x: Tensor) -> Any:
    return run_kernel(node.op, {"input": x}, _given(node, "num_buckets"))
