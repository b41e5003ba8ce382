"""A convolution and its two backprops are each other's gradients."""

from texelflow._dispatch import apply
from texelflow._gradients.conv import backprops
from texelflow._tape import GRADIENTS, Pullbacks
from texelflow._tensor import Tensor
from texelflow.kernels.conv_backprop import ConvBackpropFilter, ConvBackpropInput


@GRADIENTS.register(ConvBackpropInput)
def backprop_input(k: ConvBackpropInput, dx: Tensor, dy: Tensor, filter: Tensor) -> Pullbacks:
    _, to_filter = backprops(k.convolution, dx.shape, filter.shape)
    return lambda ddx: apply(k.convolution, ddx, filter), lambda ddx: apply(to_filter, ddx, dy)


@GRADIENTS.register(ConvBackpropFilter)
def backprop_filter(k: ConvBackpropFilter, dw: Tensor, x: Tensor, dy: Tensor) -> Pullbacks:
    to_input, _ = backprops(k.convolution, x.shape, dw.shape)
    return lambda ddw: apply(to_input, dy, ddw), lambda ddw: apply(k.convolution, x, ddw)
