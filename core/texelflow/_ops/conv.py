"""Convolutions."""

from typing import Literal

from texelflow._ops._arguments import Ints, Pad, attribute, beside, promoted, window_attributes
from texelflow._ops._fused import apply_fused
from texelflow._ops.shape import expand_dims, squeeze
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import conv as kernels
from texelflow.kernels.fused import Activation
from texelflow.kernels.window import Rounding

__all__ = ["bias_add", "conv1d", "conv2d", "conv3d", "depthwise_conv2d", "separable_conv2d"]


def conv2d(
    x: TensorLike,
    filter: TensorLike,
    strides: Ints = 1,
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
    bias: TensorLike | None = None,
    activation: Activation = "linear",
    alpha: TensorLike | None = None,
) -> Tensor:
    """Convolve a batch of images with a (height, width, in, out) filter.

    `pad` is "valid", "same", one number for every edge, or a (before, after) pair per spatial axis.
    A bias and an activation run in the same kernel; `alpha` is the slope of "leakyrelu" or the
    tensor of slopes of "prelu".
    """
    geometry = window_attributes(strides, pad, dim_rounding_mode, data_format, dilations)
    kernel = kernels.Conv2D(*geometry)
    return apply_fused(kernel, kernels.FusedConv2D, [x, filter], bias, activation, alpha)


def depthwise_conv2d(
    x: TensorLike,
    filter: TensorLike,
    strides: Ints = 1,
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
    bias: TensorLike | None = None,
    activation: Activation = "linear",
    alpha: TensorLike | None = None,
) -> Tensor:
    """Convolve each channel alone with a (height, width, in, multiplier) filter. See `conv2d`."""
    geometry = window_attributes(strides, pad, dim_rounding_mode, data_format, dilations)
    kernel = kernels.DepthwiseConv2dNative(*geometry)
    return apply_fused(kernel, kernels.FusedDepthwiseConv2D, [x, filter], bias, activation, alpha)


def conv3d(
    x: TensorLike,
    filter: TensorLike,
    strides: Ints = 1,
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    data_format: Literal["NDHWC", "NCDHW"] = "NDHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """Convolve a batch of volumes with a (depth, height, width, in, out) filter. See `conv2d`."""
    geometry = window_attributes(strides, pad, dim_rounding_mode, data_format, dilations)
    return apply(kernels.Conv3D(*geometry), x, filter)


def conv1d(
    x: TensorLike,
    filter: TensorLike,
    strides: int = 1,
    pad: Pad = "valid",
    *,
    dilations: int = 1,
    data_format: Literal["NWC", "NCW"] = "NWC",
    dim_rounding_mode: Rounding = None,
    bias: TensorLike | None = None,
    activation: Activation = "linear",
    alpha: TensorLike | None = None,
) -> Tensor:
    """Convolve a batch of sequences with a (width, in, out) filter. See `conv2d`."""
    x = as_tensor(x)
    filter = beside(x, filter)
    if x.ndim != 3 or filter.ndim != 3 or data_format not in ("NWC", "NCW"):
        raise ValueError(
            "conv1d takes a rank-3 batch (NWC or NCW) and a rank-3 filter, "
            f"got {x.spec} ({data_format}) and {filter.spec}"
        )
    # A sequence is an image of height 1, whose axis goes before that of the width.
    height, pairs = data_format.index("W"), attribute(pad)
    if not isinstance(pairs, str):
        pairs = list(pairs) if isinstance(pairs, list | tuple) else [(pairs, pairs)]
        pairs.insert(height if len(pairs) == 3 else 0, (0, 0))

    def with_height(operand: TensorLike | None) -> TensorLike | None:
        if operand is None or (given := beside(x, operand)).ndim < 2:
            return operand
        return expand_dims(given, height - 4)

    y = conv2d(
        expand_dims(x, height),
        expand_dims(filter, 0),
        (1, strides),
        pairs,
        dilations=(1, dilations),
        data_format="NHWC" if data_format == "NWC" else "NCHW",
        dim_rounding_mode=dim_rounding_mode,
        bias=with_height(bias),
        activation=activation,
        alpha=with_height(alpha),
    )
    return squeeze(y, height)


def separable_conv2d(
    x: TensorLike,
    depthwise_filter: TensorLike,
    pointwise_filter: TensorLike,
    strides: Ints = 1,
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
    bias: TensorLike | None = None,
    activation: Activation = "linear",
    alpha: TensorLike | None = None,
) -> Tensor:
    """`depthwise_conv2d`, then `conv2d` with a (1, 1, in * multiplier, out) filter."""
    x = as_tensor(x)
    pointwise = beside(x, pointwise_filter)
    if pointwise.shape[:-2] != (1, 1):
        raise ValueError(
            f"separable_conv2d: the pointwise filter must be (1, 1, in, out), got {pointwise.spec}"
        )
    geometry = window_attributes(strides, pad, dim_rounding_mode, data_format, dilations)
    spread = apply(kernels.DepthwiseConv2dNative(*geometry), x, depthwise_filter)
    return conv2d(
        spread, pointwise, data_format=data_format, bias=bias, activation=activation, alpha=alpha
    )


def bias_add(
    x: TensorLike,
    bias: TensorLike,
    data_format: Literal["NWC", "NCW", "NHWC", "NCHW", "NDHWC", "NCDHW"] = "NHWC",
) -> Tensor:
    """Add one value to each channel. The channels are the last axis, or the second for "NC..."."""
    x, bias = promoted(x, bias)
    if data_format not in ("NWC", "NCW", "NHWC", "NCHW", "NDHWC", "NCDHW"):
        raise ValueError(f"bias_add: data_format must be like NHWC or NCHW, got {data_format!r}")
    axis = 1 if data_format.startswith("NC") else x.ndim - 1
    if bias.ndim != 1 or bias.shape != x.shape[axis : axis + 1]:
        raise ValueError(f"bias_add: {bias.spec} is not one value for each channel of {x.spec}")
    return x + bias.reshape(bias.size, *(1,) * (x.ndim - axis - 1))
