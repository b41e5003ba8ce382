"""Ops that cut tensors apart or join them."""

import builtins
import itertools
import operator
from collections.abc import Sequence

from texelflow._base.spec import normalize_axis
from texelflow._ops._arguments import Axes, Ints, attribute, ints, listed, promoted
from texelflow._ops._windows import Span, as_position, cut, is_traced, placed
from texelflow._runtime.dispatch import apply, apply_many, infer
from texelflow._runtime.tensor import Tensor, TensorLike, TracingError, as_tensor
from texelflow.kernels import slicing as kernels

__all__ = ["concatenate", "flip", "slice", "span", "split", "stack", "strided_slice", "unstack"]


def slice(x: TensorLike, begin: Ints | TensorLike, size: Ints | None = None) -> Tensor:
    """A box of x. Missing `begin` entries are 0; missing sizes, like -1, run to the end.

    Under `jit`, a `begin` may be traced where its size is given. It then works as in `span`.
    """
    starts = listed(begin)
    if not any(map(is_traced, starts)):
        return apply(kernels.Slice(attribute(begin), attribute(size)), x)
    x, sizes = as_tensor(x), () if size is None else ints(size)
    box = kernels.Slice(tuple(0 if is_traced(i) else operator.index(i) for i in starts), sizes)
    infer(box, [x.spec])
    spans = [Span(taken.start, len(taken)) for taken in box.ranges(x.shape)]
    for axis, start in enumerate(starts):
        if is_traced(start):
            if axis >= len(sizes) or sizes[axis] < 0:
                raise TracingError(f"slice: axis {axis} has a traced begin, so it needs a size")
            spans[axis] = placed(span(start, sizes[axis]), x.shape[axis])
    return cut(x, spans)


def span(start: int | TensorLike, size: int) -> Span:
    """For an index, in place of `start : start + size`, where `start` may be any traced scalar.

    Places outside the axis raise IndexError if the host knows the start. Otherwise they read as
    zeros, and updates skip them.
    """
    if operator.index(size) < 0:
        raise ValueError(f"span: the size cannot be negative, got {size}")
    return Span(as_position(start), operator.index(size))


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
        edges = [0, *(builtins.slice(at).indices(length)[1] for at in cuts), length]
        if edges != sorted(edges):
            raise ValueError(f"split: the indices {list(cuts)} must rise")
        cuts = [stop - start for start, stop in itertools.pairwise(edges)]
    return list(apply_many(kernels.SplitV(cuts, axis), x))
