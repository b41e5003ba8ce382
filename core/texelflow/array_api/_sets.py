"""Sorting, searching and sets. The `unique` functions read values back, so not under `jit`."""

from typing import Literal, NamedTuple

from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def sort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """The elements in order along an axis. It is always stable."""
    return ops.sort(x, axis, descending=descending)


def argsort(
    x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor:
    """The indices that `sort` takes."""
    return ops.argsort(x, axis, descending=descending)


def searchsorted(
    x1: Tensor,
    x2: Tensor | float,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each of x2 belongs in the vector x1, which rises as it is or in `sorter`'s order."""
    return ops.searchsorted(x1 if sorter is None else ops.take(x1, sorter), x2, side)


def isin(x1: Tensor | complex, x2: Tensor | complex, /, *, invert: bool = False) -> Tensor:
    """Whether each element of x1 equals one of x2."""
    return ops.isin(x1, x2, invert=invert)


def unique_all(x: Tensor, /) -> UniqueAllResult:
    """The sorted distinct values, their first places, which one each element is, and their counts.

    Each NaN is distinct.
    """
    flat = x.reshape(x.size)
    _, codes = ops.unique(flat, return_inverse=True)
    codes = ops.where(flat == flat, codes, ops.arange(x.size, 2 * x.size))
    _, first, inverse, counts = ops.unique(
        codes, return_index=True, return_inverse=True, return_counts=True
    )
    return UniqueAllResult(ops.gather(flat, first), first, inverse.reshape(x.shape), counts)


def unique_counts(x: Tensor, /) -> UniqueCountsResult:
    """The values and the counts of `unique_all`."""
    found = unique_all(x)
    return UniqueCountsResult(found.values, found.counts)


def unique_inverse(x: Tensor, /) -> UniqueInverseResult:
    """The values of `unique_all`, and which one each element is."""
    found = unique_all(x)
    return UniqueInverseResult(found.values, found.inverse_indices)


def unique_values(x: Tensor, /) -> Tensor:
    """The values of `unique_all`."""
    return unique_all(x).values
