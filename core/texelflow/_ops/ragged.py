"""Ops on ragged tensors. They run on the host, so call them outside `jit`.

A ragged tensor is flat values, and a vector of splits for each ragged axis, outermost first. Row i
runs from splits[i] up to splits[i + 1].
"""

from collections.abc import Sequence

from texelflow._ops._arguments import as_indices, attribute, promoted
from texelflow._runtime.dispatch import apply, apply_many
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels import ragged as kernels

__all__ = ["ragged_gather", "ragged_range", "ragged_tensor_to_tensor"]


def ragged_gather(
    nested_splits: Sequence[TensorLike], values: TensorLike, indices: TensorLike
) -> tuple[list[Tensor], Tensor]:
    """Take rows of a ragged tensor, and return the nested splits and values of the result."""
    inputs = (*nested_splits, values, as_indices(indices))
    *splits, picked = apply_many(kernels.RaggedGather(), *inputs)
    return splits, picked


def ragged_range(
    starts: TensorLike, limits: TensorLike, deltas: TensorLike = 1
) -> tuple[Tensor, Tensor]:
    """The splits and values of one `arange` per row. A scalar argument serves for every row."""
    splits, values = apply_many(kernels.RaggedRange(), *promoted(starts, limits, deltas))
    return splits, values


def ragged_tensor_to_tensor(
    shape: TensorLike,
    values: TensorLike,
    default_value: TensorLike,
    row_partition_tensors: Sequence[TensorLike],
    row_partition_types: Sequence[str] | None = None,
) -> Tensor:
    """Pad and cut a ragged tensor to a shape. A length of -1, or -1 alone, fits the data.

    The partitions are splits, unless their types say otherwise: "ROW_SPLITS", "VALUE_ROWIDS" (the
    row of each item), or first of all "FIRST_DIM_SIZE" (the number of rows, which row ids need).
    """
    partitions = list(map(as_indices, row_partition_tensors))
    types = ["ROW_SPLITS"] * len(partitions) if row_partition_types is None else row_partition_types
    kernel = kernels.RaggedTensorToTensor(attribute(types))
    return apply(kernel, shape, *promoted(values, default_value), *partitions)
