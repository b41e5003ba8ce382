"""Functions that rearrange elements, where the standard's arguments are not those of the ops."""

from texelflow._base import spec
from texelflow._ops import every as ops
from texelflow._ops._arguments import Ints
from texelflow._runtime.tensor import Tensor


def broadcast_shapes(*shapes: spec.Shape) -> spec.Shape:
    """The shape that these broadcast to."""
    return spec.broadcast_shapes(*shapes)


def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    """Each tensor in the shape that all broadcast to."""
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return tuple(ops.broadcast_to(x, shape) for x in arrays)


def expand_dims(x: Tensor, /, axis: Ints = 0) -> Tensor:
    """Insert axes of length 1 at these positions of the result. One outside raises IndexError."""
    axes = tuple(axis) if isinstance(axis, tuple | list) else (axis,)
    try:
        return ops.expand_dims(x, axis)
    except ValueError as error:
        rank = x.ndim + len(axes)
        if all(i in range(-rank, rank) for i in axes):
            raise
        raise IndexError(f"expand_dims: {error}") from None


def matrix_transpose(x: Tensor, /) -> Tensor:
    """Exchange the last two axes."""
    return x.mT


def reshape(x: Tensor, /, shape: Ints, *, copy: bool | None = None) -> Tensor:
    """The same elements in another shape. Tensors never change, so `copy` has no effect."""
    return ops.reshape(x, shape)


def diff(
    x: Tensor,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """The differences of neighbours along an axis, taken n times."""
    return ops.diff(x, n, axis, prepend=prepend, append=append)


def clip(
    x: Tensor, /, min: Tensor | float | None = None, max: Tensor | float | None = None
) -> Tensor:
    """x within the bounds, in its own dtype."""
    return ops.clip(x, min, max).astype(x.dtype)
