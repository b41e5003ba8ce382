"""How far one array lies from another."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from texelflow._base.spec import Array, Spec

_PICTURE_SIDE = 96


@dataclass(frozen=True)
class Difference:
    """`error` is the largest difference over the largest expected magnitude.

    It is infinite where NaN, infinities, shapes or anything but floats do not match.
    """

    error: float = 0.0
    #: The position of the worst element, and the two values there.
    index: tuple[int, ...] = ()
    got: Any = None
    expected: Any = None
    #: How many elements are NaN on one side only.
    nan_mismatches: int = 0


def largest_finite(x: Array) -> float:
    return float(np.abs(x).max(initial=0, where=np.isfinite(x))) if x.dtype.kind in "fc" else 0.0


def distances(got: Array, expected: Array) -> Array:
    """|got - expected|: 0 for equal specials, and infinite for mismatches that have no size."""
    if expected.dtype.kind not in "fc":
        return np.where(got == expected, 0, np.inf)
    with np.errstate(all="ignore"):
        same = (got == expected) | (np.isnan(got) & np.isnan(expected))
        gap = np.abs(np.subtract(got, expected, dtype=np.result_type(expected, np.float32)))
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def difference(got: Array, expected: Array) -> Difference:
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        return Difference(math.inf, (), Spec.exactly(got), Spec.exactly(expected))
    gaps = distances(got, expected)
    if not gaps.any():
        return Difference()
    index = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    scale = largest_finite(expected)
    nans = int((np.isnan(got) != np.isnan(expected)).sum()) if got.dtype.kind in "fc" else 0
    error = float(gaps[index]) / (scale or 1.0)
    return Difference(error, index, got.item(index), expected.item(index), nans)


def picture(got: Array, expected: Array) -> Array:
    """The largest distance in each cell of a small grid, relative like `Difference.error`.

    A batch of images shows height by width. Anything else shows its last axis across.
    """
    gaps = np.atleast_2d(distances(got, expected)) / (largest_finite(expected) or 1.0)
    grid: Array = gaps.max((0, 3)) if gaps.ndim == 4 else gaps.reshape(-1, gaps.shape[-1])
    for axis, length in enumerate(grid.shape):
        starts = np.arange(0, length, -(-length // _PICTURE_SIDE))
        grid = np.maximum.reduceat(grid, starts, axis)
    return grid
