"""Ops that cut tensors apart or join them."""

import builtins
import itertools
from collections.abc import Sequence

from texelflow._base.spec import normalize_axis
from texelflow._ops._arguments import Axes, Ints, attribute, ints, promoted
from texelflow._runtime.dispatch import apply, apply_many
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import slicing as kernels

__all__ = ["concatenate", "flip", "slice", "split", "stack", "strided_slice", "unstack"]


def slice(x: TensorLike, begin: Ints, size: Ints | None = None) -> Tensor:
    """A box of x. Missing `begin` entries are 0; missing sizes, like -1, run to the end."""
    return apply(kernels.Slice(attribute(begin), attribute(size)), x)


def strided_slice(
    x: TensorLike,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int] | None = None,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """TensorFlow's spelling of `x[begin:end:stride, ...]`, with a bit of each mask per entry."""
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return apply(kernels.StridedSlice(ints(begin), ints(end), attribute(strides), *masks), x)


def flip(x: TensorLike, axis: Axes = None) -> Tensor:
    """Reverse the given axes, or all of them."""
    return apply(kernels.Reverse(attribute(axis)), x)


def concatenate(tensors: Sequence[TensorLike], axis: int | None = 0) -> Tensor:
    """Join tensors along an existing axis, or flattened if it is None."""
    parts = promoted(*tensors)
    if axis is None:
        parts, axis = [x.reshape(x.size) for x in parts], 0
    return apply(kernels.Concat(axis), *parts)


def stack(tensors: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    return apply(kernels.Pack(axis), *promoted(*tensors))


def unstack(x: TensorLike, axis: int = 0) -> tuple[Tensor, ...]:
    """One tensor for each index along an axis, which is dropped."""
    return apply_many(kernels.Unpack(axis), x)


def split(x: TensorLike, indices_or_sections: Ints, axis: int = 0) -> list[Tensor]:
    """Cut an axis into a number of equal parts or, as in NumPy, at the given rising indices."""
    x, cuts = as_tensor(x), attribute(indices_or_sections)
    if isinstance(cuts, Sequence):
        length = x.shape[normalize_axis(axis, x.ndim)]
        edges = [0, *(builtins.slice(cut).indices(length)[1] for cut in cuts), length]
        if edges != sorted(edges):
            raise ValueError(f"split: the indices {list(cuts)} must rise")
        cuts = [stop - start for start, stop in itertools.pairwise(edges)]
    return list(apply_many(kernels.SplitV(cuts, axis), x))
