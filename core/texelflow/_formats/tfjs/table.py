"""The table of TensorFlow's graph ops, and what their functions share."""

from texelflow._graphs.table import OpTable
from texelflow._runtime.tensor import Tensor

#: TensorFlow.js lists these too, but runs them only through a separate WebAssembly package.
DECISION_FOREST_OPS = (
    "SimpleMLCreateModelResource",
    "SimpleMLInferenceOpWithHandle",
    "SimpleMLLoadModelFromPathWithHandle",
)
_FOREST_ADVICE = "the SimpleML ops are decision forests, which the package ydf runs"

GRAPH_OPS = OpTable(advice=dict.fromkeys(DECISION_FOREST_OPS, _FOREST_ADVICE))
graph_op, plain_ops = GRAPH_OPS.op, GRAPH_OPS.plain


def integers(x: Tensor) -> list[int]:
    """The values of a shape, or of axes or indices, flat."""
    return [int(value) for value in x.numpy().flat]


def integer(x: Tensor) -> int:
    return int(x.item())


def pairs(x: Tensor) -> list[list[int]]:
    """The values of paddings or crops."""
    values = integers(x)
    return [values[i : i + 2] for i in range(0, len(values), 2)]
