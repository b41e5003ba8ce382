"""Ops that pick elements by index.

An index out of range raises IndexError where it came from the host. Where a backend computed it,
which would take a read-back to check, the result there is zero.
"""

import math

import numpy.typing as npt

from texelflow._base.dtypes import DTYPES, KEPT_DTYPES, as_dtype
from texelflow._base.spec import broadcast_shapes, checked_shape, normalize_axis, splice
from texelflow._ops._arguments import Ints, as_indices, attribute, ints
from texelflow._ops._indexing import from_the_start
from texelflow._ops.shape import broadcast_to, moveaxis
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import gather as kernels
from texelflow.kernels._values import require_in_range

__all__ = ["gather", "gather_nd", "one_hot", "take", "take_along_axis", "unravel_index"]


def gather(x: TensorLike, indices: TensorLike, axis: int = 0, batch_dims: int = 0) -> Tensor:
    """Take slices along an axis. The first `batch_dims` axes of x and the indices are paired.

    An index outside the axis, a negative one included, raises IndexError if it came from the host,
    and gives zeros if a backend computed it.
    """
    return apply(kernels.GatherV2(axis, batch_dims), x, as_indices(indices))


def take(x: TensorLike, indices: TensorLike, axis: int | None = None) -> Tensor:
    """NumPy's `gather`: negative indices count from the end, and no axis means the flat tensor."""
    x = as_tensor(x).reshape(-1) if axis is None else as_tensor(x)
    axis = normalize_axis(axis or 0, x.ndim)
    return gather(x, from_the_start(indices, x.shape[axis]), axis)


def gather_nd(x: TensorLike, indices: TensorLike) -> Tensor:
    """Take slices by coordinates, which run along the last axis of the indices. See `gather`."""
    return apply(kernels.GatherNd(), x, as_indices(indices))


def one_hot(
    indices: TensorLike,
    depth: int,
    on_value: float = 1,
    off_value: float = 0,
    dtype: npt.DTypeLike = "float32",
) -> Tensor:
    """Add a last axis of length `depth` with `on_value` at each index that lies within it."""
    kernel = kernels.OneHot(depth, on_value, off_value, attribute(as_dtype(dtype)))
    return apply(kernel, as_indices(indices))


def take_along_axis(x: TensorLike, indices: TensorLike, axis: int | None = -1) -> Tensor:
    """Pick from each line along an axis by that line's own indices, such as those of `argsort`.

    The indices have the rank of x, and the other axes broadcast. None means the flat tensor.
    """
    x, indices = as_tensor(x).reshape(-1) if axis is None else as_tensor(x), as_indices(indices)
    if indices.ndim != x.ndim:
        raise ValueError(f"take_along_axis: the indices {indices.spec} need the rank of {x.spec}")
    axis = normalize_axis(axis or 0, x.ndim)
    lines = broadcast_shapes(splice(x.shape, axis), splice(indices.shape, axis))
    x, indices = (moveaxis(t, axis, -1) for t in (x, from_the_start(indices, x.shape[axis])))
    x, indices = (broadcast_to(t, (*lines, t.shape[-1])) for t in (x, indices))
    return moveaxis(gather(x, indices, len(lines), len(lines)), -1, axis)


def unravel_index(indices: TensorLike, shape: Ints) -> tuple[Tensor, ...]:
    """The coordinates of places in a flattened tensor of this shape, such as `argmax` gives."""
    places, lengths = as_indices(indices), checked_shape(ints(shape))
    places.spec.require("int32")
    if math.prod(lengths) > DTYPES["int32"].max:
        places = as_tensor(indices).astype(KEPT_DTYPES["int64"])
    require_in_range(places._host, math.prod(lengths))
    # The first coordinate does not wrap round, so a computed place outside stays outside.
    wholes = [places // math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))]
    others = (i % n for i, n in zip(wholes[1:], lengths[1:], strict=True))
    return tuple(map(as_indices, (*wholes[:1], *others)))
