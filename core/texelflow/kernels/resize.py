"""Kernels that resize batches of channels-last images."""

from typing import ClassVar, NamedTuple

import numpy as np

from texelflow._base.dtypes import REAL, DType
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Array, Spec


class Sampling(NamedTuple):
    """Output cell i samples the input at (i * slope + offset) / denominator, clamped to its ends.

    Whole numbers, because the position often lands exactly on a cell.
    """

    slope: int
    offset: int
    denominator: int


class Resize(Kernel, abstract=True):
    inputs = ("images",)
    #: Whether the position is rounded down to one cell, rather than blending two.
    nearest: ClassVar[bool]

    size: tuple[int, int]
    align_corners: bool = False
    half_pixel_centers: bool = False

    def sampling(self, old: int, new: int) -> Sampling:
        """For an axis that goes from length `old` to length `new`."""
        if self.align_corners and new > 1:
            old, new = old - 1, new - 1
        offset = old if self.half_pixel_centers else 0
        if self.nearest:
            offset += new if self.align_corners else 0
        else:
            offset -= new if self.half_pixel_centers else 0
        return Sampling(2 * old, offset, 2 * new)

    def sources(self, old: int, new: int, dtype: DType = "float32") -> tuple[Array, Array, Array]:
        """For each output cell: the input cells before and after it, and the latter's share."""
        slope, offset, denominator = self.sampling(old, new)
        position = np.arange(new, dtype=np.int64) * slope + offset
        lower, rest = np.divmod(position.clip(0, (old - 1) * denominator), denominator)
        return lower, lower + (rest > 0), (rest / denominator).astype(dtype)

    def infer(self, images: Spec) -> Spec:
        batch, height, width, channels = images.require(*REAL, ndim=4).shape
        if min(height, width, *self.size) < 1:
            raise ValueError(f"cannot resize {height} x {width} pixels to {list(self.size)}")
        return images.with_shape((batch, *self.size, channels))


class ResizeBilinear(Resize):
    """Blends the four nearest pixels."""

    traits = Trait.COPIES
    widen = {"images": "float32"}
    nearest = False


class ResizeNearestNeighbor(Resize):
    """Takes the nearest pixel."""

    nearest = True
