"""Convolutions."""

from typing import Literal

from texelflow._dispatch import apply
from texelflow._ops._arguments import Ints, Pad, window_attributes
from texelflow._ops._fused import apply_fused
from texelflow._tensor import Tensor, TensorLike
from texelflow.kernels import conv as kernels
from texelflow.kernels.fused import Activation
from texelflow.kernels.window import Rounding

__all__ = ["conv2d", "conv3d", "depthwise_conv2d"]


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
) -> Tensor:
    """Convolve a batch of volumes with a (depth, height, width, in, out) filter. See `conv2d`."""
    geometry = window_attributes(strides, pad, None, data_format, dilations)
    return apply(kernels.Conv3D(*geometry), x, filter)
