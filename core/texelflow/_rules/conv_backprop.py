"""A convolution and its two backprops are each other's gradients."""

import math

from texelflow._ops import every as ops
from texelflow._rules._patches import folded, patches
from texelflow._rules.conv import backprops
from texelflow._rules.window import channels_last
from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullbacks
from texelflow.kernels.conv_backprop import ConvBackprop, ConvBackpropFilter, ConvBackpropInput


@SIMPLIFICATIONS.register(ConvBackprop, when=lambda k, a, b: not a.size * b.size)
def sum_of_nothing(k: ConvBackpropInput | ConvBackpropFilter, a: Tensor, b: Tensor) -> Tensor:
    return ops.zeros(k.infer(a.spec, b.spec).shape, a.dtype)


@SIMPLIFICATIONS.register(ConvBackpropInput, when=lambda k, *specs: k.channels_first)
def input_channels_first(k: ConvBackpropInput, dy: Tensor, filter: Tensor) -> Tensor:
    batch, spatial, channels = k.split_image(k.input_shape)
    last = channels_last(k).replace(input_shape=(batch, *spatial, channels))
    return ops.moveaxis(apply(last, ops.moveaxis(dy, 1, -1), filter), -1, 1)


@SIMPLIFICATIONS.register(ConvBackpropFilter, when=lambda k, *specs: k.channels_first)
def filter_channels_first(k: ConvBackpropFilter, x: Tensor, dy: Tensor) -> Tensor:
    return apply(channels_last(k), ops.moveaxis(x, 1, -1), ops.moveaxis(dy, 1, -1))


@DECOMPOSITIONS.register(ConvBackpropInput)
def backprop_input(k: ConvBackpropInput, dy: Tensor, filter: Tensor) -> Tensor:
    if k.forward.depthwise:
        products = dy.reshape(-1, 1, *filter.shape[-2:]) * filter.reshape(-1, *filter.shape[-2:])
        shares = ops.sum(products, -1)
    else:
        rows = (-1, dy.shape[-1])
        shares = ops.matmul(dy.reshape(rows), filter.reshape(rows), transpose_b=True)
    return folded(shares, k.window(k.input_shape, filter.shape), k.input_shape)


@DECOMPOSITIONS.register(ConvBackpropFilter)
def backprop_filter(k: ConvBackpropFilter, x: Tensor, dy: Tensor) -> Tensor:
    shape = k.filter_shape
    seen = patches(x, k.window(x.shape, shape))
    if k.forward.depthwise:
        products = seen.reshape(-1, *seen.shape[2:], 1) * dy.reshape(-1, 1, *shape[-2:])
        return ops.sum(products, 0).reshape(shape)
    rows = seen.reshape(-1, math.prod(shape[:-1]))
    return ops.matmul(rows, dy.reshape(-1, shape[-1]), transpose_a=True).reshape(shape)


@GRADIENTS.register(ConvBackpropInput)
def backprop_input_gradient(
    k: ConvBackpropInput, dx: Tensor, dy: Tensor, filter: Tensor
) -> Pullbacks:
    _, to_filter = backprops(k.convolution, dx.shape, filter.shape)
    return lambda ddx: apply(k.convolution, ddx, filter), lambda ddx: apply(to_filter, ddx, dy)


@GRADIENTS.register(ConvBackpropFilter)
def backprop_filter_gradient(k: ConvBackpropFilter, dw: Tensor, x: Tensor, dy: Tensor) -> Pullbacks:
    to_input, _ = backprops(k.convolution, x.shape, dw.shape)
    return lambda ddw: apply(to_input, dy, ddw), lambda ddw: apply(k.convolution, x, ddw)
