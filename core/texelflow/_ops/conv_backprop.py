"""Transposed convolutions, and the other gradients of convolutions."""

from collections.abc import Sequence
from typing import Literal

from texelflow._ops._arguments import Ints, Pad, ints, window_attributes
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels import conv_backprop as kernels
from texelflow.kernels.window import Rounding

__all__ = [
    "conv2d_backprop_filter",
    "conv2d_transpose",
    "conv3d_backprop_filter",
    "conv3d_transpose",
    "depthwise_conv2d_backprop_filter",
    "depthwise_conv2d_transpose",
]


def conv2d_transpose(
    x: TensorLike,
    filter: TensorLike,
    output_shape: Sequence[int],
    strides: Ints = 1,
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The transpose of `conv2d`, which is its gradient for the images. Strides enlarge x.

    The filter is (height, width, out, in). `conv2d` with the same arguments must take the whole
    `output_shape`, batch and channels included, to the shape of x.
    """
    geometry = window_attributes(strides, pad, dim_rounding_mode, data_format, dilations)
    return apply(kernels.Conv2DBackpropInput(*geometry, input_shape=ints(output_shape)), x, filter)


def conv3d_transpose(
    x: TensorLike,
    filter: TensorLike,
    output_shape: Sequence[int],
    strides: Ints = 1,
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    data_format: Literal["NDHWC", "NCDHW"] = "NDHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """`conv2d_transpose` for volumes, with a (depth, height, width, out, in) filter."""
    geometry = window_attributes(strides, pad, dim_rounding_mode, data_format, dilations)
    return apply(
        kernels.Conv3DBackpropInputV2(*geometry, input_shape=ints(output_shape)), x, filter
    )


def depthwise_conv2d_transpose(
    x: TensorLike,
    filter: TensorLike,
    output_shape: Sequence[int],
    strides: Ints = 1,
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The transpose of `depthwise_conv2d`, whose filter it takes. See `conv2d_transpose`."""
    geometry = window_attributes(strides, pad, dim_rounding_mode, data_format, dilations)
    return apply(
        kernels.DepthwiseConv2dNativeBackpropInput(*geometry, input_shape=ints(output_shape)),
        x,
        filter,
    )


def conv2d_backprop_filter(
    x: TensorLike,
    dy: TensorLike,
    filter_shape: Sequence[int],
    strides: Ints = 1,
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The gradient of `conv2d` for its filter, given `dy` for its result."""
    geometry = window_attributes(strides, pad, dim_rounding_mode, data_format, dilations)
    return apply(kernels.Conv2DBackpropFilter(*geometry, filter_shape=ints(filter_shape)), x, dy)


def conv3d_backprop_filter(
    x: TensorLike,
    dy: TensorLike,
    filter_shape: Sequence[int],
    strides: Ints = 1,
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    data_format: Literal["NDHWC", "NCDHW"] = "NDHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The gradient of `conv3d` for its filter, given `dy` for its result."""
    geometry = window_attributes(strides, pad, dim_rounding_mode, data_format, dilations)
    return apply(kernels.Conv3DBackpropFilterV2(*geometry, filter_shape=ints(filter_shape)), x, dy)


def depthwise_conv2d_backprop_filter(
    x: TensorLike,
    dy: TensorLike,
    filter_shape: Sequence[int],
    strides: Ints = 1,
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` for its filter, given `dy` for its result."""
    geometry = window_attributes(strides, pad, dim_rounding_mode, data_format, dilations)
    return apply(
        kernels.DepthwiseConv2dNativeBackpropFilter(*geometry, filter_shape=ints(filter_shape)),
        x,
        dy,
    )
