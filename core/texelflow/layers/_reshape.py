"""Layers that move values about without changing them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any

from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor
from texelflow.layers._fields import Count, Counts, DataFormat, Interpolation, per_axis, whole
from texelflow.layers._layer import Elementwise, Layer, ranks, register, with_fields
from texelflow.layers._spatial import Spatial
from texelflow.layers._symbols import Symbol


@register
@with_fields
class Flatten(Layer):
    """Joins all axes but the batch. Channels that come first are moved last beforehand."""

    data_format: DataFormat = "channels_last"

    _ranks = ranks(1)

    def call(self, inputs: Tensor) -> Tensor:
        if self.data_format == "channels_first" and inputs.ndim > 2:
            inputs = ops.moveaxis(inputs, 1, -1)
        return inputs.reshape(len(inputs), math.prod(inputs.shape[1:]))


@register
@with_fields
class Reshape(Layer):
    """Gives each example another shape, of which one length may be -1."""

    target_shape: Sequence[int | None]

    _ranks = ranks(1)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.target_shape = tuple(-1 if n in (None, -1) else whole(n) for n in self.target_shape)
        if self.target_shape.count(-1) > 1:
            raise ValueError(f"Reshape: only one length may be -1, got {self.target_shape}")

    def _infer(self, inputs: Symbol, options: Mapping[str, Any]) -> Any:
        if None not in inputs.shape[1:]:
            return super()._infer(inputs, options)
        lengths = (None if n == -1 else n for n in self.target_shape)
        return Symbol((inputs.shape[0], *lengths), inputs.dtype)

    def call(self, inputs: Tensor) -> Tensor:
        size, given = math.prod(inputs.shape[1:]), [n or -1 for n in self.target_shape]
        lengths = [size // -math.prod(given) if n == -1 else n for n in given]
        if math.prod(lengths) != size:
            raise ValueError(f"{size} values for each example do not fill the shape {given}")
        return inputs.reshape(len(inputs), *lengths)


@register
@with_fields
class Permute(Layer):
    """Reorders the axes after the batch, which `dims` counts from 1."""

    dims: Sequence[int]

    _ranks = ranks(1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if sorted(self.dims) != list(range(1, len(self.dims) + 1)):
            raise ValueError(f"Permute: dims must hold 1 to {len(self.dims)}, got {self.dims}")

    def call(self, inputs: Tensor) -> Tensor:
        return inputs.transpose(0, *self.dims)


@register
@with_fields
class RepeatVector(Layer):
    """Makes a sequence of `n` copies of each vector."""

    n: Count

    _ranks = ranks(2, 2)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.tile(ops.expand_dims(inputs, 1), (1, self.n, 1))


@register
@with_fields
class Masking(Elementwise):
    """Marks as padding, and zeroes, each step whose features all equal `mask_value`."""

    mask_value: float = 0.0

    _ranks = ranks(2)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor:
        return ops.any(inputs != self.mask_value, -1)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.where(ops.expand_dims(self.compute_mask(inputs), -1), inputs, 0)


def _margins(name: str, value: Any) -> tuple[tuple[int, ...], ...]:
    """((top, bottom), (left, right)), where one number may stand for any pair."""

    def pair(item: Any) -> Sequence[Any]:
        if isinstance(item, list | tuple) and len(item) != 2:
            raise ValueError(f"{name} takes a number, a pair, or a pair of pairs; got {value!r}")
        return item if isinstance(item, list | tuple) else (item, item)

    return tuple(tuple(whole(n, 0) for n in pair(axis)) for axis in pair(value))


@register
@with_fields
class ZeroPadding2D(Spatial, rank=2):
    """Surrounds images with zeros: a number, (rows, columns), or ((top, bottom), (left, right))."""

    padding: Any = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.padding = _margins("padding", self.padding)

    def _transform(self, x: Tensor) -> Tensor:
        return ops.pad(x, [(0, 0), *self.padding, (0, 0)])


@register
@with_fields
class Cropping2D(Spatial, rank=2):
    """Cuts the edges off images: a number, (rows, columns), or ((top, bottom), (left, right))."""

    cropping: Any = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.cropping = _margins("cropping", self.cropping)

    def _transform(self, x: Tensor) -> Tensor:
        (top, bottom), (left, right) = self.cropping
        height, width = x.shape[1] - top - bottom, x.shape[2] - left - right
        if min(height, width) < 1:
            raise ValueError(f"cropping by {self.cropping} leaves nothing of {x.spec}")
        return ops.slice(x, (0, top, left), (-1, height, width))


def resized(x: Tensor, size: Sequence[int], interpolation: Interpolation, **how: bool) -> Tensor:
    resize = ops.resize_bilinear if interpolation == "bilinear" else ops.resize_nearest_neighbor
    return resize(x, size, **how)


@register
@with_fields
class UpSampling2D(Spatial, rank=2):
    """Enlarges images by whole factors, on TensorFlow.js's sampling grid."""

    size: Counts = 2
    _: KW_ONLY
    interpolation: Interpolation = "nearest"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.size = per_axis("size", self.size, 2)

    def _transform(self, x: Tensor) -> Tensor:
        rows, columns = per_axis("size", self.size, 2)
        return resized(x, (x.shape[1] * rows, x.shape[2] * columns), self.interpolation)
