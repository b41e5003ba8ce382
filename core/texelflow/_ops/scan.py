"""Running totals. With no axis, they run through the flattened tensor."""

from texelflow._ops._arguments import as_terms
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import scan as kernels

__all__ = ["cumprod", "cumsum"]


def cumsum(
    x: TensorLike, axis: int | None = None, *, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """The running sum along an axis, or through the flattened tensor. Bools count as int32.

    `exclusive` leaves each element out of its own sum, and `reverse` starts from the end.
    """
    return _scan(kernels.Cumsum, as_tensor(x), axis, exclusive, reverse)


def cumprod(
    x: TensorLike, axis: int | None = None, *, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """The running product. The arguments are those of `cumsum`."""
    return _scan(kernels.Cumprod, as_tensor(x), axis, exclusive, reverse)


def _scan(
    kernel: type[kernels.Scan], x: Tensor, axis: int | None, exclusive: bool, reverse: bool
) -> Tensor:
    if axis is None:
        x, axis = x.reshape(-1), 0
    return apply(kernel(axis, exclusive, reverse), as_terms(x))
