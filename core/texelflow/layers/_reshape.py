"""Layers that move values about without changing them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any

from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor
from texelflow.layers._fields import Count, Counts, DataFormat, Interpolation, per_axis, whole
from texelflow.layers._layer import Elementwise, Layer, ranks, with_fields
from texelflow.layers._registry import register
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


@register
class Identity(Layer):
    """Gives its inputs as they are."""

    supports_masking = True

    def call(self, inputs: Any) -> Any:
        return inputs


class _Margins(Spatial):
    def _pairs(self, name: str) -> tuple[tuple[int, ...], ...]:
        """(before, after) for each axis. One number may stand for any pair, or for all."""
        value = getattr(self, name)

        def items(item: Any, count: int) -> Sequence[Any]:
            if isinstance(item, list | tuple) and len(item) != count:
                forms = ["a pair", "a pair, or a pair of pairs", "three numbers, or three pairs"]
                raise ValueError(f"{name} takes a number, {forms[self._rank - 1]}; got {value!r}")
            return item if isinstance(item, list | tuple) else (item,) * count

        axes = [value] if self._rank == 1 else items(value, self._rank)
        return tuple(tuple(whole(n, 0) for n in items(axis, 2)) for axis in axes)

    def _spell_out(self, name: str) -> None:
        pairs = self._pairs(name)
        setattr(self, name, pairs[0] if self._rank == 1 else pairs)


@with_fields
class _ZeroPadding(_Margins):
    padding: Any = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._spell_out("padding")

    def _transform(self, x: Tensor) -> Tensor:
        return ops.pad(x, [(0, 0), *self._pairs("padding"), (0, 0)])


@register
class ZeroPadding1D(_ZeroPadding, rank=1):
    """Puts zeros round sequences: a number, or (before, after)."""


@register
class ZeroPadding2D(_ZeroPadding, rank=2):
    """Surrounds images with zeros: a number, (rows, columns), or ((top, bottom), (left, right))."""


@register
class ZeroPadding3D(_ZeroPadding, rank=3):
    """Surrounds volumes with zeros: a number, one for each axis, or a pair for each."""


@with_fields
class _Cropping(_Margins):
    cropping: Any = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._spell_out("cropping")

    def _transform(self, x: Tensor) -> Tensor:
        pairs = self._pairs("cropping")
        lengths = [n - sum(pair) for n, pair in zip(x.shape[1:], pairs, strict=False)]
        if min(lengths) < 1:
            raise ValueError(f"cropping by {self.cropping} leaves nothing of {x.spec}")
        return ops.slice(x, (0, *(pair[0] for pair in pairs)), (-1, *lengths))


@register
class Cropping1D(_Cropping, rank=1):
    """Cuts the ends off sequences: a number, or (first, last)."""


@register
@with_fields
class Cropping2D(_Cropping, rank=2):
    """Cuts the edges off images: a number, (rows, columns), or ((top, bottom), (left, right))."""

    cropping: Any = 0


@register
class Cropping3D(_Cropping, rank=3):
    """Cuts the faces off volumes: a number, one for each axis, or a pair for each."""


def resized(x: Tensor, size: Sequence[int], interpolation: Interpolation, **how: bool) -> Tensor:
    resize = ops.resize_bilinear if interpolation == "bilinear" else ops.resize_nearest_neighbor
    return resize(x, size, **how)


@with_fields
class _UpSampling(Spatial):
    size: Counts = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        factors = per_axis("size", self.size, self._rank)
        self.size = factors[0] if self._rank == 1 else factors

    def _transform(self, x: Tensor) -> Tensor:
        for axis, factor in enumerate(per_axis("size", self.size, self._rank), 1):
            x = ops.repeat(x, factor, axis)
        return x


@register
class UpSampling1D(_UpSampling, rank=1):
    """Repeats each step `size` times."""


@register
@with_fields
class UpSampling2D(_UpSampling, rank=2):
    """Enlarges images by whole factors, on TensorFlow.js's sampling grid."""

    _: KW_ONLY
    interpolation: Interpolation = "nearest"

    _dialects = ("keras2", "keras3")

    def _transform(self, x: Tensor) -> Tensor:
        rows, columns = per_axis("size", self.size, 2)
        size, centred = (x.shape[1] * rows, x.shape[2] * columns), bool(self._dialect)
        return resized(x, size, self.interpolation, half_pixel_centers=centred)


@register
class UpSampling3D(_UpSampling, rank=3):
    """Enlarges volumes by repeating each value."""
