from typing import Any

from texelflow._dispatch import apply
from texelflow._kernel import Kernel
from texelflow._spec import Shape
from texelflow._tape import GRADIENTS, Pullbacks
from texelflow._tensor import Tensor
from texelflow.kernels import conv_backprop as kernels
from texelflow.kernels.conv import Conv2D, Conv3D, Convolution, DepthwiseConv2dNative

_BACKPROPS: dict[type[Convolution], tuple[Any, Any]] = {
    Conv2D: (kernels.Conv2DBackpropInput, kernels.Conv2DBackpropFilter),
    Conv3D: (kernels.Conv3DBackpropInputV2, kernels.Conv3DBackpropFilterV2),
    DepthwiseConv2dNative: (
        kernels.DepthwiseConv2dNativeBackpropInput,
        kernels.DepthwiseConv2dNativeBackpropFilter,
    ),
}


def backprops(k: Convolution, x: Shape, filter: Shape) -> tuple[Kernel, Kernel]:
    to_input, to_filter = _BACKPROPS[type(k)]
    return to_input(**k.attributes, input_shape=x), to_filter(**k.attributes, filter_shape=filter)


@GRADIENTS.register(*_BACKPROPS)
def conv(k: Convolution, y: Tensor, x: Tensor, filter: Tensor) -> Pullbacks:
    to_input, to_filter = backprops(k, x.shape, filter.shape)
    return lambda dy: apply(to_input, dy, filter), lambda dy: apply(to_filter, x, dy)
