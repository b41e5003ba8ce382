"""Pools in one to three dimensions, over windows or over everything."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import ClassVar, Literal

from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._runtime.tensor import Tensor
from texelflow.layers._fields import Counts, per_axis
from texelflow.layers._layer import with_fields
from texelflow.layers._registry import register
from texelflow.layers._spatial import Spatial


@with_fields
class _Pool(Spatial):
    pool_size: Counts = 2
    strides: int | Sequence[int] | None = None
    padding: Literal["valid", "same"] = "valid"

    _averages: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.pool_size = per_axis("pool_size", self.pool_size, self._rank)
        strides = self.pool_size if self.strides is None else self.strides
        self.strides = per_axis("strides", strides, self._rank)

    def _transform(self, x: Tensor) -> Tensor:
        return self._require_cells(x, self._pooled(x))

    def _pooled(self, x: Tensor) -> Tensor:
        size, strides = (per_axis("", n, self._rank) for n in (self.pool_size, self.strides))
        if self._rank == 3:
            pool3d = ops.avg_pool3d if self._averages else ops.max_pool3d
            return pool3d(x, size, strides, self.padding)
        pool = ops.avg_pool if self._averages else ops.max_pool
        if self._rank == 2:
            return pool(x, size, strides, self.padding)
        return ops.squeeze(pool(ops.expand_dims(x, 1), (1, *size), (1, *strides), self.padding), 1)


@with_fields
class _GlobalPool(Spatial):
    _: KW_ONLY
    keepdims: bool = False

    _averages: ClassVar[bool] = False

    def call(self, inputs: Tensor) -> Tensor:
        first = 2 if self._channels_first else 1
        reduce = ops.mean if self._averages else ops.max
        return reduce(inputs, tuple(range(first, first + self._rank)), keepdims=self.keepdims)


@register
class MaxPooling1D(_Pool, rank=1):
    """The largest value of each window of a sequence."""


@register
class MaxPooling2D(_Pool, rank=2):
    """The largest value of each window of an image."""


@register
class MaxPooling3D(_Pool, rank=3):
    """The largest value of each window of a volume."""


@register
class AveragePooling1D(_Pool, rank=1):
    """The mean of each window of a sequence, not counting padding."""

    _averages = True


@register
class AveragePooling2D(_Pool, rank=2):
    """The mean of each window of an image, not counting padding."""

    _averages = True


@register
class AveragePooling3D(_Pool, rank=3):
    """The mean of each window of a volume, not counting padding."""

    _averages = True


@register
class GlobalMaxPooling1D(_GlobalPool, rank=1):
    """The largest value of each channel of a sequence."""


@register
class GlobalMaxPooling2D(_GlobalPool, rank=2):
    """The largest value of each channel of an image."""


@register
class GlobalMaxPooling3D(_GlobalPool, rank=3):
    """The largest value of each channel of a volume."""


@register
class GlobalAveragePooling1D(_GlobalPool, rank=1):
    """The mean of each channel of a sequence, over the steps that its mask keeps."""

    _averages = True
    _dialects = ("keras2", "keras3")

    def __post_init__(self) -> None:
        super().__post_init__()
        # TensorFlow.js counts the padding, and so do files and pickles that lack this setting.
        self._dialect = "keras3"

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None or not self._dialect:
            return super().call(inputs)
        steps, channels = (2, 1) if self._channels_first else (1, 2)
        real = mask if mask.ndim == 3 else ops.expand_dims(mask, channels)
        if real.shape[steps] != inputs.shape[steps]:
            raise ValueError(f"the mask {mask.spec} does not fit the steps of {inputs.spec}")
        # A sequence that is all padding gives zeros, where Keras gives NaN.
        count = ops.maximum(real.sum(steps, keepdims=True), 1)
        total = ops.where(real, unhalved(inputs), 0).sum(steps, keepdims=True)
        mean = (total / count).astype(inputs.dtype if inputs.spec.kind == "float" else "float32")
        return mean if self.keepdims else ops.squeeze(mean, steps)


@register
class GlobalAveragePooling2D(_GlobalPool, rank=2):
    """The mean of each channel of an image."""

    _averages = True


@register
class GlobalAveragePooling3D(_GlobalPool, rank=3):
    """The mean of each channel of a volume."""

    _averages = True
