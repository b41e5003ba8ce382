"""Kernels on sparse tensors: a row of coordinates for each value, and the dense shape."""

import math

import numpy as np

from texelflow._base.dtypes import FLOATS_AND_SHORT, INTEGERS, REAL
from texelflow._base.kernel import HostKernel
from texelflow._base.spec import Array, Shape, Spec, checked_shape, same_dtype
from texelflow.kernels._values import require_in_range, require_sorted_ids


def _require_coordinates(indices: Spec, shape: Spec) -> None:
    if indices.require(*INTEGERS, ndim=2).shape[1:] != shape.require(*INTEGERS, ndim=1).shape:
        raise ValueError(f"each row of indices needs {shape.size} coordinates")


def _dense_shape(indices: Array, shape: Array) -> Shape:
    lengths = checked_shape(tuple(shape.tolist()))
    require_in_range(indices, lengths)
    return lengths


class SparseFillEmptyRows(HostKernel):
    """Puts the default value at the start of each empty row, and orders the values by row.

    Gives the indices, the values, which rows were empty, and where each given value went.
    """

    indexes = ("indices", "dense_shape")
    inputs = ("indices", "values", "dense_shape", "default_value")
    several_outputs = True

    def infer(self, indices: Spec, values: Spec, dense_shape: Spec, default: Spec) -> tuple[()]:
        _require_coordinates(indices, dense_shape)
        if not dense_shape.size:
            raise ValueError("a scalar has no rows to fill")
        if values.shape != indices.shape[:1]:
            raise ValueError(f"expected a vector of {indices.shape[0]} values, got {values}")
        same_dtype(values, default.require(ndim=0))
        return ()

    def compute(
        self, indices: Array, values: Array, dense_shape: Array, default: Array
    ) -> tuple[Array, ...]:
        rows = _dense_shape(indices, dense_shape)[0]
        empty = np.bincount(indices[:, 0], minlength=rows) == 0
        added = np.zeros((empty.sum(), len(dense_shape)), np.int32)
        added[:, 0] = np.flatnonzero(empty)
        all_indices = np.concatenate([indices, added])
        all_values = np.concatenate([values, default.repeat(len(added))])
        order = all_indices[:, 0].argsort(stable=True)
        went = order.argsort()[: len(values)].astype(np.int32)
        return all_indices[order], all_values[order], empty, went


class SparseReshape(HostKernel):
    """Gives the indices under a new shape, and that shape with any -1 worked out.

    Both are int32 if all inputs are, and else int64.
    """

    inputs = ("input_indices", "input_shape", "new_shape")
    several_outputs = True

    def infer(self, indices: Spec, shape: Spec, new_shape: Spec) -> tuple[()]:
        _require_coordinates(indices, shape)
        new_shape.require(*INTEGERS, ndim=1)
        return ()

    def compute(self, indices: Array, shape: Array, new_shape: Array) -> tuple[Array, Array]:
        old, new = _dense_shape(indices, shape), new_shape.tolist()
        size = math.prod(old)
        if size >= 2**63:
            raise ValueError(f"shape {list(old)} has too many cells to number")
        if new.count(-1) == 1 and (known := -math.prod(new)) > 0:
            new[new.index(-1)] = size // known
        if min(new, default=0) < 0 or math.prod(new) != size:
            raise ValueError(f"cannot reshape {list(old)} to {new_shape.tolist()}")
        moved = np.zeros((len(indices), len(new)), np.int64)
        if moved.size and old:
            moved = np.stack(np.unravel_index(np.ravel_multi_index(tuple(indices.T), old), new), 1)
        return moved, np.array(new, np.int64)


class SparseSegmentReduction(HostKernel, abstract=True):
    """Reduces the rows `data[indices]` by their sorted segment ids. An absent id gives 0."""

    indexes = ("indices", "segment_ids")
    inputs = ("data", "indices", "segment_ids")

    def infer(self, data: Spec, indices: Spec, segment_ids: Spec) -> tuple[()]:
        data.require(*REAL, min_ndim=1)
        if indices.require("int32", ndim=1).shape != segment_ids.require("int32").shape:
            raise ValueError("each index needs one segment id")
        return ()

    def _sums(self, data: Array, indices: Array, segment_ids: Array) -> Array:
        require_in_range(indices, len(data))
        require_sorted_ids(segment_ids, "segment ids")
        wide = np.float64 if data.dtype.kind == "f" else data.dtype
        sums = np.zeros((int(segment_ids.max(initial=-1)) + 1, *data.shape[1:]), wide)
        starts = np.flatnonzero(np.diff(segment_ids, prepend=-1))
        with np.errstate(invalid="ignore"):
            sums[segment_ids[starts]] = np.add.reduceat(data[indices], starts, dtype=wide)
        return sums


class SparseSegmentSum(SparseSegmentReduction):
    """Adds up the rows of each segment."""

    def compute(self, data: Array, indices: Array, segment_ids: Array) -> Array:
        with np.errstate(over="ignore"):
            return self._sums(data, indices, segment_ids).astype(data.dtype)


class SparseSegmentMean(SparseSegmentReduction):
    """Averages the rows of each segment. A mean of integers is truncated, as in TensorFlow.js."""

    def infer(self, data: Spec, indices: Spec, segment_ids: Spec) -> tuple[()]:
        return super().infer(data.require(*FLOATS_AND_SHORT), indices, segment_ids)

    @staticmethod
    def _divisors(segment_ids: Array, ndim: int) -> Array:
        return np.bincount(segment_ids).clip(1).reshape(-1, *(1,) * (ndim - 1))

    def compute(self, data: Array, indices: Array, segment_ids: Array) -> Array:
        sums = self._sums(data.astype(np.float64), indices, segment_ids)
        means: Array = sums / self._divisors(segment_ids, data.ndim)
        return means.astype(data.dtype)
