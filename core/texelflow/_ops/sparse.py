"""Ops on sparse tensors. They run on the host, so call them outside `jit`.

A sparse tensor is values, a row of coordinates for each, and the dense shape.
"""

from collections.abc import Sequence

from texelflow._ops._arguments import as_indices, promoted
from texelflow._runtime.dispatch import apply, apply_many
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels import sparse as kernels

__all__ = ["sparse_fill_empty_rows", "sparse_reshape", "sparse_segment_mean", "sparse_segment_sum"]


def sparse_fill_empty_rows(
    indices: TensorLike, values: TensorLike, dense_shape: TensorLike, default_value: TensorLike
) -> tuple[Tensor, ...]:
    """Put a default value at the start of each empty row of a sparse tensor.

    Returns the indices and values ordered by row, which rows were empty, and where each of the
    given values went.
    """
    values, default_value = promoted(values, default_value)
    return apply_many(kernels.SparseFillEmptyRows(), indices, values, dense_shape, default_value)


def sparse_reshape(
    indices: TensorLike, shape: TensorLike, new_shape: TensorLike
) -> tuple[Tensor, Tensor]:
    """A sparse tensor's indices under a new shape, and that shape with any -1 worked out."""
    shapes = (as_indices(x) if isinstance(x, Sequence) and not x else x for x in (shape, new_shape))
    moved, resolved = apply_many(kernels.SparseReshape(), indices, *shapes)
    return moved, resolved


def sparse_segment_sum(data: TensorLike, indices: TensorLike, segment_ids: TensorLike) -> Tensor:
    """Add up the rows `data[indices]` that share a segment id. The ids must be sorted.

    The result has a row for each id up to the last, with zeros for an id that is absent.
    """
    return apply(kernels.SparseSegmentSum(), data, as_indices(indices), as_indices(segment_ids))


def sparse_segment_mean(data: TensorLike, indices: TensorLike, segment_ids: TensorLike) -> Tensor:
    """Average the rows `data[indices]` that share a segment id. See `sparse_segment_sum`."""
    [data] = promoted(data, at_least="float32")
    return apply(kernels.SparseSegmentMean(), data, as_indices(indices), as_indices(segment_ids))
