import math

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.conv import Conv2D, Conv3D, Convolution, DepthwiseConv2dNative
from texelflow_cpu._depthwise import filtered
from texelflow_cpu._kernels.window import patches, windows
from texelflow_cpu._table import cpu
from texelflow_cpu._threads import blocks


@cpu.register(Conv2D, Conv3D)
def conv(k: Convolution, x: Array, filter: Array) -> Array:
    window = k.window(x.shape, filter.shape)
    depth, channels = math.prod(filter.shape[:-1]), filter.shape[-1]
    matrix = filter.reshape(depth, channels)
    y = np.empty((len(x), *window.output, channels), x.dtype)
    if window.is_pointwise:
        np.matmul(x.reshape(y.size // channels, depth), matrix, out=y.reshape(-1, channels))
        return y
    view = windows(x, window)
    for block in blocks(len(x), window.output[0], math.prod(window.output[1:]) * depth):
        target = y[block].reshape(-1, channels)
        np.matmul(patches(view[block], len(target), depth), matrix, out=target)
    return y


@cpu.register(DepthwiseConv2dNative)
def depthwise(k: DepthwiseConv2dNative, x: Array, filter: Array) -> Array:
    window, weights = k.window(x.shape, filter.shape), filter.reshape(*filter.shape[:2], -1)
    x = x.repeat(filter.shape[3], axis=3) if filter.shape[3] > 1 else x
    return filtered(x, weights, window)
