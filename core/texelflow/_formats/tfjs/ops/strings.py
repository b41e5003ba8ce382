from typing import Any

import numpy as np

from texelflow._formats.tfjs.table import graph_op
from texelflow._graphs.nodes import Node
from texelflow._runtime.dispatch import run_kernel
from texelflow._runtime.tensor import Tensor, from_host
from texelflow.kernels.strings import _sparse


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


@graph_op("StringSplitV2", kind="host")
def split_at_separator(node: Node, x: Tensor, separator: Tensor) -> tuple[Tensor, ...]:
    """At the whole separator or, where that is empty, at runs of white space."""
    x.spec.require("string", ndim=1)
    separator.spec.require("string", ndim=0)
    mark, limit = separator.numpy().item() or None, node.attrs.get("maxsplit", -1)

    def pieces(text: bytes) -> list[bytes]:
        found = text.split(mark, limit) if limit else [text]
        # TensorFlow keeps what is left after the last split that it may make, even if it is empty.
        return found + [b""] * (mark is None and len(found) == limit)

    indices, tokens, shape = _sparse(list(map(pieces, x.numpy())))
    return from_host(indices, "int32"), from_host(tokens, "string"), from_host(shape, "int32")


@graph_op("StringLower", kind="host")
def lower(node: Node, x: Tensor) -> Tensor:
    x.spec.require("string")
    if (encoding := node.attrs.get("encoding", "")) not in ("", "utf-8"):
        raise ValueError(f"the encoding must be 'utf-8', or empty for ASCII, got {encoding!r}")
    lowered = [
        text.decode(errors="replace").lower().encode() if encoding else text.lower()
        for text in x.numpy().flat
    ]
    return from_host(np.array(lowered, object).reshape(x.shape), "string")


@graph_op("StringToHashBucketFast", kind="host")
def hash_bucket(node: Node, x: Tensor) -> Any:
    return run_kernel(node.op, {"input": x}, _given(node, "num_buckets"))
