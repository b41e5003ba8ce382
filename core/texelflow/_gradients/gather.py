import math

from texelflow._ops import every as ops
from texelflow._spec import Shape
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels.gather import GatherV2


def added_back(dy: Tensor, indices: Tensor, shape: Shape, axis: int, batch: int) -> Tensor:
    """Add each slice of a gather's output to where it came from, in zeros of this shape."""
    length, groups = shape[axis], math.prod(shape[:batch])
    if batch:
        starts = ops.arange(groups).reshape(shape[:batch] + (1,) * (indices.ndim - batch)) * length
        indices = ops.where((indices >= 0) & (indices < length), indices + starts, -1)
    outer, picks = range(batch, axis), range(axis, axis + indices.ndim - batch)
    if outer:
        dy = dy.transpose(*range(batch), *picks, *outer, *range(picks.stop, dy.ndim))
    sums = ops.unsorted_segment_sum(dy, indices, groups * length)
    sums = sums.reshape(*shape[:batch], length, *sums.shape[1:])
    return ops.moveaxis(sums, batch, axis) if outer else sums


@GRADIENTS.register(GatherV2)
def gather(k: GatherV2, y: Tensor, x: Tensor, indices: Tensor) -> Pullback:
    shape = x.shape
    return lambda dy: added_back(dy, indices, shape, *k.axes(shape, indices.shape))
