"""Reductions and running totals, where the standard's arguments are not those of the ops."""

from collections.abc import Callable

from texelflow._base.spec import normalize_axis, splice
from texelflow._ops import every as ops
from texelflow._ops._arguments import Axes
from texelflow._runtime.tensor import Tensor
from texelflow.array_api._dtypes import DataType, kept


def in_dtype(dtype: DataType | None, total: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return total(x) if dtype is None else total(x.astype(kept(dtype))).astype(kept(dtype))


def sum(
    x: Tensor, /, *, axis: Axes = None, dtype: DataType | None = None, keepdims: bool = False
) -> Tensor:
    """The sum, in `dtype` if one is given. Else bools and short integers count as 32 bits."""
    return in_dtype(dtype, lambda x: ops.sum(x, axis, keepdims=keepdims), x)


def prod(
    x: Tensor, /, *, axis: Axes = None, dtype: DataType | None = None, keepdims: bool = False
) -> Tensor:
    """The product, in the dtype of `sum`."""
    return in_dtype(dtype, lambda x: ops.prod(x, axis, keepdims=keepdims), x)


def var(
    x: Tensor, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """Squared distances from the mean, divided by their count less `correction`."""
    return ops.var(x, axis, ddof=correction, keepdims=keepdims)


def std(
    x: Tensor, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """The square root of `var`."""
    return ops.std(x, axis, ddof=correction, keepdims=keepdims)


def count_nonzero(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """How many elements are not zero."""
    return ops.count_nonzero(x, axis, keepdims=keepdims)


def _running(
    scan: Callable[[Tensor, int], Tensor],
    x: Tensor,
    axis: int | None,
    dtype: DataType | None,
    initial: int | None,
) -> Tensor:
    if axis is None and x.ndim > 1:
        raise ValueError(f"a running total of {x.spec} needs an axis")
    x = x if x.ndim else x.reshape(1)
    along = normalize_axis(axis or 0, x.ndim)
    if initial is not None:
        x = ops.concatenate([ops.full(splice(x.shape, along, 1), initial, x.dtype), x], along)
    return in_dtype(dtype, lambda x: scan(x, along), x)


def cumulative_sum(
    x: Tensor,
    /,
    *,
    axis: int | None = None,
    dtype: DataType | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sum, led by 0 with `include_initial`."""
    return _running(ops.cumsum, x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: Tensor,
    /,
    *,
    axis: int | None = None,
    dtype: DataType | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running product, led by 1 with `include_initial`."""
    return _running(ops.cumprod, x, axis, dtype, 1 if include_initial else None)
