"""Kernels that put elements in place by index.

An index out of range raises where it came from the host, and is skipped where a backend made it.
"""

from collections.abc import Sequence

import numpy as np

from texelflow._base.dtypes import NUMERIC, REAL
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Array, Shape, Spec, checked_shape, same_dtype
from texelflow.kernels._values import require_in_range


def coordinate_axes(indices: Shape) -> tuple[Shape, int]:
    """The shape of the entries, and the coordinates in each: below rank 2 there is one."""
    return (indices, 1) if len(indices) < 2 else (indices[:-1], indices[-1])


def _require_slices(shape: Shape, indices: Spec, updates: Spec) -> None:
    entries, depth = coordinate_axes(indices.require("int32", min_ndim=1).shape)
    if depth > len(shape):
        raise ValueError(f"{depth} coordinates are too many for the shape {list(shape)}")
    if updates.shape != (expected := entries + shape[depth:]):
        raise ValueError(f"updates for the shape {list(shape)} must have shape {list(expected)}")
    if 0 in shape[:depth] and 0 not in entries:
        raise IndexError(f"no index lies within the shape {list(shape)}")


def _require_inside(shape: Shape, indices: Array | None) -> None:
    if indices is not None:
        require_in_range(indices, shape[0] if indices.ndim < 2 else shape[: indices.shape[-1]])


class ScatterNd(Kernel):
    """Adds slices into zeros, at coordinates that run along the last axis of the indices."""

    indexes = ("indices",)
    inputs = ("indices", "updates")

    shape: tuple[int, ...]

    def infer(self, indices: Spec, updates: Spec) -> Spec:
        _require_slices(checked_shape(self.shape), indices, updates.require("bool", *NUMERIC))
        return updates.with_shape(self.shape)

    def check_values(self, specs: Sequence[Spec], values: Sequence[Array | None]) -> None:
        _require_inside(self.shape, values[0])


class TensorScatterUpdate(Kernel):
    """Replaces slices of a tensor. Of several updates to one place, the last wins."""

    indexes = ("indices",)
    traits = Trait.MOVES
    inputs = ("tensor", "indices", "updates")

    def infer(self, tensor: Spec, indices: Spec, updates: Spec) -> Spec:
        same_dtype(tensor, updates)
        _require_slices(tensor.shape, indices, updates)
        return tensor

    def check_values(self, specs: Sequence[Spec], values: Sequence[Array | None]) -> None:
        _require_inside(specs[0].shape, values[1])


class SparseToDense(Kernel):
    """Puts values, or one value, at coordinates. Of several at one place, the last wins."""

    indexes = ("sparse_indices",)
    traits = Trait.MOVES
    inputs = ("sparse_indices", "sparse_values", "default_value")

    output_shape: tuple[int, ...]

    def infer(self, sparse_indices: Spec, sparse_values: Spec, default_value: Spec) -> Spec:
        entries, depth = coordinate_axes(sparse_indices.require("int32").shape or (1,))
        if len(entries) > 1 or depth != len(checked_shape(self.output_shape)):
            rank = len(self.output_shape)
            raise ValueError(f"the indices must be a list of entries with {rank} coordinates each")
        if sparse_values.shape not in ((), entries):
            raise ValueError(f"expected one scalar, or {entries[0]} values, got {sparse_values}")
        return Spec(self.output_shape, same_dtype(sparse_values, default_value.require(ndim=0)))

    def check_values(self, specs: Sequence[Spec], values: Sequence[Array | None]) -> None:
        _require_inside(self.output_shape, values[0])


class UnsortedSegmentSum(Kernel):
    """Adds up the slices of x that share an id. Negative ids are always skipped.

    The shape of x starts with that of the ids, and one axis of `num_segments` takes the place of
    those. A segment without slices is 0. An id that is too large is skipped; only one that a
    backend computed gets that far.
    """

    indexes = ("segment_ids",)
    traits = Trait.SUMS
    inputs = ("x", "segment_ids")
    widen = {"x": "int32"}

    num_segments: int

    def infer(self, x: Spec, segment_ids: Spec) -> Spec:
        rank = segment_ids.require("int32").ndim
        if x.require(*NUMERIC).shape[:rank] != segment_ids.shape:
            raise ValueError("the shape of x must start with that of the segment ids")
        return x.with_shape(checked_shape((self.num_segments, *x.shape[rank:])))

    def check_values(self, specs: Sequence[Spec], values: Sequence[Array | None]) -> None:
        ids = values[1]
        if ids is not None and (largest := np.max(ids, initial=-1)) >= self.num_segments:
            raise IndexError(f"segment id {largest} is not below num_segments {self.num_segments}")


class Counting(Kernel, abstract=True):
    """Adds each weight to the bin that x names. Empty weights count as ones.

    Values of `size` and more are always skipped.
    """

    indexes = ("x",)
    inputs = ("x", "weights")
    widen = {"weights": "int32"}

    size: int

    def batch_shape(self, x: Shape) -> Shape:
        """The leading axes of x that are counted apart."""
        return ()

    def infer(self, x: Spec, weights: Spec) -> Spec:
        if weights.require(*REAL).size and weights.shape != x.shape:
            raise ValueError("the weights must be empty, or have the shape of x")
        batch = self.batch_shape(x.require("int32").shape)
        return weights.with_shape(checked_shape((*batch, self.size)))

    def check_values(self, specs: Sequence[Spec], values: Sequence[Array | None]) -> None:
        if values[0] is not None and (smallest := np.min(values[0], initial=0)) < 0:
            raise ValueError(f"only non-negative values can be counted, got {smallest}")


class Bincount(Counting):
    """Counts all of x together."""


class DenseBincount(Counting):
    """Counts a vector, or each row of a matrix. `binary_output` gives 1 for any bin in use."""

    binary_output: bool = False

    def batch_shape(self, x: Shape) -> Shape:
        if len(x) not in (1, 2):
            raise ValueError(f"expected rank 1 or 2, got rank {len(x)}")
        return x[:-1]
