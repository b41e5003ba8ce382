from texelflow._formats.tfjs.table import graph_op, integer, integers, plain_ops
from texelflow._graphs.nodes import Node
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor

plain_ops(ZerosLike=lambda x: ops.zeros_like(x), OnesLike=lambda x: ops.ones_like(x))


@graph_op("LinSpace")
def linspace(start: Known, stop: Known, count: Known) -> Tensor:
    return ops.linspace(start.item(), stop.item(), integer(count))


@graph_op("Fill")
def fill(node: Node, shape: Known, value: Tensor) -> Tensor:
    scalar = ops.cast(ops.reshape(value, ()), node.attrs.get("T", value.dtype))
    return ops.broadcast_to(scalar, integers(shape))


@graph_op("Zeros", "Ones")
def constant(node: Node, shape: Known) -> Tensor:
    op = ops.zeros if node.op == "Zeros" else ops.ones
    return op(integers(shape), node.attrs.get("T", "float32"))


@graph_op("Range")
def arange(node: Node, start: Known, stop: Known, step: Known) -> Tensor:
    return ops.arange(start.item(), stop.item(), step.item(), node.attrs.get("Tidx"))


def _seed(node: Node) -> int | None:
    """Both being 0 means no seed."""
    first, second = (int(node.attrs.get(name, 0)) for name in ("seed", "seed2"))
    return first + (second << 32) if first or second else None


@graph_op("RandomUniform", kind="random")
def random_uniform(node: Node, shape: Known) -> Tensor:
    low, high = node.attrs.get("minval", 0.0), node.attrs.get("maxval", 1.0)
    return ops.random_uniform(integers(shape), low, high, seed=_seed(node))


@graph_op("RandomUniformInt", kind="random")
def random_uniform_int(
    node: Node, shape: Known, low: Known | None = None, high: Known | None = None
) -> Tensor:
    """TensorFlow gives the bounds as inputs, and TensorFlow.js as attributes."""
    minval = node.attrs["minval"] if low is None else integer(low)
    maxval = node.attrs["maxval"] if high is None else integer(high)
    return ops.random_uniform_int(integers(shape), minval, maxval, seed=_seed(node))


@graph_op("RandomStandardNormal", "TruncatedNormal", kind="random")
def random_normal(node: Node, shape: Known) -> Tensor:
    op = ops.truncated_normal if node.op == "TruncatedNormal" else ops.random_normal
    mean, deviation = node.attrs.get("means", 0.0), node.attrs.get("stddev", 1.0)
    return op(integers(shape), mean, deviation, seed=_seed(node))


@graph_op("Multinomial", kind="random")
def multinomial(node: Node, logits: Tensor, count: Known) -> Tensor:
    return ops.multinomial(logits, integer(count), seed=_seed(node))
