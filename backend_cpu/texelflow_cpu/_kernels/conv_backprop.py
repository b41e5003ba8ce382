import math

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.conv_backprop import (
    ConvBackpropFilter,
    ConvBackpropInput,
    DepthwiseConv2dNativeBackpropFilter,
    DepthwiseConv2dNativeBackpropInput,
)
from texelflow_cpu._kernels.matmul import product
from texelflow_cpu._kernels.reduce import LONGEST_RUN
from texelflow_cpu._kernels.window import patches, windows
from texelflow_cpu._kernels.window_backprop import folded
from texelflow_cpu._table import cpu
from texelflow_cpu._threads import blocks, runs_of_rows


@cpu.register(ConvBackpropInput)
def backprop_input(k: ConvBackpropInput, dy: Array, filter: Array) -> Array:
    window = k.window(k.input_shape, filter.shape)
    matrices = np.ascontiguousarray(filter.swapaxes(-1, -2))

    def shares_for(images: slice) -> Array:
        products = product(dy[images].reshape(-1, dy.shape[-1]), matrices)
        return products.reshape(*window.size, -1, *window.output, filter.shape[-2])

    return folded(k.input_shape, window, dy, shares_for)


@cpu.register(DepthwiseConv2dNativeBackpropInput)
def depthwise_backprop_input(k: ConvBackpropInput, dy: Array, filter: Array) -> Array:
    window, multiplier = k.window(k.input_shape, filter.shape), filter.shape[-1]
    # Spelled out over the width, so that numpy's inner loop spans a whole row.
    weights = filter.reshape(*window.size, 1, 1, 1, -1).repeat(dy.shape[2], -2)
    dx = folded(
        (*k.input_shape[:-1], dy.shape[-1]), window, dy, lambda images: weights * dy[images]
    )
    return dx if multiplier == 1 else dx.reshape(*k.input_shape, multiplier).sum(-1)


@cpu.register(ConvBackpropFilter)
def backprop_filter(k: ConvBackpropFilter, x: Array, dy: Array) -> Array:
    window = k.window(x.shape, k.filter_shape)
    view, depth = windows(x, window), math.prod(k.filter_shape[:-1])
    total = np.zeros((depth, dy.shape[-1]))
    for block in blocks(len(x), window.output[0], math.prod(window.output[1:]) * depth):
        changes = dy[block].reshape(-1, dy.shape[-1])
        total += product(patches(view[block], len(changes), depth).T, changes)
    return total.reshape(k.filter_shape)


@cpu.register(DepthwiseConv2dNativeBackpropFilter)
def depthwise_backprop_filter(k: ConvBackpropFilter, x: Array, dy: Array) -> Array:
    window, multiplier = k.window(x.shape, k.filter_shape), k.filter_shape[-1]
    view = windows(x if multiplier == 1 else x.repeat(multiplier, axis=3), window)
    total = np.zeros(view.shape[3:])
    # Only a short run of rows is summed in float32, for each column by itself.
    for rows in runs_of_rows(len(x), window.output[0], LONGEST_RUN):
        for _, columns in blocks(1, window.output[1], total.size):
            at = (*rows, columns)
            total += np.einsum("nyxijc,nyxc->ijxc", view[at], dy[at]).sum(2, np.float64)
    return total.reshape(k.filter_shape)
