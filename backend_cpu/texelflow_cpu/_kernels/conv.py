import math
from collections.abc import Callable

import numpy as np

from texelflow.extend import Array, Shape
from texelflow.kernels.conv import Conv2D, Conv3D, Convolution, DepthwiseConv2dNative
from texelflow_cpu._depthwise import filtering
from texelflow_cpu._kernels.matmul import LONGEST_PRODUCT, product
from texelflow_cpu._kernels.window import patches, windows
from texelflow_cpu._table import Progress, planned
from texelflow_cpu._threads import blocks

# BLAS packs the filter anew for each block, so one that is large wants this many pixels in a block.
_PIXELS = 2048


@planned(Conv2D, Conv3D)
def conv(k: Convolution, image: Shape, size: Shape) -> Callable[..., Array]:
    window, depth, channels = k.window(image, size), math.prod(size[:-1]), size[-1]
    shape, row = (image[0], *window.output, channels), math.prod(window.output[1:])
    pieces = list(blocks(shape[0], shape[1], row * depth, depth * min(channels * 16, _PIXELS)))

    def pointwise(x: Array, filter: Array) -> Array:
        rows = x.reshape(math.prod(shape[:-1]), depth)
        return product(rows, filter.reshape(depth, channels)).reshape(shape)

    def sliding(x: Array, filter: Array, progress: Progress | None = None) -> Array:
        view, matrix = windows(x, window), filter.reshape(depth, channels)
        y, done = np.empty(shape, x.dtype), 0
        for block in pieces:
            target = y[block].reshape(-1, channels)
            product(patches(view[block], len(target), depth), matrix, target)
            if progress:
                progress(y, done := done + target.size)
        return y

    return pointwise if window.is_pointwise else sliding


@planned(DepthwiseConv2dNative)
def depthwise(k: DepthwiseConv2dNative, image: Shape, size: Shape) -> Callable[..., Array]:
    filtered = filtering(image[0], size[2] * size[3], k.window(image, size))

    def convolve(x: Array, filter: Array, progress: Progress | None = None) -> Array:
        x = x.repeat(size[3], axis=3) if size[3] > 1 else x
        weights = filter.reshape(*size[:2], -1)
        if size[0] * size[1] <= LONGEST_PRODUCT:
            return filtered(x, weights, progress)
        return filtered(x.astype(np.float64), weights.astype(np.float64), None).astype(x.dtype)

    return convolve
