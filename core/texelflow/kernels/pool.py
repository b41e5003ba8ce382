"""Pools. Padding never takes part: it is neither a maximum nor counted in a mean."""

from typing import Literal

from texelflow._base.dtypes import REAL, at_least
from texelflow._base.spec import Shape, Spec
from texelflow.kernels.window import PerAxis, Sliding, Window


class Pooling(Sliding, abstract=True, kw_only=True):
    filter_size: PerAxis

    def window(self, image: Shape) -> Window:
        return self.slide(image, self.filter_size)

    def infer(self, x: Spec) -> Spec:
        batch, _, channels = self.split_image(x.require(*REAL).shape)
        return x.with_shape(self.join_image(batch, self.window(x.shape).output, channels))


class MaxPooling(Pooling, abstract=True):
    """NaN passes through. A window that holds only padding gives the dtype's lowest value."""


class AvgPooling(Pooling, abstract=True):
    """A window that holds only padding gives 0."""

    widen = {"x": "float32"}


class MaxPool(MaxPooling):
    """The largest value in each window of an image."""


class MaxPool3D(MaxPooling):
    """The largest value in each window of a volume."""

    spatial_rank = 3


class AvgPool(AvgPooling):
    """The mean of each window of an image."""


class AvgPool3D(AvgPooling):
    """The mean of each window of a volume."""

    spatial_rank = 3


class Pool(Sliding, kw_only=True):
    """MaxPool or AvgPool, with a window whose cells may lie apart."""

    inputs = ("input",)

    window_shape: PerAxis
    pooling_type: Literal["max", "avg"]
    dilations: PerAxis = 1

    def window(self, image: Shape) -> Window:
        return self.slide(image, self.window_shape, self.dilations)

    def infer(self, input: Spec) -> Spec:
        batch, _, channels = self.split_image(input.require(*REAL).shape)
        shape = self.join_image(batch, self.window(input.shape).output, channels)
        averages = self.pooling_type == "avg"
        return Spec(shape, at_least(input.dtype, "float32") if averages else input.dtype)
