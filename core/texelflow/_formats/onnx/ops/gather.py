"""Ops that pick or place elements by index. A negative index counts from the end."""

import numpy as np

from texelflow._base.spec import normalize_axis, splice
from texelflow._formats.onnx.table import along, cast, chosen, int64, on_the_host, onnx_op
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._ops._arguments import as_indices, unhalved
from texelflow._runtime.tensor import Tensor, from_host


@onnx_op("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    known, axis = on_the_host(indices), normalize_axis(axis, x.ndim)
    if known is not None and not known.ndim:  # A slice, which costs a GPU no pass of its own.
        return x[(*[slice(None)] * axis, int(known))]
    return ops.take(x, indices, axis)


@onnx_op("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = normalize_axis(axis, x.spec.require(ndim=indices.ndim).ndim)
    reached = (slice(None if i == axis else n) for i, n in enumerate(indices.shape))
    return ops.take_along_axis(x[tuple(reached)], indices, axis)


def _places(shape: tuple[int, ...]) -> list[Tensor]:
    return [from_host(places) for places in np.indices(shape, sparse=True)]


def _coordinates(indices: Tensor) -> list[Tensor]:
    return list(ops.unstack(as_indices(indices), -1))


@onnx_op("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return x[(*_places(indices.shape[:-1])[:batch_dims], *_coordinates(indices))]


def _scattered(x: Tensor, index: list[Tensor], updates: Tensor, reduction: str) -> Tensor:
    if not index:  # Each update is for the whole of x.
        every = ops.zeros(updates.shape[: updates.ndim - x.ndim], "int32")
        return _scattered(x[None], [every], updates, reduction)[0]
    if reduction == "mean":
        whole = x.spec.kind == "integer"
        wide, more = (cast(v, "int64") if whole else unhalved(v) for v in (x, updates))
        total = _scattered(wide, index, more, "add")
        count = _scattered(ops.ones_like(wide), index, ops.ones_like(more), "add")
        return cast(total // count if whole else total / count, x.spec.dtype)
    at = x.at[tuple(index)]
    ways = {"none": at.set, "add": at.add, "mul": at.multiply, "min": at.min, "max": at.max}
    y: Tensor = chosen("reduction", reduction, ways)(updates)
    return y


@onnx_op("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return _scattered(x, _coordinates(indices), updates, reduction)


@onnx_op("ScatterElements", "Scatter")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    index = _places(indices.spec.require(ndim=x.ndim).shape)
    index[normalize_axis(axis, x.ndim)] = indices
    return _scattered(x, index, updates, reduction)


@onnx_op("TensorScatter")
def cache_update(
    cache: Tensor,
    new: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    axis = normalize_axis(axis, cache.ndim)
    length, count = cache.shape[axis], new.shape[axis]
    first = ops.zeros(len(cache), "int32") if starts is None else as_indices(starts)
    sources = ops.arange(length) - first.reshape(-1, 1)
    if chosen("mode", mode, {"linear": False, "circular": True}):
        sources = sources % length
    written = (sources >= 0) & (sources < count)
    shape = splice((len(cache), *[1] * (cache.ndim - 1)), axis, length)
    moved = ops.gather(new, sources.clip(0, count - 1), axis, batch_dims=1) if count else cache
    return ops.where(written.reshape(shape), moved, cache)


@onnx_op("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    steps = along(ops.arange(x.shape[time_axis]), time_axis, x.ndim)
    ends = along(as_indices(lengths), batch_axis, x.ndim)
    sources = ops.where(steps < ends, ends - 1 - steps, steps)
    return ops.take_along_axis(x, sources, time_axis)


@onnx_op("OneHot")
def one_hot(indices: Tensor, depth: Known, values: Tensor, *, axis: int = -1) -> Tensor:
    count, axis = int(depth.item()), normalize_axis(axis, indices.ndim + 1)
    places = as_indices(indices) if indices.spec.kind == "integer" else cast(indices, "int32")
    places = ops.expand_dims(ops.where(places < 0, places + count, places), axis)
    return ops.where(places == along(ops.arange(count), axis, places.ndim), values[1], values[0])


@onnx_op("Compress")
def compress(x: Tensor, condition: Known, *, axis: int | None = None) -> Tensor:
    return ops.take(x, np.flatnonzero(condition._read()), axis)


@onnx_op("NonZero", kind="host")
def nonzero(x: Tensor) -> Tensor:
    return int64(np.argwhere(np.atleast_1d(x._read())).T)


@onnx_op("Unique", kind="host")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> list[Tensor]:
    values, *others = ops.unique(
        x.reshape(-1) if axis is None else x,
        return_index=True,
        return_inverse=True,
        return_counts=True,
        axis=axis,
        sorted=bool(sorted),
    )
    return [values, *(int64(y._read()) for y in others)]
