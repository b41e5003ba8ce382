"""Layers without weights that prepare images and categories."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import ClassVar, Literal

from texelflow._base.dtypes import exact_dtype, working_float
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.layers._fields import Count, DataFormat, Interpolation
from texelflow.layers._layer import Elementwise, Layer, ranks, with_fields
from texelflow.layers._linear import TakesIndices
from texelflow.layers._registry import register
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


def in_proportion(images: Tensor, height: int, width: int) -> Tensor:
    """The largest middle part that has these proportions."""
    all_rows, all_columns = images.shape[-3:-1]
    rows = min(all_rows, max(1, all_columns * height // width))
    columns = min(all_columns, max(1, all_rows * width // height))
    top, left = (all_rows - rows) // 2, (all_columns - columns) // 2
    return images[..., top : top + rows, left : left + columns, :]


@with_fields
class OnImages(Layer):
    """Takes one image, or a batch."""

    _: KW_ONLY
    data_format: DataFormat = "channels_last"

    _ranks = ranks(3, 4)
    _idle_keys: ClassVar[tuple[str, ...]] = ("bounding_box_format",)

    @property
    def _channels_first(self) -> bool:
        return self.data_format == "channels_first"

    def _floats(self, x: Tensor) -> Tensor:
        return x.astype(working_float(x.spec.dtype))

    def _on_batch(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Apply a function of channels-last batches."""
        if x.ndim == 3:
            return self._on_batch(function, x[None])[0]
        if self._channels_first:
            return ops.moveaxis(function(ops.moveaxis(x, 1, -1)), -1, 1)
        return function(x)

    def _with_size(self, x: Symbol, height: int, width: int) -> Symbol:
        shape, first = list(x.shape), x.ndim - 3 + self._channels_first
        shape[first : first + 2] = height, width
        return Symbol(tuple(shape), exact_dtype(working_float(x.dtype)))


@register
@with_fields
class Resizing(OnImages):
    """Resizes images as Keras does, between the centres of the pixels.

    With `crop_to_aspect_ratio`, it first cuts out the largest middle part of the new proportions.
    With `pad_to_aspect_ratio`, it adds margins of `fill_value` instead.
    """

    height: Count
    width: Count
    interpolation: Interpolation = "bilinear"
    crop_to_aspect_ratio: bool = False
    _: KW_ONLY
    pad_to_aspect_ratio: bool = False
    fill_value: float = 0.0

    _idle_keys = (*OnImages._idle_keys, "fill_mode")
    _fixed_keys = {"antialias": False}

    def _resized(self, images: Tensor) -> Tensor:
        size = self.height, self.width
        if self.crop_to_aspect_ratio:
            images = in_proportion(images, *size)
        elif self.pad_to_aspect_ratio:
            rows, columns = images.shape[1:3]
            top = max(columns * self.height // self.width - rows, 0) // 2
            left = max(rows * self.width // self.height - columns, 0) // 2
            margins = [(0, 0), (top, top), (left, left), (0, 0)]
            images = ops.pad(self._floats(images), margins, constant_values=self.fill_value)
        return resized(self._floats(images), size, self.interpolation, half_pixel_centers=True)

    def call(self, inputs: Tensor) -> Tensor:
        return self._on_batch(self._resized, inputs)


@register
@with_fields
class CenterCrop(OnImages):
    """Cuts the middle out of images. Those that are too small are enlarged."""

    height: Count
    width: Count

    _dialects = ("keras2", "keras3")

    def _cropped(self, images: Tensor) -> Tensor:
        rows, columns = images.shape[1] - self.height, images.shape[2] - self.width
        if min(rows, columns) < 0:
            size = self.height, self.width
            middle = in_proportion(images, *size)
            return ops.resize_bilinear(middle, size, half_pixel_centers=True).astype(images.dtype)
        # TensorFlow.js takes a single spare column off the left.
        top, left = rows // 2, 1 if columns == 1 and not self._dialect else columns // 2
        return images[:, top : top + self.height, left : left + self.width]

    def call(self, inputs: Tensor) -> Tensor:
        return self._on_batch(self._cropped, inputs)


def encoded(indices: Tensor, depth: int, mode: str, weights: TensorLike | None = None) -> Tensor:
    """Each index alone for "one_hot", or which ("multi_hot") or how many a last axis holds."""
    if not indices.ndim or (mode == "one_hot" and (indices.shape[-1] != 1 or indices.ndim == 1)):
        indices = ops.expand_dims(indices, -1)
    hot = ops.one_hot(indices, depth)
    hot = hot if weights is None else hot * ops.expand_dims(weights, -1)
    return hot.sum(-2) if mode == "count" else hot.max(-2)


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
        if count_weights is not None and self.output_mode != "count":
            raise ValueError("count_weights goes with output_mode='count'")
        return encoded(self._indices(inputs), self.num_tokens, self.output_mode, count_weights)
