"""Pools."""

from typing import Literal

from texelflow._dispatch import apply, apply_many
from texelflow._ops._arguments import Ints, Pad, attribute, window_attributes
from texelflow._tensor import Tensor, TensorLike
from texelflow.kernels import pool as kernels
from texelflow.kernels.pool_backprop import MaxPoolWithArgmax
from texelflow.kernels.window import DataFormat, Rounding

__all__ = ["avg_pool", "avg_pool3d", "max_pool", "max_pool3d", "max_pool_with_argmax", "pool"]


def _pool(
    kernel: type[kernels.Pooling],
    x: TensorLike,
    size: Ints,
    strides: Ints | None,
    pad: Pad,
    data_format: DataFormat,
    rounding: Rounding,
) -> Tensor:
    geometry = window_attributes(size if strides is None else strides, pad, rounding, data_format)
    return apply(kernel(*geometry, filter_size=attribute(size)), x)


def max_pool(
    x: TensorLike,
    filter_size: Ints,
    strides: Ints | None = None,
    pad: Pad = "valid",
    *,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The largest value in each window of a batch of images. Strides default to the window size."""
    return _pool(kernels.MaxPool, x, filter_size, strides, pad, data_format, dim_rounding_mode)


def avg_pool(
    x: TensorLike,
    filter_size: Ints,
    strides: Ints | None = None,
    pad: Pad = "valid",
    *,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """The mean of each window of a batch of images, not counting padding. See `max_pool`."""
    return _pool(kernels.AvgPool, x, filter_size, strides, pad, data_format, dim_rounding_mode)


def max_pool3d(
    x: TensorLike,
    filter_size: Ints,
    strides: Ints | None = None,
    pad: Pad = "valid",
    *,
    data_format: Literal["NDHWC", "NCDHW"] = "NDHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """`max_pool` for a batch of volumes."""
    return _pool(kernels.MaxPool3D, x, filter_size, strides, pad, data_format, dim_rounding_mode)


def avg_pool3d(
    x: TensorLike,
    filter_size: Ints,
    strides: Ints | None = None,
    pad: Pad = "valid",
    *,
    data_format: Literal["NDHWC", "NCDHW"] = "NDHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """`avg_pool` for a batch of volumes."""
    return _pool(kernels.AvgPool3D, x, filter_size, strides, pad, data_format, dim_rounding_mode)


def pool(
    x: TensorLike,
    window_shape: Ints,
    pooling_type: Literal["max", "avg"],
    pad: Pad = "valid",
    *,
    dilations: Ints = 1,
    strides: Ints = 1,
    data_format: Literal["NHWC", "NCHW"] = "NHWC",
    dim_rounding_mode: Rounding = None,
) -> Tensor:
    """`max_pool` or `avg_pool` with a window whose cells lie `dilations` apart."""
    kernel = kernels.Pool(
        *window_attributes(strides, pad, dim_rounding_mode, data_format),
        window_shape=attribute(window_shape),
        pooling_type=pooling_type,
        dilations=attribute(dilations),
    )
    return apply(kernel, x)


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
    steps = filter_size if strides is None else strides
    kernel = MaxPoolWithArgmax(
        *window_attributes(steps, pad, dim_rounding_mode, "NHWC"),
        filter_size=attribute(filter_size),
        include_batch_in_index=include_batch_in_index,
    )
    values, positions = apply_many(kernel, x)
    return values, positions
