"""Layers without weights that prepare images and categories."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from texelflow._base.dtypes import working_float
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.layers._fields import Count, Interpolation
from texelflow.layers._layer import Elementwise, Layer, ranks, register, with_fields
from texelflow.layers._linear import TakesIndices
from texelflow.layers._noise import Seeded
from texelflow.layers._reshape import resized
from texelflow.layers._symbols import Symbol


@register
@with_fields
class Rescaling(Elementwise):
    """x * scale + offset. Each may be a number, or a list with one for each channel."""

    scale: float | Sequence[float]
    offset: float | Sequence[float] = 0.0

    def call(self, inputs: Tensor) -> Tensor:
        return inputs.astype(working_float(inputs.spec.dtype)) * self.scale + self.offset


def _in_proportion(images: Tensor, height: int, width: int) -> Tensor:
    """The largest middle part that has these proportions."""
    all_rows, all_columns = images.shape[-3:-1]
    rows = min(all_rows, max(1, all_columns * height // width))
    columns = min(all_columns, max(1, all_rows * width // height))
    top, left = (all_rows - rows) // 2, (all_columns - columns) // 2
    return images[..., top : top + rows, left : left + columns, :]


@register
@with_fields
class Resizing(Layer):
    """Resizes channels-last images as Keras does, between the centres of the pixels.

    With `crop_to_aspect_ratio`, it first cuts out the largest middle part of the new proportions.
    """

    height: Count
    width: Count
    interpolation: Interpolation = "bilinear"
    crop_to_aspect_ratio: bool = False

    _ranks = ranks(3, 4)

    def call(self, inputs: Tensor) -> Tensor:
        if self.crop_to_aspect_ratio:
            inputs = _in_proportion(inputs, self.height, self.width)
        size = self.height, self.width
        return resized(
            inputs.astype(working_float(inputs.spec.dtype)),
            size,
            self.interpolation,
            half_pixel_centers=True,
        )


@register
@with_fields
class CenterCrop(Layer):
    """Cuts the middle out of channels-last images. Those that are too small are enlarged."""

    height: Count
    width: Count

    _ranks = ranks(3, 4)

    def call(self, inputs: Tensor) -> Tensor:
        rows, columns = inputs.shape[-3] - self.height, inputs.shape[-2] - self.width
        if min(rows, columns) < 0:
            size = self.height, self.width
            middle = _in_proportion(inputs, *size)
            return ops.resize_bilinear(middle, size, half_pixel_centers=True).astype(inputs.dtype)
        # TensorFlow.js takes a single spare column off the left.
        top, left = rows // 2, 1 if columns == 1 else columns // 2
        return inputs[..., top : top + self.height, left : left + self.width, :]


@register
@with_fields
class RandomWidth(Seeded):
    """While it is trained, stretches each batch of images to (1 + u) times its width.

    u is drawn evenly from (-factor, factor), or from a given pair. Since the width changes from
    batch to batch, a model with this layer trains without `jit`.
    """

    factor: float | Sequence[float]
    interpolation: Interpolation = "bilinear"

    _ranks = ranks(3, 4)
    _varies_shape = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._range()

    def _range(self) -> tuple[float, float]:
        factor = self.factor
        low, high = factor if isinstance(factor, Sequence) else (-factor, factor)
        if not -1 <= low <= high:
            raise ValueError(f"RandomWidth: factor must give -1 <= low <= high, got {factor}")
        return low, high

    def _infer(self, inputs: Symbol, options: Mapping[str, Any]) -> Symbol:
        return Symbol((*inputs.shape[:-2], None, inputs.shape[-1]))

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        inputs = inputs.astype(working_float(inputs.spec.dtype))
        if not training:
            return inputs
        low, high = self._range()
        stretch = 1 + low + float(self._uniform(())) * (high - low)
        size = inputs.shape[-3], max(1, round(inputs.shape[-2] * stretch))
        return resized(inputs, size, self.interpolation, half_pixel_centers=True)


@register
@with_fields
class CategoryEncoding(TakesIndices):
    """Encodes indices below `num_tokens`: each alone, or which or how many a last axis holds."""

    num_tokens: Count
    output_mode: Literal["multi_hot", "one_hot", "count"] = "multi_hot"

    _ranks = ranks(0)
    _fixed_keys = {"sparse": False}

    @property
    def _index_limit(self) -> int:
        return self.num_tokens

    def call(self, inputs: Tensor, count_weights: TensorLike | None = None) -> Tensor:
        indices = self._indices(inputs)
        if not indices.ndim or (self.output_mode == "one_hot" and indices.shape[-1] != 1):
            indices = ops.expand_dims(indices, -1)
        hot = ops.one_hot(indices, self.num_tokens)
        if count_weights is not None:
            if self.output_mode != "count":
                raise ValueError("count_weights goes with output_mode='count'")
            hot = hot * ops.expand_dims(count_weights, -1)
        return hot.sum(-2) if self.output_mode == "count" else hot.max(-2)
