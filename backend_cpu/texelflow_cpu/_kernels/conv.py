import math
from collections.abc import Iterator

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.conv import Conv2D, Conv3D, Convolution, DepthwiseConv2dNative
from texelflow_cpu._kernels.window import windows
from texelflow_cpu._table import cpu

# Patches are copied out this many elements at a time, so that they stay in the cache.
_BLOCK = 1 << 18


def blocks(batch: int, rows: int, row_size: int) -> Iterator[tuple[slice, slice]]:
    """Cut the first two axes into contiguous runs of about _BLOCK elements."""
    step = max(1, _BLOCK // max(row_size, 1))
    images = max(1, step // rows)
    for first in range(0, batch, images):
        for row in range(0, rows, step):
            yield slice(first, first + images), slice(row, row + step)


@cpu.register(Conv2D, Conv3D)
def conv(k: Convolution, x: Array, filter: Array) -> Array:
    window = k.window(x.shape, filter.shape)
    view, depth, channels = windows(x, window), math.prod(filter.shape[:-1]), filter.shape[-1]
    matrix = filter.reshape(depth, channels)
    y = np.empty((len(x), *window.output, channels), np.float32)
    for block in blocks(len(x), window.output[0], math.prod(window.output[1:]) * depth):
        target = y[block].reshape(-1, channels)
        np.matmul(view[block].reshape(len(target), depth), matrix, out=target)
    return y


@cpu.register(DepthwiseConv2dNative)
def depthwise(k: DepthwiseConv2dNative, x: Array, filter: Array) -> Array:
    if filter.shape[3] > 1:
        x = x.repeat(filter.shape[3], axis=3)
    view = windows(x, k.window(x.shape, filter.shape))
    return np.asarray(np.einsum("nyxijc,ijc->nyxc", view, filter.reshape(*filter.shape[:2], -1)))
