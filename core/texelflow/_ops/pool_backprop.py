"""The gradients of pools."""

from typing import Literal

from texelflow._dispatch import apply
from texelflow._ops._arguments import Ints, Pad, attribute, window_attributes
from texelflow._tensor import Tensor, TensorLike
from texelflow.kernels import pool_backprop as kernels
from texelflow.kernels.window import DataFormat, Rounding

__all__ = ["avg_pool3d_grad", "avg_pool_grad", "max_pool3d_grad", "max_pool_grad"]


def _grad(
    kind: type[kernels.BasedOnPool],
    size: Ints,
    strides: Ints | None,
    pad: Pad,
    data_format: DataFormat,
    rounding: Rounding,
) -> kernels.BasedOnPool:
    geometry = window_attributes(size if strides is None else strides, pad, rounding, data_format)
    return kind(*geometry, filter_size=attribute(size))


def max_pool_grad(
    x: TensorLike,
    y: TensorLike,
    dy: TensorLike,
    filter_size: Ints,
    strides: Ints | None = None,
    pad: Pad = "valid",
    *,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The gradient of `max_pool` at x, given `dy` for its result y."""
    kernel = _grad(kernels.MaxPoolGrad, filter_size, strides, pad, data_format, dim_rounding_mode)
    return apply(kernel, dy, x, y)


def avg_pool_grad(
    x: TensorLike,
    dy: TensorLike,
    filter_size: Ints,
    strides: Ints | None = None,
    pad: Pad = "valid",
    *,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The gradient of `avg_pool` at x, given `dy` for its result."""
    kernel = _grad(kernels.AvgPoolGrad, filter_size, strides, pad, data_format, dim_rounding_mode)
    return apply(kernel, dy, x)


def max_pool3d_grad(
    x: TensorLike,
    y: TensorLike,
    dy: TensorLike,
    filter_size: Ints,
    strides: Ints | None = None,
    pad: Pad = "valid",
    *,
    data_format: Literal["NDHWC", "NCDHW"] = "NDHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The gradient of `max_pool3d` at x, given `dy` for its result y."""
    kernel = _grad(kernels.MaxPool3DGrad, filter_size, strides, pad, data_format, dim_rounding_mode)
    return apply(kernel, dy, x, y)


def avg_pool3d_grad(
    x: TensorLike,
    dy: TensorLike,
    filter_size: Ints,
    strides: Ints | None = None,
    pad: Pad = "valid",
    *,
    data_format: Literal["NDHWC", "NCDHW"] = "NDHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The gradient of `avg_pool3d` at x, given `dy` for its result."""
    kernel = _grad(kernels.AvgPool3DGrad, filter_size, strides, pad, data_format, dim_rounding_mode)
    return apply(kernel, dy, x)
