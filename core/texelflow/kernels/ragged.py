"""Kernels on ragged tensors: flat values, and for each ragged axis a vector that cuts them in rows.

Row i of a vector of splits runs from splits[i] up to splits[i + 1].
"""

from typing import Literal

import numpy as np

from texelflow._base.dtypes import REAL
from texelflow._base.kernel import HostKernel
from texelflow._base.spec import Array, Spec, broadcast_shapes, same_dtype
from texelflow.kernels._values import (
    require_in_range,
    require_sorted_ids,
    require_splits,
    rows_and_columns,
    splits_of,
)


class RaggedGather(HostKernel):
    """Takes rows of a ragged tensor. Gives the nested splits, and then the values."""

    indexes = ("params_nested_splits", "indices")
    inputs = ("params_nested_splits[]", "params_dense_values", "indices")
    several_outputs = True

    output_ragged_rank: int | None = None

    def infer(self, *specs: Spec) -> tuple[()]:
        if len(specs) < 3:
            raise ValueError("at least one vector of splits is needed")
        *nested, values, indices = specs
        for splits in nested:
            splits.require("int32", ndim=1)
        values.require(min_ndim=1)
        rank = len(nested) + indices.require("int32").ndim - 1
        if self.output_ragged_rank not in (None, rank):
            raise ValueError(f"the result has {rank} ragged axes, not {self.output_ragged_rank}")
        return ()

    def compute(self, *arrays: Array) -> tuple[Array, ...]:
        *nested, values, indices = arrays
        counts = [len(splits) - 1 for splits in nested[1:]] + [len(values)]
        for splits, count in zip(nested, counts, strict=True):
            require_splits(splits, count)
        require_in_range(indices, len(nested[0]) - 1)
        outputs = [
            np.arange(np.prod(indices.shape[:axis]) + 1) * indices.shape[axis]
            for axis in range(1, indices.ndim)
        ]
        picks = indices.ravel()
        for splits in nested:
            outputs.append(splits_of(splits[picks + 1] - splits[picks]))
            rows, columns = rows_and_columns(outputs[-1])
            picks = splits[picks][rows] + columns
        # A scalar index picks one row, which needs no outer splits.
        return (*(y.astype(np.int32) for y in outputs[0 if indices.ndim else 1 :]), values[picks])


class RaggedRange(HostKernel):
    """Makes one range for each row. Gives the splits and the values."""

    inputs = ("starts", "limits", "deltas")
    several_outputs = True

    def infer(self, starts: Spec, limits: Spec, deltas: Spec) -> tuple[()]:
        same_dtype(starts.require(*REAL), limits, deltas)
        shapes = {x.shape for x in (starts, limits, deltas)} - {()}
        if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
            raise ValueError("starts, limits and deltas must be scalars, or vectors of one length")
        return ()

    @np.errstate(over="ignore")
    def compute(self, starts: Array, limits: Array, deltas: Array) -> tuple[Array, Array]:
        dtype = starts.dtype
        bounds = np.stack(np.broadcast_arrays(starts, limits, deltas)).reshape(3, -1)
        if not (np.isfinite(bounds).all() and bounds[2].all()):
            raise ValueError("starts, limits and deltas must be finite, and no delta can be 0")
        if dtype.kind == "f":  # Counted in float32, 0.3 / 0.1 is 3 as its author meant.
            starts, limits, deltas = bounds.astype(np.promote_types(dtype, np.float32))
            counts = np.ceil((limits - starts) / deltas)
        else:
            first, last, step = bounds.astype(object)
            counts, (starts, _, deltas) = -((first - last) // step), bounds.astype(np.int64)
        splits = splits_of(counts.clip(0, 2**31).astype(np.int64))
        rows, columns = rows_and_columns(splits)
        return splits.astype(np.int32), (starts[rows] + columns * deltas[rows]).astype(dtype)


class RaggedTensorToTensor(HostKernel):
    """Pads and cuts a ragged tensor to `shape`. A length of -1, or a scalar -1, fits the data."""

    indexes = ("shape", "row_partition_tensors")
    inputs = ("shape", "values", "default_value", "row_partition_tensors[]")

    row_partition_types: tuple[Literal["FIRST_DIM_SIZE", "VALUE_ROWIDS", "ROW_SPLITS"], ...]

    @property
    def _ragged_types(self) -> tuple[str, ...]:
        types = self.row_partition_types
        return types[1:] if types[:1] == ("FIRST_DIM_SIZE",) else types

    def infer(self, shape: Spec, values: Spec, default: Spec, *partitions: Spec) -> tuple[()]:
        types, ragged = self.row_partition_types, self._ragged_types
        if len(types) != len(partitions):
            raise ValueError(f"{len(partitions)} row partitions cannot have the types {types}")
        if not ragged or "FIRST_DIM_SIZE" in ragged or types[0] == "VALUE_ROWIDS":
            raise ValueError(
                "row partitions must start with ROW_SPLITS, or with FIRST_DIM_SIZE and one more, "
                f"got {types}"
            )
        for kind, partition in zip(types, partitions, strict=True):
            partition.require("int32", ndim=0 if kind == "FIRST_DIM_SIZE" else 1)
        rank = len(ragged) + values.require(min_ndim=1).ndim
        if shape.require("int32").shape not in ((), (rank,)):
            raise ValueError(f"the ragged tensor has rank {rank}, so shape needs as many lengths")
        same_dtype(values, default)
        if broadcast_shapes(values.shape[1:], default.shape) != values.shape[1:]:
            raise ValueError(f"the default must broadcast to one value, {list(values.shape[1:])}")
        return ()

    def _nested_splits(self, count: int, partitions: tuple[Array, ...]) -> list[Array]:
        first = partitions[0]
        rows, nested = len(first) - 1 if first.ndim else int(first), []
        if rows < 0:
            raise ValueError("the first row partition gives a negative number of rows")
        for kind, cuts in zip(self._ragged_types, partitions[1 - first.ndim :], strict=True):
            if kind == "VALUE_ROWIDS":
                require_sorted_ids(cuts, "row ids")
                require_in_range(cuts, rows)
                cuts = splits_of(np.bincount(cuts, minlength=rows))
            if len(cuts) != rows + 1:
                raise ValueError(f"{rows} rows need {rows + 1} splits, got {len(cuts)}")
            rows = int(cuts[-1])
            require_splits(cuts, rows)
            nested.append(cuts)
        if rows != count:
            raise ValueError(f"the row partitions cover {rows} values, but there are {count}")
        return nested

    def _sources(self, shape: Array, values: Spec, partitions: tuple[Array, ...]) -> Array:
        """For each cell of the outer and ragged axes, which value lands there, or -1."""
        nested = self._nested_splits(values.shape[0], partitions)
        fitting = [len(nested[0]) - 1, *(np.diff(s).max(initial=0) for s in nested)]
        if (shape < -1).any() or (not shape.ndim and shape != -1):
            raise ValueError(f"shape must list lengths or -1, got {shape.tolist()}")
        lengths = np.where(shape < 0, [*fitting, *values.shape[1:]], shape).tolist()
        if tuple(lengths[len(fitting) :]) != values.shape[1:]:
            raise ValueError(f"shape {shape.tolist()} must end in {list(values.shape[1:])}")
        cells = np.arange(fitting[0])
        fits = cells < lengths[0]
        for splits, length in zip(nested, lengths[1:], strict=False):
            rows, columns = rows_and_columns(splits)
            cells, fits = cells[rows] * length + columns, fits[rows] & (columns < length)
        sources = np.full(lengths[: len(fitting)], -1)
        sources.reshape(-1)[cells[fits]] = np.flatnonzero(fits)
        return sources

    def compute(self, shape: Array, values: Array, default: Array, *partitions: Array) -> Array:
        table = np.concatenate([values, np.broadcast_to(default, (1, *values.shape[1:]))])
        return table.take(self._sources(shape, Spec.of(values), partitions), 0)
