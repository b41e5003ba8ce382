"""Greyscale dilation."""

from typing import Literal

from texelflow._ops._arguments import Ints, Pad, window_attributes
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels import morphology as kernels
from texelflow.kernels.window import Rounding

__all__ = ["dilation2d", "dilation2d_backprop_filter", "dilation2d_backprop_input"]


def dilation2d(
    x: TensorLike,
    filter: TensorLike,
    strides: Ints = 1,
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The largest sum of a pixel and its value in a (height, width, channels) filter, per window.

    Padding takes no part. See `conv2d` for the other arguments.
    """
    geometry = window_attributes(strides, pad, dim_rounding_mode, data_format, dilations)
    return apply(kernels.Dilation2D(*geometry), x, filter)


def dilation2d_backprop_input(
    x: TensorLike,
    filter: TensorLike,
    dy: TensorLike,
    strides: Ints = 1,
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The gradient of `dilation2d` for x, given `dy` for its result."""
    geometry = window_attributes(strides, pad, dim_rounding_mode, data_format, dilations)
    return apply(kernels.Dilation2DBackpropInput(*geometry), x, filter, dy)


def dilation2d_backprop_filter(
    x: TensorLike,
    filter: TensorLike,
    dy: TensorLike,
    strides: Ints = 1,
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The gradient of `dilation2d` for its filter, given `dy` for its result."""
    geometry = window_attributes(strides, pad, dim_rounding_mode, data_format, dilations)
    return apply(kernels.Dilation2DBackpropFilter(*geometry), x, filter, dy)
