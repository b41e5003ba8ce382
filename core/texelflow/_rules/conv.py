from typing import Any

from texelflow._base.kernel import Kernel
from texelflow._base.spec import Shape
from texelflow._ops import every as ops
from texelflow._rules._patches import patches
from texelflow._runtime.dispatch import DECOMPOSITIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullbacks
from texelflow.kernels import conv_backprop as kernels
from texelflow.kernels.conv import Conv2D, Conv3D, Convolution, DepthwiseConv2dNative


@DECOMPOSITIONS.register(Convolution)
def conv(k: Convolution, x: Tensor, filter: Tensor) -> Tensor:
    window = k.window(x.shape, filter.shape)
    seen, positions = patches(x, window), (len(x), *window.output)
    *_, taps, channels = seen.shape
    if k.depthwise:
        products = ops.expand_dims(seen, -1) * filter.reshape(taps, *filter.shape[-2:])
        return ops.sum(products, -3).reshape(*positions, channels * filter.shape[-1])
    matrix = filter.reshape(taps * channels, filter.shape[-1])
    return seen.reshape(*positions, taps * channels) @ matrix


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
def conv_gradient(k: Convolution, y: Tensor, x: Tensor, filter: Tensor) -> Pullbacks:
    to_input, to_filter = backprops(k, x.shape, filter.shape)
    return lambda dy: apply(to_input, dy, filter), lambda dy: apply(to_filter, x, dy)
