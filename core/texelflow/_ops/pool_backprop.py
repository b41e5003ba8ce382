"""The gradients of pools, and the pool that tells where its maxima lie."""

from typing import Literal

from texelflow._ops._arguments import Ints, Pad
from texelflow._ops.pool import pool_kernel
from texelflow._runtime.dispatch import apply, apply_many
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels.pool_backprop import (
    AvgPool3DGrad,
    AvgPoolGrad,
    MaxPool3DGrad,
    MaxPoolGrad,
    MaxPoolWithArgmax,
)
from texelflow.kernels.window import Rounding

__all__ = [
    "avg_pool3d_grad",
    "avg_pool_grad",
    "max_pool3d_grad",
    "max_pool_grad",
    "max_pool_with_argmax",
]


def max_pool_with_argmax(
    x: TensorLike,
    filter_size: Ints,
    strides: Ints | None = None,
    pad: Pad = "valid",
    *,
    include_batch_in_index: bool = False,
    dim_rounding_mode: Rounding = None,
) -> tuple[Tensor, Tensor]:
    """`max_pool` of channels-last images, and where the first maximum of each window lies.

    A position is (y * width + x) * channels + c, or counts through the whole flattened batch with
    `include_batch_in_index`.
    """
    kernel = pool_kernel(MaxPoolWithArgmax, filter_size, strides, pad, "NHWC", dim_rounding_mode)
    values, positions = apply_many(kernel.replace(include_batch_in_index=include_batch_in_index), x)
    return values, positions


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
    kernel = pool_kernel(MaxPoolGrad, filter_size, strides, pad, data_format, dim_rounding_mode)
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
    kernel = pool_kernel(AvgPoolGrad, filter_size, strides, pad, data_format, dim_rounding_mode)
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
    kernel = pool_kernel(MaxPool3DGrad, filter_size, strides, pad, data_format, dim_rounding_mode)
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
    kernel = pool_kernel(AvgPool3DGrad, filter_size, strides, pad, data_format, dim_rounding_mode)
    return apply(kernel, dy, x)
