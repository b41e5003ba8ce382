"""The gradients of pools, and the pool that tells where its maxima lie.

A window's winner is its first largest cell in row-major order. NaN counts as the largest.
"""

from typing import ClassVar

from texelflow._base.spec import Shape, Spec, require_cotangent
from texelflow.kernels.pool import AvgPool, AvgPool3D, MaxPool, MaxPool3D, Pooling
from texelflow.kernels.window import PerAxis, Sliding, Window


class BasedOnPool(Sliding, abstract=True, kw_only=True):
    forward: ClassVar[type[Pooling]]

    filter_size: PerAxis

    @property
    def pooling(self) -> Pooling:
        geometry = self.strides, self.pad, self.dim_rounding_mode, self.data_format
        return self.forward(*geometry, filter_size=self.filter_size)

    def window(self, image: Shape) -> Window:
        return self.pooling.window(image)


class AvgPoolingGrad(BasedOnPool, abstract=True):
    """Only the shape of `input` matters."""

    inputs = ("dy", "input")
    widen = {"dy": "float32"}

    def infer(self, dy: Spec, input: Spec) -> Spec:
        require_cotangent(dy, self.pooling.infer(input))
        return input.with_dtype(dy.dtype)


class MaxPoolingGrad(BasedOnPool, abstract=True):
    """Only the shape and dtype of `output` matter."""

    inputs = ("dy", "input", "output")
    widen = {"dy": "float32"}

    def infer(self, dy: Spec, input: Spec, output: Spec) -> Spec:
        if output != (pooled := self.pooling.infer(input)):
            raise ValueError(f"the pool gives {pooled}, but output is {output}")
        require_cotangent(dy, output)
        return input.with_dtype(dy.dtype)


class AvgPoolGrad(AvgPoolingGrad):
    """Shares each value of dy equally among the cells of its window that are not padding."""

    forward = AvgPool


class AvgPool3DGrad(AvgPoolingGrad):
    """AvgPoolGrad for volumes."""

    spatial_rank = 3
    forward = AvgPool3D


class MaxPoolGrad(MaxPoolingGrad):
    """Sends each value of dy to the winner of its window."""

    forward = MaxPool


class MaxPool3DGrad(MaxPoolingGrad):
    """MaxPoolGrad for volumes."""

    spatial_rank = 3
    forward = MaxPool3D


class MaxPoolWithArgmax(BasedOnPool, kw_only=True):
    """MaxPool, and each winner's row-major position in its image, or in the whole batch.

    A window that holds only padding has the position -1.
    """

    several_outputs = True
    forward = MaxPool

    include_batch_in_index: bool = False

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        if self.channels_first:
            raise ValueError("positions count through channels-last images; transpose x")
        y = self.pooling.infer(x)
        return y, y.with_dtype("int32")
