"""Ops that put elements in place by index.

An index out of range raises where it came from the host. Where a backend computed it, which would
take a read-back to check, its entry is skipped.
"""

from texelflow._ops import reduce
from texelflow._ops._arguments import Ints, as_indices, as_terms, attribute, ints, promoted
from texelflow._ops.create import ones, zeros
from texelflow._ops.slicing import stack
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import scatter as kernels
from texelflow.kernels._values import require_in_range

__all__ = [
    "bincount",
    "confusion_matrix",
    "dense_bincount",
    "scatter_nd",
    "sparse_to_dense",
    "tensor_scatter_update",
    "unsorted_segment_sum",
]


def scatter_nd(indices: TensorLike, updates: TensorLike, shape: Ints) -> Tensor:
    """Add slices into zeros, at coordinates that run along the last axis of the indices.

    Indices of rank 1 address the first axis. One out of range raises IndexError if it came from the
    host, and is skipped if a backend computed it.
    """
    return apply(kernels.ScatterNd(ints(shape)), as_indices(indices), updates)


def tensor_scatter_update(tensor: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """A tensor with slices replaced, by indices as in `scatter_nd`. The last of repeats wins."""
    tensor, updates = promoted(tensor, updates)
    return apply(kernels.TensorScatterUpdate(), tensor, as_indices(indices), updates)


def sparse_to_dense(
    sparse_indices: TensorLike,
    sparse_values: TensorLike,
    output_shape: Ints,
    default_value: TensorLike | None = None,
) -> Tensor:
    """Put values, or one scalar, at coordinates. The last of repeats wins.

    Every other element is `default_value`: zero or the empty string, unless given.
    """
    if default_value is None:
        sparse_values = as_tensor(sparse_values)
        default_value = b"" if sparse_values.spec.kind == "string" else False
    kernel = kernels.SparseToDense(ints(output_shape))
    return apply(kernel, as_indices(sparse_indices), *promoted(sparse_values, default_value))


def unsorted_segment_sum(x: TensorLike, segment_ids: TensorLike, num_segments: int) -> Tensor:
    """Add up the slices of x that share an id. The ids cover the leading axes of x.

    Negative ids are skipped, and a segment with no slices is zero.
    """
    return apply(kernels.UnsortedSegmentSum(attribute(num_segments)), x, as_indices(segment_ids))


def bincount(
    x: TensorLike, weights: TensorLike | None = None, minlength: int = 0, *, size: int | None = None
) -> Tensor:
    """How often each non-negative integer occurs, or the sum of its weights.

    There are bins up to the largest value, and at least `minlength`. That takes reading x, so under
    `jit` give their number as `size`; values beyond it are skipped.
    """
    x = as_indices(x)
    x.spec.require("int32")
    if minlength < 0 or (minlength and size is not None):
        raise ValueError(f"bincount takes a minlength from 0 or a size, got {minlength} and {size}")
    if size is None:
        size = max(minlength, int(reduce.max(x)) + 1 if x.size else 0)
    return apply(kernels.Bincount(attribute(size)), x, _weights(weights))


def dense_bincount(
    x: TensorLike, weights: TensorLike | None = None, *, size: int, binary_output: bool = False
) -> Tensor:
    """`bincount` of a vector, or of each row of a matrix. `binary_output` marks the bins in use."""
    kernel = kernels.DenseBincount(attribute(size), binary_output)
    return apply(kernel, as_indices(x), _weights(weights))


def _weights(weights: TensorLike | None) -> TensorLike:
    return zeros(0, "int32") if weights is None else as_terms(weights)


def confusion_matrix(
    labels: TensorLike, predictions: TensorLike, num_classes: int, weights: TensorLike | None = None
) -> Tensor:
    """Element (i, j) counts the examples of class i predicted as j, or sums their weights."""
    labels, predictions = as_indices(labels), as_indices(predictions)
    if labels.shape != predictions.shape:
        raise ValueError(
            f"confusion_matrix needs a prediction for each label, got {predictions.spec} "
            f"for {labels.spec}"
        )
    for classes in (labels, predictions):
        classes.spec.require("int32", min_ndim=1)
        require_in_range(classes._host, num_classes)
    counts = ones(labels.shape, "int32") if weights is None else weights
    counts = as_terms(promoted(counts, at_least="int32")[0])
    return scatter_nd(stack([labels, predictions], -1), counts, (num_classes, num_classes))
