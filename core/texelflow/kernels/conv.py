"""Convolutions. A filter's shape is (*window, input channels, output channels or multiplier)."""

from typing import ClassVar

from texelflow._base.dtypes import FLOATS
from texelflow._base.kernel import Trait
from texelflow._base.spec import Shape, Spec
from texelflow.kernels.fused import Fused
from texelflow.kernels.window import PerAxis, Sliding, Window


class Dilated(Sliding, abstract=True):
    dilations: PerAxis = 1

    def window(self, image: Shape, filter: Shape) -> Window:
        return self.slide(image, filter[: self.spatial_rank], self.dilations)


class Convolution(Dilated, abstract=True):
    traits = Trait.COPIES | Trait.SUMS
    inputs = ("x", "filter")
    widen = {"x": "float32", "filter": "float32"}
    #: Whether each input channel has filters of its own, as many as the filter's last axis says.
    depthwise: ClassVar[bool] = False

    def infer(self, x: Spec, filter: Spec) -> Spec:
        batch, _, channels = self.split_image(x.require(*FLOATS).shape)
        *_, expected, produced = filter.require(*FLOATS, ndim=x.ndim).shape
        if channels != expected:
            raise ValueError(f"the image has {channels} channels, but the filter takes {expected}")
        produced *= channels if self.depthwise else 1
        spatial = self.window(x.shape, filter.shape).output
        return x.with_shape(self.join_image(batch, spatial, produced))


class Conv2D(Convolution):
    """Cross-correlates images with a filter."""


class Conv3D(Convolution):
    """Cross-correlates volumes with a filter."""

    spatial_rank = 3


class DepthwiseConv2dNative(Convolution):
    """Filters each channel alone. Output channel c * multiplier + m is filter m on channel c."""

    depthwise = True


class FusedConvolution(Fused, Dilated, abstract=True):
    inputs = ("x", "filter", "bias?", "prelu_activation_weights?")
    widen = {**Convolution.widen, **Fused.widen}
    unfused: ClassVar[type[Convolution]]

    @property
    def product(self) -> Convolution:
        return self.unfused(
            self.strides, self.pad, self.dim_rounding_mode, self.data_format, self.dilations
        )

    def _aligned(self, extra: Spec) -> Spec:
        along_channels = self.channels_first and extra.ndim == 1
        return extra.with_shape((*extra.shape, 1, 1)) if along_channels else extra


class FusedConv2D(FusedConvolution):
    """Conv2D, a bias and an activation."""

    unfused = Conv2D


class FusedDepthwiseConv2D(FusedConvolution):
    """DepthwiseConv2dNative, a bias and an activation."""

    unfused = DepthwiseConv2dNative
