"""A convolution and its two backprops are each other's gradients."""

from typing import Any

from texelflow._dispatch import apply
from texelflow._kernel import Kernel
from texelflow._spec import Shape
from texelflow._tape import GRADIENTS, Pullbacks
from texelflow._tensor import Tensor
from texelflow.kernels import conv_backprop as kernels
from texelflow.kernels.conv import Conv2D, Conv3D, Convolution, DepthwiseConv2dNative
from texelflow.kernels.conv_backprop import ConvBackpropFilter, ConvBackpropInput

_BACKPROPS: dict[type[Convolution], tuple[Any, Any]] = {
    Conv2D: (kernels.Conv2DBackpropInput, kernels.Conv2DBackpropFilter),
    Conv3D: (kernels.Conv3DBackpropInputV2, kernels.Conv3DBackpropFilterV2),
    DepthwiseConv2dNative: (
        kernels.DepthwiseConv2dNativeBackpropInput,
        kernels.DepthwiseConv2dNativeBackpropFilter,
    ),
}


def _backprops(k: Convolution, x: Shape, filter: Shape) -> tuple[Kernel, Kernel]:
    to_input, to_filter = _BACKPROPS[type(k)]
    return to_input(**k.attributes, input_shape=x), to_filter(**k.attributes, filter_shape=filter)


@GRADIENTS.register(*_BACKPROPS)
def conv(k: Convolution, y: Tensor, x: Tensor, filter: Tensor) -> Pullbacks:
    to_input, to_filter = _backprops(k, x.shape, filter.shape)
    return lambda dy: apply(to_input, dy, filter), lambda dy: apply(to_filter, x, dy)


@GRADIENTS.register(ConvBackpropInput)
def backprop_input(k: ConvBackpropInput, dx: Tensor, dy: Tensor, filter: Tensor) -> Pullbacks:
    _, to_filter = _backprops(k.convolution, dx.shape, filter.shape)
    return lambda ddx: apply(k.convolution, ddx, filter), lambda ddx: apply(to_filter, ddx, dy)


@GRADIENTS.register(ConvBackpropFilter)
def backprop_filter(k: ConvBackpropFilter, dw: Tensor, x: Tensor, dy: Tensor) -> Pullbacks:
    to_input, _ = _backprops(k.convolution, x.shape, dw.shape)
    return lambda ddw: apply(to_input, dy, ddw), lambda ddw: apply(k.convolution, x, ddw)
