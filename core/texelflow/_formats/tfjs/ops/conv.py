from typing import Any

from texelflow._formats.tfjs.table import graph_op, integers
from texelflow._graphs.nodes import Node
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor

_CHANNELS_LAST = {1: "NWC", 2: "NHWC", 3: "NDHWC"}
_CHANNELS_FIRST = {1: "NCW", 2: "NCHW", 3: "NCDHW"}


def _channels_first(node: Node) -> bool:
    layout = node.attrs.get("data_format", "NHWC").upper()
    if layout not in (*_CHANNELS_LAST.values(), *_CHANNELS_FIRST.values()):
        raise ValueError(f"the data_format {layout!r} is not supported")
    return layout in _CHANNELS_FIRST.values()


def _spatial(node: Node, name: str) -> Any:
    """An attribute that has an entry for every axis, without those of the batch and channels."""
    values = list(node.attrs[name] if name == "ksize" else node.attrs.get(name) or ())
    if not values:
        return 1
    others = [values.pop(1 if _channels_first(node) else -1), values.pop(0)]
    if others != [1, 1]:
        raise ValueError(f"{name} must be 1 for the batch and channels, got {node.attrs[name]}")
    return values


def _window(node: Node, rank: int = 2) -> dict[str, Any]:
    pad = node.attrs["padding"].lower()
    if pad == "explicit":
        edges = node.attrs["explicit_paddings"]
        pad = list(zip(edges[::2], edges[1::2], strict=True))
    layout = (_CHANNELS_FIRST if _channels_first(node) else _CHANNELS_LAST)[rank]
    return {"strides": _spatial(node, "strides"), "pad": pad, "data_format": layout}


def epilogue(node: Node, extras: tuple[Tensor, ...]) -> dict[str, Any]:
    """The bias and activation of a fused op."""
    steps = [step.lower() for step in node.attrs.get("fused_ops", ())]
    activations = [step for step in steps if step not in ("biasadd", "noop", "")] or ["linear"]
    if len(activations) > 1 or activations == ["fusedbatchnorm"]:
        raise ValueError(f"the fused_ops {node.attrs['fused_ops']} are not supported")
    needed = ("biasadd" in steps) + ("prelu" in steps)
    if len(extras) != needed:
        raise ValueError(f"the fused_ops {steps} take {needed} more inputs, got {len(extras)}")
    slope = node.attrs.get("leakyrelu_alpha") if "leakyrelu" in steps else None
    return {
        "bias": extras[0] if "biasadd" in steps else None,
        "activation": activations[0],
        "alpha": extras[-1] if "prelu" in steps else slope,
    }


@graph_op("Conv2D", "_FusedConv2D")
@graph_op("DepthwiseConv2d", "DepthwiseConv2dNative", "FusedDepthwiseConv2dNative")
def conv2d(node: Node, x: Tensor, filter: Tensor, *extras: Tensor) -> Tensor:
    op = ops.depthwise_conv2d if "Depthwise" in node.op else ops.conv2d
    dilations = _spatial(node, "dilations")
    return op(x, filter, dilations=dilations, **_window(node), **epilogue(node, extras))


@graph_op("Conv1D")
def conv1d(node: Node, x: Tensor, filter: Tensor) -> Tensor:
    window = _window(node, 1)
    del window["strides"]
    stride, dilation = node.attrs.get("stride", 1), node.attrs.get("dilation", 1)
    return ops.conv1d(x, filter, stride, dilations=dilation, **window)


@graph_op("Conv3D")
def conv3d(node: Node, x: Tensor, filter: Tensor) -> Tensor:
    return ops.conv3d(x, filter, dilations=_spatial(node, "dilations"), **_window(node, 3))


@graph_op("Conv2DBackpropInput")
def conv2d_transpose(node: Node, shape: Known, filter: Tensor, x: Tensor) -> Tensor:
    lengths = integers(shape)
    if len(lengths) == 2:  # The height and width alone.
        lengths.insert(0 if _channels_first(node) else 2, filter.shape[2])
        lengths.insert(0, x.shape[0])
    dilations = _spatial(node, "dilations")
    return ops.conv2d_transpose(x, filter, lengths, dilations=dilations, **_window(node))


@graph_op("Dilation2D")
def dilation2d(node: Node, x: Tensor, filter: Tensor) -> Tensor:
    return ops.dilation2d(x, filter, dilations=_spatial(node, "rates"), **_window(node))


@graph_op("MaxPool", "AvgPool")
def pool2d(node: Node, x: Tensor) -> Tensor:
    op = ops.max_pool if node.op == "MaxPool" else ops.avg_pool
    return op(x, _spatial(node, "ksize"), **_window(node))


@graph_op("MaxPool3D", "AvgPool3D")
def pool3d(node: Node, x: Tensor) -> Tensor:
    op = ops.max_pool3d if node.op == "MaxPool3D" else ops.avg_pool3d
    return op(x, _spatial(node, "ksize"), **_window(node, 3))


@graph_op("MaxPoolWithArgmax")
def max_pool_with_argmax(node: Node, x: Tensor) -> tuple[Tensor, ...]:
    window, with_batch = _window(node), node.attrs.get("include_batch_in_index", False)
    del window["data_format"]
    size = _spatial(node, "ksize")
    return tuple(ops.max_pool_with_argmax(x, size, include_batch_in_index=with_batch, **window))
