from typing import Any

from texelflow._models.graph.nodes import Node
from texelflow._models.graph.table import graph_op
from texelflow._ops import every as ops
from texelflow._tensor import Tensor


def _spatial(node: Node, name: str) -> list[Any]:
    values = node.attrs.get(name) or [1] * 4
    return list(values[2:] if node.attrs.get("data_format") == "NCHW" else values[1:3])


def _window(node: Node) -> dict[str, Any]:
    edges, padding = node.attrs.get("explicit_paddings"), node.attrs["padding"].lower()
    pad = list(zip(edges[::2], edges[1::2], strict=True)) if edges else padding
    layout = node.attrs.get("data_format", "NHWC")
    return {"strides": _spatial(node, "strides"), "pad": pad, "data_format": layout}


def _epilogue(node: Node, extras: tuple[Tensor, ...]) -> dict[str, Any]:
    steps, given = [step.lower() for step in node.attrs.get("fused_ops", ())], list(extras)
    bias = given.pop(0) if "biasadd" in steps else None
    [activation] = [step for step in steps if step not in ("biasadd", "noop")] or ["linear"]
    slope = node.attrs.get("leakyrelu_alpha") if activation == "leakyrelu" else None
    return {"bias": bias, "activation": activation, "alpha": given[0] if given else slope}


@graph_op("Conv2D", "_FusedConv2D", "DepthwiseConv2dNative", "FusedDepthwiseConv2dNative")
def conv(node: Node, x: Tensor, filter: Tensor, *extras: Tensor) -> Tensor:
    op = ops.depthwise_conv2d if "Depthwise" in node.op else ops.conv2d
    return op(
        x, filter, dilations=_spatial(node, "dilations"), **_window(node), **_epilogue(node, extras)
    )


@graph_op("MatMul", "_FusedMatMul")
def matmul(node: Node, a: Tensor, b: Tensor, *extras: Tensor) -> Tensor:
    flags = {name: node.attrs.get(name, False) for name in ("transpose_a", "transpose_b")}
    return ops.matmul(a, b, **flags, **_epilogue(node, extras))


@graph_op("MaxPool", "AvgPool")
def pool(node: Node, x: Tensor) -> Tensor:
    op = ops.max_pool if node.op == "MaxPool" else ops.avg_pool
    return op(x, _spatial(node, "ksize"), **_window(node))
