"""Layers that change images at random while they are trained."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

from texelflow._base.fields import number_in
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels.image import FillMode
from texelflow.layers._fields import Count, Interpolation
from texelflow.layers._layer import with_fields
from texelflow.layers._noise import Seeded
from texelflow.layers._preprocess import OnImages, in_proportion
from texelflow.layers._registry import register
from texelflow.layers._reshape import resized
from texelflow.layers._symbols import Symbol

#: A pair of bounds, or one number for (-factor, factor).
Factor = float | Sequence[float]


class _Augmentation(OnImages, Seeded):
    #: The attributes that are factors, and the interval in which their bounds must lie.
    _factors: ClassVar[dict[str, str]] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self._factors:
            self._bounds(name)

    def _bounds(self, name: str) -> tuple[float, float]:
        factor, what = getattr(self, name), f"the {name} of {type(self).__name__}"
        if not isinstance(factor, list | tuple):
            size = abs(number_in(self._factors[name], factor, what))
            return -size, size
        if len(factor) != 2:
            raise ValueError(f"{what} is a number or a pair, got {factor!r}")
        low, high = sorted(number_in(self._factors[name], bound, what) for bound in factor)
        return low, high

    def _draw(self, name: str, *shape: int) -> Tensor:
        low, high = self._bounds(name)
        return low + self._uniform(shape) * (high - low)

    def _augmented(self, images: Tensor) -> Tensor:
        """Of a channels-last batch."""
        raise NotImplementedError

    def _plain(self, images: Tensor) -> Tensor:
        return images

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return self._on_batch(self._augmented if training else self._plain, self._floats(inputs))


@register
@with_fields
class RandomFlip(_Augmentation):
    """Mirrors half of the images, along each of the directions that `mode` names."""

    mode: Literal["horizontal", "vertical", "horizontal_and_vertical"] = "horizontal_and_vertical"

    def _augmented(self, images: Tensor) -> Tensor:
        for axis, direction in enumerate(("vertical", "horizontal"), 1):
            if direction in self.mode:
                chosen = self._uniform((len(images), 1, 1, 1)) < 0.5
                images = ops.where(chosen, ops.flip(images, axis), images)
        return images


@with_fields
class _Warp(_Augmentation):
    """Reads each image through an affine map of its own, about its centre."""

    _: KW_ONLY
    fill_mode: FillMode = "reflect"
    interpolation: Interpolation = "bilinear"
    fill_value: float = 0.0

    def _map(self, count: int, height: int, width: int) -> Sequence[TensorLike]:
        """(a, b, c, d, e, f), so that (x, y) is read from (a x + b y + c, d x + e y + f)."""
        raise NotImplementedError

    def _augmented(self, images: Tensor) -> Tensor:
        count, height, width, _ = images.shape
        a, b, c, d, e, f = (ops.broadcast_to(n, count) for n in self._map(count, height, width))
        x, y, zeros = (width - 1) / 2, (height - 1) / 2, ops.zeros(count)
        rows = [a, b, c + x - a * x - b * y, d, e, f + y - d * x - e * y, zeros, zeros]
        return ops.transform_images(
            images, ops.stack(rows, 1), self.interpolation, self.fill_mode, self.fill_value
        )


@register
@with_fields
class RandomRotation(_Warp):
    """Turns each image counter-clockwise by up to `factor` of a full turn, or between a pair."""

    factor: Factor

    _factors = {"factor": "(-inf, inf)"}

    def _map(self, count: int, height: int, width: int) -> Sequence[TensorLike]:
        angle = self._draw("factor", count) * math.tau
        cos, sin = ops.cos(angle), ops.sin(angle)
        return cos, -sin, 0.0, sin, cos, 0.0


@register
@with_fields
class RandomTranslation(_Warp):
    """Moves each image down and right by up to these shares of its size, or between pairs."""

    height_factor: Factor
    width_factor: Factor

    _factors = {"height_factor": "[-1, 1]", "width_factor": "[-1, 1]"}

    def _map(self, count: int, height: int, width: int) -> Sequence[TensorLike]:
        down, right = (self._draw(name, count) for name in self._factors)
        return 1.0, 0.0, right * -width, 0.0, 1.0, down * -height


@register
@with_fields
class RandomZoom(_Warp):
    """Zooms each image out by up to these shares, or in for negative ones.

    Without `width_factor`, proportions are kept.
    """

    height_factor: Factor
    width_factor: Factor | None = None

    _factors = {"height_factor": "[-1, 1]", "width_factor": "[-1, 1]"}

    def _bounds(self, name: str) -> tuple[float, float]:
        return super()._bounds("height_factor" if self.width_factor is None else name)

    def _map(self, count: int, height: int, width: int) -> Sequence[TensorLike]:
        rows = 1 + self._draw("height_factor", count)
        columns = rows if self.width_factor is None else 1 + self._draw("width_factor", count)
        return columns, 0.0, 0.0, 0.0, rows, 0.0


@register
@with_fields
class RandomShear(_Warp):
    """Slants each image either way, from its top left corner, by slopes of up to these factors."""

    x_factor: Factor = 0.0
    y_factor: Factor = 0.0

    _factors = {"x_factor": "[0, 1]", "y_factor": "[0, 1]"}

    def _map(self, count: int, height: int, width: int) -> Sequence[TensorLike]:
        sign = ops.where(self._uniform((count,)) < 0.5, -1.0, 1.0)
        x, y = (self._draw(name, count) * sign for name in self._factors)
        return 1.0, x, x * ((height - 1) / 2), y, 1.0, y * ((width - 1) / 2)


@register
@with_fields
class RandomCrop(_Augmentation):
    """Cuts each batch to this size, at a random place.

    Outside training, and from images that are too small, it takes the largest middle part of these
    proportions, and resizes that.
    """

    height: Count
    width: Count

    _dialects = ("keras3",)

    def _infer(self, inputs: Symbol, options: Mapping[str, Any]) -> Symbol:
        return self._with_size(inputs, self.height, self.width)

    def _fitted(self, images: Tensor) -> Tensor:
        size = self.height, self.width
        return resized(in_proportion(images, *size), size, "bilinear", half_pixel_centers=True)

    def _plain(self, images: Tensor) -> Tensor:
        return images if self._dialect else self._fitted(images)  # Keras 3 crops only in training.

    def _augmented(self, images: Tensor) -> Tensor:
        spare = images.shape[1] - self.height, images.shape[2] - self.width
        if min(spare) < 0:
            return self._fitted(images)
        top, left = (ops.minimum((self._uniform(()) * (n + 1)).astype("int32"), n) for n in spare)
        return images[:, ops.span(top, self.height)][:, :, ops.span(left, self.width)]


@with_fields
class _Tint(_Augmentation):
    factor: Factor
    value_range: Sequence[float] = (0, 255)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.value_range, list | tuple) or len(self.value_range) != 2:
            raise ValueError(f"value_range is a pair such as (0, 255), got {self.value_range!r}")
        self.value_range = tuple(sorted(self.value_range))


@register
class RandomBrightness(_Tint):
    """Adds up to `factor` of the `value_range` to each image, or takes it away, and clips."""

    _factors = {"factor": "[-1, 1]"}

    def _augmented(self, images: Tensor) -> Tensor:
        black, white = self.value_range
        change = self._draw("factor", len(images), 1, 1, 1) * (white - black)
        return ops.clip(images + change, black, white)


@register
class RandomContrast(_Tint):
    """Scales each channel's spread about its mean by 1 - factor to 1 + factor, and clips.

    A pair gives the two factors.
    """

    _factors = {"factor": "[0, inf)"}

    def _bounds(self, name: str) -> tuple[float, float]:
        low, high = super()._bounds(name)
        return (
            (-self.factor[0], self.factor[1]) if isinstance(self.factor, Sequence) else (low, high)
        )

    def _augmented(self, images: Tensor) -> Tensor:
        mean, gain = images.mean((1, 2), keepdims=True), self._draw("factor", len(images), 1, 1, 1)
        return ops.clip(images + (images - mean) * gain, *self.value_range)


@with_fields
class _Stretch(_Augmentation):
    """Since the size changes from batch to batch, a model with this layer trains without `jit`."""

    factor: Factor
    interpolation: Interpolation = "bilinear"

    _factors = {"factor": "(-inf, inf)"}
    _varies_shape = True
    _axis: ClassVar[int]

    def _bounds(self, name: str) -> tuple[float, float]:
        factor = self.factor
        low, high = factor if isinstance(factor, Sequence) else (-factor, factor)
        if not -1 <= low <= high:
            kind = type(self).__name__
            raise ValueError(f"{kind}: factor must give -1 <= low <= high, got {factor}")
        return low, high

    def _infer(self, inputs: Symbol, options: Mapping[str, Any]) -> Symbol:
        shape = list(inputs.shape)
        shape[self._axis + self._channels_first] = None
        return Symbol(tuple(shape))

    def _augmented(self, images: Tensor) -> Tensor:
        low, high = self._bounds("factor")
        shape, stretch = list(images.shape), 1 + low + float(self._uniform(())) * (high - low)
        shape[self._axis] = max(1, round(shape[self._axis] * stretch))
        return resized(images, shape[1:3], self.interpolation, half_pixel_centers=True)


@register
class RandomHeight(_Stretch):
    """Stretches each batch to (1 + u) times its height, for u within `factor`, or a pair."""

    _axis = -3


@register
class RandomWidth(_Stretch):
    """Stretches each batch to (1 + u) times its width, for u within `factor`, or a pair."""

    _axis = -2
