"""Greyscale dilation. A filter's shape is (height, width, channels).

Padding never takes part. Gradients go to a window's first largest sum, and NaN is the largest.
"""

from texelflow._base.dtypes import FLOATS
from texelflow._base.spec import Spec, require_cotangent
from texelflow.kernels.conv import Dilated


class Morphology(Dilated, abstract=True):
    widen = {"x": "float32", "filter": "float32", "dy": "float32"}

    def dilated(self, x: Spec, filter: Spec) -> Spec:
        batch, _, channels = self.split_image(x.require(*FLOATS).shape)
        if channels != (expected := filter.require(*FLOATS, ndim=3).shape[2]):
            raise ValueError(f"the image has {channels} channels, but the filter takes {expected}")
        spatial = self.window(x.shape, filter.shape).output
        return x.with_shape(self.join_image(batch, spatial, channels))


class Dilation2D(Morphology):
    """The largest sum of a pixel and its filter value in each window; -inf if it has no pixel."""

    inputs = ("x", "filter")

    def infer(self, x: Spec, filter: Spec) -> Spec:
        return self.dilated(x, filter)


class Dilation2DBackpropInput(Morphology):
    """The gradient of Dilation2D for its images."""

    inputs = ("x", "filter", "dy")

    def infer(self, x: Spec, filter: Spec, dy: Spec) -> Spec:
        require_cotangent(dy, self.dilated(x, filter))
        return x


class Dilation2DBackpropFilter(Morphology):
    """The gradient of Dilation2D for its filter."""

    inputs = ("x", "filter", "dy")

    def infer(self, x: Spec, filter: Spec, dy: Spec) -> Spec:
        require_cotangent(dy, self.dilated(x, filter))
        return filter
