"""Ops whose values decide their size. They read those values back, so call them outside `jit`."""

import math
from typing import Any

import numpy as np

from texelflow._base.spec import Array, normalize_axis
from texelflow._ops._arguments import as_indices, promoted
from texelflow._ops.gather import gather
from texelflow._runtime.dispatch import apply, apply_many
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor, from_host
from texelflow.kernels import sets as kernels
from texelflow.kernels._values import first_places, slice_ranks

__all__ = ["argwhere", "boolean_mask", "broadcast_args", "nonzero", "setdiff1d", "unique"]


def argwhere(x: TensorLike) -> Tensor:
    """The coordinates of the elements that are not zero, one row each."""
    return from_host(np.argwhere(as_tensor(x).numpy()))


def nonzero(x: TensorLike) -> tuple[Tensor, ...]:
    """The coordinates of the elements that are not zero, as one vector per axis."""
    x = as_tensor(x)
    x.spec.require(min_ndim=1)
    return tuple(map(from_host, np.nonzero(x.numpy())))


def boolean_mask(x: TensorLike, mask: TensorLike, axis: int = 0) -> Tensor:
    """The slices where the mask is true. It covers x's axes from `axis` on, which become one."""
    x, mask = as_tensor(x), as_tensor(mask)
    mask.spec.require("bool", min_ndim=1)
    start = normalize_axis(axis, x.ndim)
    end = start + mask.ndim
    if x.shape[start:end] != mask.shape:
        raise ValueError(f"boolean_mask: {mask.spec} does not fit {x.spec} at axis {axis}")
    slices = x.reshape(*x.shape[:start], math.prod(mask.shape), *x.shape[end:])
    return gather(slices, np.flatnonzero(mask.numpy()), start)


def unique(
    x: TensorLike,
    *,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or the distinct slices along an axis. All NaNs count as one value.

    They come sorted, or in first-seen order with `sorted=False`. The flags make the result a tuple,
    and add where each first appears, the indices that rebuild x, and how often each appears.
    """
    x = as_tensor(x)
    along = axis or 0
    values, codes = apply_many(kernels.Unique(along), x.reshape(-1) if axis is None else x)
    inverse: Array = codes.numpy()
    if sorted:
        ranks = slice_ranks(values.numpy(), along)
        values, inverse = gather(values, ranks.argsort(), along), ranks[inverse]
    extras = [
        *([first_places(inverse)] if return_index else []),
        *([inverse.reshape(x.shape if axis is None else -1)] if return_inverse else []),
        *([np.bincount(inverse)] if return_counts else []),
    ]
    return (values, *map(from_host, extras)) if extras else values


def setdiff1d(x: TensorLike, y: TensorLike, *, assume_unique: bool = False) -> Tensor:
    """The distinct elements of x that are not in y, sorted.

    With `assume_unique`, they keep their order and their repeats.
    """
    x, y = promoted(x, y)
    values: Tensor = x.reshape(-1) if assume_unique else unique(x)
    return boolean_mask(values, np.isin(values.numpy(), y.numpy(), invert=True))


def broadcast_args(s0: TensorLike, s1: TensorLike) -> Tensor:
    """The shape that two shapes, given as int32 vectors, broadcast to."""
    return apply(kernels.BroadcastArgs(), as_indices(s0), as_indices(s1))
