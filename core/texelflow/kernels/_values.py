"""Checks and index arithmetic on host values, which several families share."""

import numpy as np

from texelflow._base.dtypes import DTYPES, DType
from texelflow._base.spec import Array, Shape


def require_element(dtype: DType, *values: float) -> None:
    """Raise if an integer dtype cannot hold one of these."""
    info = DTYPES[dtype]
    for value in values if info.kind == "integer" else ():
        if not info.min <= value < info.max + 1:
            raise ValueError(f"{value} does not fit in {dtype}")


def require_in_range(indices: Array | None, lengths: int | Shape) -> None:
    """Raise for an index outside [0, length). Several lengths apply along the last axis."""
    if indices is not None and (outside := (indices < 0) | (indices >= np.array(lengths))).any():
        at = tuple(np.argwhere(outside)[0].tolist())
        length = lengths if isinstance(lengths, int) else lengths[at[-1]]
        raise IndexError(f"index {indices[at]} at {list(at)} is outside an axis of length {length}")


def require_splits(splits: Array, count: int) -> None:
    """Raise unless the splits cut `count` items into rows."""
    if not splits.size or splits[0] != 0 or splits[-1] != count or (splits[1:] < splits[:-1]).any():
        shown = np.array2string(splits, separator=", ", threshold=12)
        raise ValueError(f"splits must run from 0 to {count} and never fall, got {shown}")


def require_sorted_ids(ids: Array, what: str) -> None:
    if ids.size and (ids[0] < 0 or (ids[1:] < ids[:-1]).any()):
        raise ValueError(f"{what} must be sorted and not negative")


def splits_of(lengths: Array) -> Array:
    splits = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    if splits[-1] >= 2**31:
        raise ValueError("the result would have more values than int32 can count")
    return splits


def rows_and_columns(splits: Array) -> tuple[Array, Array]:
    """The row of each item, and its place in that row."""
    rows = np.repeat(np.arange(len(splits) - 1), np.diff(splits))
    return rows, np.arange(len(rows)) - splits[rows]


def slice_ranks(x: Array, axis: int) -> Array:
    """The place of each slice along `axis` among the distinct ones, sorted. NaN equals NaN."""
    if not x.size:
        return np.zeros(x.shape[axis], np.intp)
    codes = np.unique(np.moveaxis(x, axis, 0).ravel(), return_inverse=True)[1]
    if x.size > x.shape[axis]:
        codes = np.unique(codes.reshape(x.shape[axis], -1), return_inverse=True, axis=0)[1]
    return codes.ravel()


def first_places(codes: Array) -> Array:
    """Where each distinct code first appears, by rising code."""
    return np.unique(codes, return_index=True)[1]
