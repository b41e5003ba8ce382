"""Sorting and searching. NaN is the largest value, and equal elements keep their order."""

from typing import Literal

from texelflow._base.kernel import Kernel
from texelflow._base.spec import normalize_axis
from texelflow._ops import reduce
from texelflow._ops._arguments import as_indices, promoted
from texelflow._ops.shape import expand_dims, moveaxis
from texelflow._ops.slicing import flip
from texelflow._runtime.dispatch import apply, apply_many
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import sort as kernels
from texelflow.kernels._values import require_in_range

__all__ = ["argsort", "in_top_k", "lower_bound", "searchsorted", "sort", "topk", "upper_bound"]


def topk(x: TensorLike, k: int = 1, *, sorted: bool = True) -> tuple[Tensor, Tensor]:
    """The k largest elements along the last axis, largest first, and their indices.

    The lowest index wins a tie, and NaN is the largest value. Without `sorted`, a backend may give
    them in any order.
    """
    values, indices = apply_many(kernels.TopK(k, sorted), x)
    return values, indices


def sort(x: TensorLike, axis: int | None = -1, *, descending: bool = False) -> Tensor:
    """The elements in order along an axis, or flattened if it is None. NaN is the largest."""
    x = as_tensor(x)
    values = _ordered(x, axis, descending, indices=False)
    return values.astype("bool") if x.spec.kind == "bool" else values


def argsort(x: TensorLike, axis: int | None = -1, *, descending: bool = False) -> Tensor:
    """The indices that `sort` takes. Equal elements keep their order, in either direction."""
    return _ordered(as_tensor(x), axis, descending, indices=True)


def _ordered(x: Tensor, axis: int | None, descending: bool, indices: bool) -> Tensor:
    if axis is None:
        x, axis = x.reshape(-1), 0
    if normalize_axis(axis, x.ndim) != x.ndim - 1:
        return moveaxis(_ordered(moveaxis(x, axis, -1), -1, descending, indices), -1, axis)
    length = x.shape[-1]
    if descending:
        return topk(x, length)[indices]
    # Flipped before as well as after, so that ties come out in their first order.
    y = flip(topk(flip(x, -1), length)[indices], -1)
    return length - 1 - y if indices else y


def searchsorted(a: TensorLike, v: TensorLike, side: Literal["left", "right"] = "left") -> Tensor:
    """Where each of v belongs in the ascending a: to the left or the right of its equals.

    A vector serves values of any shape. Otherwise each row of v is looked up in its own row of a.
    """
    return _search(kernels.SearchSorted(side), a, v)


def lower_bound(sorted_sequence: TensorLike, values: TensorLike) -> Tensor:
    """The count of elements below each value: `searchsorted` on the left side."""
    return _search(kernels.LowerBound(), sorted_sequence, values)


def upper_bound(sorted_sequence: TensorLike, values: TensorLike) -> Tensor:
    """The count of elements not above each value: `searchsorted` on the right side."""
    return _search(kernels.UpperBound(), sorted_sequence, values)


def _search(kernel: Kernel, sequence: TensorLike, values: TensorLike) -> Tensor:
    sequence, values = promoted(sequence, values, at_least="int32")
    if sequence.ndim == 1 and values.ndim != 1:
        return apply(kernel, sequence, values.reshape(-1)).reshape(values.shape)
    return apply(kernel, sequence, values)


def in_top_k(predictions: TensorLike, targets: TensorLike, k: int = 1) -> Tensor:
    """Whether each target class is among those that `topk` picks from its row of predictions."""
    predictions, targets = as_tensor(predictions), as_indices(targets)
    if predictions.spec.require(min_ndim=1).shape[:-1] != targets.spec.require("int32").shape:
        raise ValueError(
            f"in_top_k needs one target for each row of {predictions.spec}, got {targets.spec}"
        )
    require_in_range(targets._host, predictions.shape[-1])
    return reduce.any(topk(predictions, k)[1] == expand_dims(targets, -1), -1)
