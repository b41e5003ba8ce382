"""ScatterNd, SparseToDense and the bincounts are differentiated through these two."""

import math

from texelflow._base.spec import Shape
from texelflow._ops import every as ops
from texelflow._rules.complex import on_complex, part_by_part
from texelflow._rules.gather import flat_positions
from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullback, Pullbacks
from texelflow.kernels.scatter import (
    Counting,
    DenseBincount,
    ScatterNd,
    SparseToDense,
    TensorScatterUpdate,
    UnsortedSegmentSum,
    coordinate_axes,
)

SIMPLIFICATIONS.register(UnsortedSegmentSum, when=on_complex)(part_by_part)


def _slots(indices: Tensor, shape: Shape) -> tuple[Tensor, Shape]:
    """Each entry's slice as one number, and the axes that those numbers run through."""
    entries, depth = coordinate_axes(indices.shape)
    axes = shape[:depth]
    return indices.reshape(entries) if depth == 1 else flat_positions(indices, axes), axes


@DECOMPOSITIONS.register(ScatterNd)
def scatter_nd(k: ScatterNd, indices: Tensor, updates: Tensor) -> Tensor:
    slots, axes = _slots(indices, k.shape)
    y = ops.unsorted_segment_sum(updates, slots, math.prod(axes)).reshape(k.shape)
    return y > 0 if updates.spec.dtype == "bool" else y


@DECOMPOSITIONS.register(TensorScatterUpdate)
def update(k: TensorScatterUpdate, tensor: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    if not updates.size:
        return tensor
    slots, axes = _slots(indices, tensor.shape)
    inner = tensor.shape[len(axes) :]
    # Negated, so that the largest come in ascending order, with repeats in their own order.
    negated, order = ops.topk(-ops.maximum(slots.reshape(-1), -1), slots.size)
    ascending, every = -negated, ops.arange(math.prod(axes))
    last = ops.maximum(ops.upper_bound(ascending, every) - 1, 0)
    replaced = (ops.gather(ascending, last) == every).reshape(axes + (1,) * len(inner))
    sources = ops.gather(order, last).reshape(axes)
    return ops.where(replaced, ops.gather(updates.reshape(slots.size, *inner), sources), tensor)


@DECOMPOSITIONS.register(SparseToDense)
def sparse_to_dense(k: SparseToDense, indices: Tensor, values: Tensor, default: Tensor) -> Tensor:
    indices = indices if indices.ndim else indices.reshape(1)
    background = ops.broadcast_to(default, k.output_shape)
    if not background.size:
        return background
    values = values if values.ndim else ops.broadcast_to(values, len(indices))
    return ops.tensor_scatter_update(background, indices, values)


@DECOMPOSITIONS.register(Counting)
def bincount(k: Counting, x: Tensor, weights: Tensor) -> Tensor:
    batch, dtype = k.batch_shape(x.shape), weights.dtype
    bins = x + ops.arange(len(x)).reshape(len(x), 1) * k.size if batch else x
    bins = ops.where((x >= 0) & (x < k.size), bins, -1)
    binary = isinstance(k, DenseBincount) and k.binary_output
    terms = weights if weights.size and not binary else ops.ones(x.shape, "int32")
    y = ops.unsorted_segment_sum(terms, bins, math.prod(batch) * k.size).reshape(*batch, k.size)
    return (y > 0 if binary else y).astype(dtype)


@GRADIENTS.register(UnsortedSegmentSum)
def segment_sum_gradient(k: UnsortedSegmentSum, y: Tensor, x: Tensor, ids: Tensor) -> Pullback:
    # Computed, so that a negative id gathers zeros, where one from the host would be refused.
    return lambda dy: ops.gather(dy, ops.maximum(ids, -1))


@GRADIENTS.register(TensorScatterUpdate)
def update_gradient(
    k: TensorScatterUpdate, y: Tensor, tensor: Tensor, indices: Tensor, updates: Tensor
) -> Pullbacks:
    (entries, depth), spec = coordinate_axes(indices.shape), updates.spec

    def of_the_kept(dy: Tensor) -> Tensor:
        return ops.tensor_scatter_update(dy, indices, ops.zeros(spec.shape, dy.dtype))

    def of_the_winners(dy: Tensor) -> Tensor:
        coordinates = indices.reshape(*entries, depth)
        numbers = ops.arange(1, math.prod(entries) + 1).reshape(entries)
        winners = ops.tensor_scatter_update(ops.zeros(dy.shape[:depth], "int32"), indices, numbers)
        # With no coordinates, every update replaces the whole tensor and there is one winner.
        won = (ops.gather_nd(winners, coordinates) if depth else winners) == numbers
        won = won.reshape(entries + (1,) * (dy.ndim - depth))
        return ops.where(won, ops.gather_nd(dy, coordinates), 0)

    return of_the_kept, None, of_the_winners
