"""The gradients of convolutions. Each has the attributes of its convolution, and a shape."""

from typing import ClassVar

from texelflow._base.dtypes import FLOATS
from texelflow._base.spec import Shape, Spec, checked_shape, require_cotangent
from texelflow.kernels.conv import Conv2D, Conv3D, Convolution, DepthwiseConv2dNative, Dilated


class ConvBackprop(Dilated, abstract=True):
    widen = {"x": "float32", "filter": "float32", "dy": "float32"}
    forward: ClassVar[type[Convolution]]

    @property
    def convolution(self) -> Convolution:
        return self.forward(
            self.strides, self.pad, self.dim_rounding_mode, self.data_format, self.dilations
        )


class ConvBackpropInput(ConvBackprop, abstract=True, kw_only=True):
    inputs = ("dy", "filter")

    input_shape: Shape

    def infer(self, dy: Spec, filter: Spec) -> Spec:
        x = Spec(checked_shape(self.input_shape), filter.require(*FLOATS).dtype)
        require_cotangent(dy, self.convolution.infer(x, filter))
        return x


class ConvBackpropFilter(ConvBackprop, abstract=True, kw_only=True):
    inputs = ("x", "dy")

    filter_shape: Shape

    def infer(self, x: Spec, dy: Spec) -> Spec:
        filter = Spec(checked_shape(self.filter_shape), x.dtype)
        require_cotangent(dy, self.convolution.infer(x, filter))
        return filter


class Conv2DBackpropInput(ConvBackpropInput):
    """The gradient of Conv2D for its images, which is the transposed convolution."""

    forward = Conv2D


class Conv2DBackpropFilter(ConvBackpropFilter):
    """The gradient of Conv2D for its filter."""

    forward = Conv2D


class Conv3DBackpropInputV2(ConvBackpropInput):
    """The gradient of Conv3D for its volumes, which is the transposed convolution."""

    spatial_rank = 3
    forward = Conv3D


class Conv3DBackpropFilterV2(ConvBackpropFilter):
    """The gradient of Conv3D for its filter."""

    spatial_rank = 3
    forward = Conv3D


class DepthwiseConv2dNativeBackpropInput(ConvBackpropInput):
    """The gradient of DepthwiseConv2dNative for its images."""

    forward = DepthwiseConv2dNative


class DepthwiseConv2dNativeBackpropFilter(ConvBackpropFilter):
    """The gradient of DepthwiseConv2dNative for its filter."""

    forward = DepthwiseConv2dNative
