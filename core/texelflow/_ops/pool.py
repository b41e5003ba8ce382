"""Pools."""

from typing import Literal, TypeVar

from texelflow._ops._arguments import Ints, Pad, attribute, window_attributes
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels import pool as kernels
from texelflow.kernels.window import DataFormat, Rounding, Sliding

__all__ = ["avg_pool", "avg_pool3d", "max_pool", "max_pool3d", "pool"]


_Pool = TypeVar("_Pool", bound=Sliding)


def pool_kernel(
    kind: type[_Pool],
    size: Ints,
    strides: Ints | None,
    pad: Pad,
    data_format: DataFormat,
    rounding: Rounding,
) -> _Pool:
    geometry = window_attributes(size if strides is None else strides, pad, rounding, data_format)
    return kind(*geometry, filter_size=attribute(size))  # type: ignore[call-arg]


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
    kernel = pool_kernel(kernels.MaxPool, filter_size, strides, pad, data_format, dim_rounding_mode)
    return apply(kernel, x)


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
    kernel = pool_kernel(kernels.AvgPool, filter_size, strides, pad, data_format, dim_rounding_mode)
    return apply(kernel, x)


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
    kernel = pool_kernel(
        kernels.MaxPool3D, filter_size, strides, pad, data_format, dim_rounding_mode
    )
    return apply(kernel, x)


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
    kernel = pool_kernel(
        kernels.AvgPool3D, filter_size, strides, pad, data_format, dim_rounding_mode
    )
    return apply(kernel, x)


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
    """`max_pool` or `avg_pool` with a window whose cells lie `dilations` apart.

    Unlike theirs, its strides default to 1.
    """
    kernel = kernels.Pool(
        *window_attributes(strides, pad, dim_rounding_mode, data_format),
        window_shape=attribute(window_shape),
        pooling_type=pooling_type,
        dilations=attribute(dilations),
    )
    return apply(kernel, x)
