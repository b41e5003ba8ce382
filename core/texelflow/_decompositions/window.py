import math
from typing import TypeVar

import numpy as np

from texelflow._dispatch import DECOMPOSITIONS, SIMPLIFICATIONS, apply
from texelflow._ops import every as ops
from texelflow._tensor import Tensor
from texelflow.kernels.conv import Convolution
from texelflow.kernels.pool import AvgPooling, MaxPooling, Pooling
from texelflow.kernels.window import Sliding, Window

_Sliding = TypeVar("_Sliding", bound=Sliding)


def channels_last(k: _Sliding) -> _Sliding:
    """The same kernel for images whose channel axis has moved to the end."""
    every_axis = isinstance(k.pad, tuple) and len(k.pad) > k.spatial_rank
    return k.replace(data_format=None, pad=k.pad[2:] if every_axis else k.pad)  # type: ignore[index]


@SIMPLIFICATIONS.register(Convolution, Pooling, when=lambda k, *specs: k.channels_first)
def channels_first(k: Sliding, x: Tensor, *others: Tensor) -> Tensor:
    return ops.moveaxis(apply(channels_last(k), ops.moveaxis(x, 1, -1), *others), -1, 1)


def patches(x: Tensor, window: Window, fill: float = 0) -> Tensor:
    """The windows of a batch padded with `fill`, as (batch, *output, taps, channels)."""
    widths = zip(window.before, window.after, strict=True)
    x, rank = ops.pad(x, [(0, 0), *widths, (0, 0)], constant_values=fill), len(window.size)
    for axis in reversed(range(rank)):
        starts = np.arange(window.output[axis]) * window.strides[axis]
        taps = np.arange(window.size[axis]) * window.dilations[axis]
        x = ops.gather(x, starts[:, None] + taps, axis + 1)
    order = [0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), 2 * rank + 1]
    return ops.transpose(x, order).reshape(
        len(x), *window.output, math.prod(window.size), x.shape[-1]
    )


@DECOMPOSITIONS.register(Convolution)
def conv(k: Convolution, x: Tensor, filter: Tensor) -> Tensor:
    windows = patches(x, k.window(x.shape, filter.shape))
    *positions, taps, channels = windows.shape
    if k.depthwise:
        products = ops.expand_dims(windows, -1) * filter.reshape(taps, *filter.shape[-2:])
        return ops.sum(products, -3).reshape(*positions, channels * filter.shape[-1])
    matrix = filter.reshape(taps * channels, filter.shape[-1])
    return windows.reshape(*positions, taps * channels) @ matrix


@DECOMPOSITIONS.register(MaxPooling)
def max_pool(k: MaxPooling, x: Tensor) -> Tensor:
    lowest = -(2**31) if x.spec.dtype == "int32" else -math.inf
    return ops.max(patches(x, k.window(x.shape), lowest), -2)


@DECOMPOSITIONS.register(AvgPooling)
def avg_pool(k: AvgPooling, x: Tensor) -> Tensor:
    window = k.window(x.shape)
    real_cells = ops.sum(patches(ops.ones((1, *window.input, 1)), window), -2)
    return ops.sum(patches(x, window), -2) / ops.maximum(real_cells, 1)
