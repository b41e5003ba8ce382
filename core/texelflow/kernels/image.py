"""Kernels that warp batches of channels-last images.

Each works out its coordinates in other kernels, so that all backends round them alike, and then
reads the image with SamplePixels. That one is all that a backend needs to make them fast.
"""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

from texelflow._base.dtypes import DTYPES, FLOATS, FLOATS_AND_SHORT, REAL
from texelflow._base.kernel import Kernel
from texelflow._base.spec import Array, Spec, broadcast_shapes, same_dtype
from texelflow.kernels._values import require_in_range

Interpolation: TypeAlias = Literal["bilinear", "nearest"]
FillMode: TypeAlias = Literal["constant", "nearest", "reflect", "wrap"]


def _sampled(image: Spec, count: int, size: Sequence[int]) -> Spec:
    if count and math.prod(size) and not math.prod(image.shape[:3]):
        raise ValueError("there are no pixels to sample")
    return image.with_shape((count, *size, image.shape[3]))


def _positive(name: str, size: tuple[int, int]) -> tuple[int, int]:
    if min(size) < 1:
        raise ValueError(f"{name} must be positive, got {list(size)}")
    return size


class SamplePixels(Kernel):
    """Reads image `image_ind[n]` at the pixel coordinates (y[n, i, j], x[n, i, j]).

    y and x have rank 3 and broadcast. All round the image, and at NaN, lies `fill`, which has a
    value for each channel. "nearest" rounds halves away from zero. An index out of range raises
    where it came from the host, and gives zeros where a backend made it.
    """

    indexes = ("image_ind",)
    inputs = ("image", "image_ind", "y", "x", "fill")

    interpolation: Interpolation = "bilinear"

    def infer(self, image: Spec, index: Spec, y: Spec, x: Spec, fill: Spec) -> Spec:
        image.require(*(REAL if self.interpolation == "nearest" else FLOATS), ndim=4)
        [count] = index.require("int32", ndim=1).shape
        shape = broadcast_shapes(*(at.require(*FLOATS, ndim=3).shape for at in (y, x)))
        if shape[0] not in (1, count):
            raise ValueError(f"{count} image indices cannot have {shape[0]} grids of coordinates")
        if fill.shape != image.shape[3:]:
            raise ValueError(f"fill needs one value for each of {image.shape[3]} channels")
        same_dtype(image, fill)
        same_dtype(y, x, *[image] * (self.interpolation == "bilinear"))
        return _sampled(image, count, shape[1:])

    def check_values(self, specs: Sequence[Spec], values: Sequence[Array | None]) -> None:
        require_in_range(values[1], specs[0].shape[0])


class CropAndResize(Kernel):
    """Samples each box (y1, x1, y2, x2) evenly, where 0 and 1 are the first and last pixels."""

    indexes = ("box_ind",)
    inputs = ("image", "boxes", "box_ind")
    widen = {"image": "float32", "boxes": "float32"}

    crop_size: tuple[int, int]
    method: Interpolation = "bilinear"
    extrapolation_value: float = 0.0

    def infer(self, image: Spec, boxes: Spec, box_ind: Spec) -> Spec:
        [count] = box_ind.require("int32", ndim=1).shape
        if boxes.require(*FLOATS).shape != (count, 4):
            raise ValueError(f"{count} box indices need boxes of shape [{count}, 4]")
        size = _positive("crop_size", self.crop_size)
        return _sampled(image.require(*FLOATS, ndim=4), count, size)

    def check_values(self, specs: Sequence[Spec], values: Sequence[Array | None]) -> None:
        require_in_range(values[2], specs[0].shape[0])


def _require_fill(image: Spec, *values: float) -> None:
    info = DTYPES[image.dtype]
    if info.kind == "integer" and not all(info.min <= value < info.max + 1 for value in values):
        raise ValueError(f"an image of {image.dtype} cannot be filled with {list(values)}")


class Transform(Kernel):
    """Reads output pixel (x, y) at (a x + b y + c, d x + e y + f) / (g x + h y + 1).

    `transforms` holds a row of those eight numbers for each image, or one for all. Where the
    divisor is 0, or the place is NaN, the result is `fill_value` in every mode.
    """

    inputs = ("image", "transforms")
    widen = {"transforms": "float32"}

    interpolation: Interpolation = "nearest"
    fill_mode: FillMode = "constant"
    fill_value: float = 0.0
    output_shape: tuple[int, int] | None = None

    def infer(self, image: Spec, transforms: Spec) -> Spec:
        accepted = REAL if self.interpolation == "nearest" else FLOATS_AND_SHORT
        count, height, width, _ = image.require(*accepted, ndim=4).shape
        if transforms.require(*FLOATS).shape not in ((1, 8), (count, 8)):
            raise ValueError(f"transforms must have shape [1, 8] or [{count}, 8]")
        _require_fill(image, self.fill_value)
        size = self.output_shape and _positive("output_shape", self.output_shape)
        return _sampled(image, count, size or (height, width))


class RotateWithOffset(Kernel):
    """Turns images counter-clockwise about `center`, which is (x, y) in widths and heights."""

    inputs = ("image",)

    radians: float
    fill_value: float | tuple[float, ...] = 0.0
    center: float | tuple[float, float] = 0.5

    @property
    def _center_xy(self) -> tuple[float, float]:
        return self.center if isinstance(self.center, tuple) else (self.center, self.center)

    def _fill(self, channels: int) -> tuple[float, ...]:
        """A value for each channel. A colour is opaque in an RGBA image."""
        if not isinstance(self.fill_value, tuple):
            return (self.fill_value,) * channels
        if (len(self.fill_value), channels) == (3, 4):
            return (*self.fill_value, 255.0)
        if len(self.fill_value) != channels:
            raise ValueError(f"fill_value must be one number, or {channels} of them")
        return self.fill_value

    def infer(self, image: Spec) -> Spec:
        _require_fill(image, *self._fill(image.require(*REAL, ndim=4).shape[3]))
        if not all(map(math.isfinite, (self.radians, *self._center_xy))):
            raise ValueError("radians and center must be finite")
        return image


class FlipLeftRight(Kernel):
    """Mirrors each image along its width."""

    inputs = ("image",)

    def infer(self, image: Spec) -> Spec:
        return image.require(ndim=4)
