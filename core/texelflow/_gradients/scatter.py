"""ScatterNd, SparseToDense and the bincounts are differentiated through these two."""

import math

from texelflow._ops import every as ops
from texelflow._tape import GRADIENTS, Pullback, Pullbacks
from texelflow._tensor import Tensor
from texelflow.kernels.scatter import TensorScatterUpdate, UnsortedSegmentSum, coordinate_axes


@GRADIENTS.register(UnsortedSegmentSum)
def segment_sum(k: UnsortedSegmentSum, y: Tensor, x: Tensor, ids: Tensor) -> Pullback:
    # Computed, so that a negative id gathers zeros, where one from the host would be refused.
    return lambda dy: ops.gather(dy, ops.maximum(ids, -1))


@GRADIENTS.register(TensorScatterUpdate)
def update(
    k: TensorScatterUpdate, y: Tensor, tensor: Tensor, indices: Tensor, updates: Tensor
) -> Pullbacks:
    (entries, depth), spec = coordinate_axes(indices.shape), updates.spec

    def of_the_kept(dy: Tensor) -> Tensor:
        return ops.tensor_scatter_update(dy, indices, ops.zeros(spec.shape, spec.dtype))

    def of_the_winners(dy: Tensor) -> Tensor:
        coordinates = indices.reshape(*entries, depth)
        numbers = ops.arange(1, math.prod(entries) + 1).reshape(entries)
        winners = ops.tensor_scatter_update(ops.zeros(dy.shape[:depth], "int32"), indices, numbers)
        # With no coordinates, every update replaces the whole tensor and there is one winner.
        won = (ops.gather_nd(winners, coordinates) if depth else winners) == numbers
        won = won.reshape(entries + (1,) * (dy.ndim - depth))
        return ops.where(won, ops.gather_nd(dy, coordinates), 0)

    return of_the_kept, None, of_the_winners
