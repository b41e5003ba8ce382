import math

from texelflow._base.dtypes import DTYPES
from texelflow._formats.tfjs.table import graph_op, integer, integers, plain_ops
from texelflow._graphs.nodes import Node
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import run_kernel
from texelflow._runtime.tensor import Tensor

_REDUCTIONS = {"Sum": ops.sum, "Mean": ops.mean, "Prod": ops.prod, "All": ops.all, "Any": ops.any}

plain_ops(LowerBound=ops.lower_bound, UpperBound=ops.upper_bound)


def _axes(x: Tensor, axes: Tensor) -> list[int]:
    """TensorFlow lets an axis be named twice."""
    return sorted({axis + x.ndim if -x.ndim <= axis < 0 else axis for axis in integers(axes)})


@graph_op(*_REDUCTIONS)
def reduce(node: Node, x: Tensor, axes: Known) -> Tensor:
    return _REDUCTIONS[node.op](x, _axes(x, axes), keepdims=node.attrs.get("keep_dims", False))


@graph_op("Max", "Min")
def extreme(node: Node, x: Tensor, axes: Known) -> Tensor:
    along, keep = _axes(x, axes), node.attrs.get("keep_dims", False)
    if x.size:
        return (ops.max if node.op == "Max" else ops.min)(x, along, keepdims=keep)
    # Of no values, as when a detector finds no boxes, it is the far end of the dtype's range.
    info = DTYPES[x.spec.dtype]
    low, high = (info.min, info.max) if info.kind == "integer" else (-math.inf, math.inf)
    shape = ops.sum(x, along, keepdims=keep).shape
    return ops.full(shape, low if node.op == "Max" else high, x.dtype)


@graph_op("EuclideanNorm")
def euclidean_norm(node: Node, x: Tensor, axes: Known) -> Tensor:
    squares = ops.square(ops.abs(x) if x.spec.kind == "complex" else x)
    return ops.sqrt(ops.sum(squares, _axes(x, axes), keepdims=node.attrs.get("keep_dims", False)))


@graph_op("ArgMax", "ArgMin")
def arg_extreme(node: Node, x: Tensor, axis: Known) -> Tensor:
    return (ops.argmax if node.op == "ArgMax" else ops.argmin)(x, integer(axis))


@graph_op("Cumsum", "Cumprod")
def scan(node: Node, x: Tensor, axis: Known) -> Tensor:
    flags = {name: node.attrs.get(name, False) for name in ("exclusive", "reverse")}
    return (ops.cumsum if node.op == "Cumsum" else ops.cumprod)(x, integer(axis), **flags)


@graph_op("Bincount", "DenseBincount")
def bincount(node: Node, x: Tensor, size: Known, weights: Tensor) -> Tensor:
    if node.op == "Bincount":
        x, weights = ops.reshape(x, [x.size]), ops.reshape(weights, [weights.size])
    attrs = {"size": integer(size), "binary_output": node.attrs.get("binary_output", False)}
    counts: Tensor = run_kernel("DenseBincount", {"x": x, "weights": weights}, attrs)
    return counts


@graph_op("TopKV2")
def top_k(node: Node, x: Tensor, k: Known) -> tuple[Tensor, ...]:
    return tuple(ops.topk(x, integer(k)))
