import math

from texelflow._base.dtypes import BASIC
from texelflow._base.spec import Shape
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow._transforms.tape import GRADIENTS, Pullback
from texelflow.kernels.gather import GatherNd, GatherV2, OneHot


def flat_positions(coordinates: Tensor, lengths: tuple[int, ...]) -> Tensor:
    """Row-major positions for coordinates along the last axis; -1 where one is out of range."""
    strides = [math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))]
    inside = ops.all((coordinates >= 0) & (coordinates < as_tensor(lengths, "int32")), -1)
    return ops.where(inside, ops.sum(coordinates * as_tensor(strides, "int32"), -1), -1)


@DECOMPOSITIONS.register(GatherNd)
def gather_nd(k: GatherNd, params: Tensor, indices: Tensor) -> Tensor:
    depth = indices.shape[-1]
    slices = params.reshape(math.prod(params.shape[:depth]), *params.shape[depth:])
    return ops.gather(slices, flat_positions(indices, params.shape[:depth]))


@SIMPLIFICATIONS.register(OneHot, when=lambda k, indices: k.dtype not in BASIC)
@DECOMPOSITIONS.register(OneHot)
def one_hot(k: OneHot, indices: Tensor) -> Tensor:
    hot = ops.expand_dims(indices, -1) == ops.arange(k.depth)
    return ops.where(hot, as_tensor(k.on_value, k.dtype), as_tensor(k.off_value, k.dtype))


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
def gather_gradient(k: GatherV2, y: Tensor, x: Tensor, indices: Tensor) -> Pullback:
    shape = x.shape
    return lambda dy: added_back(dy, indices, shape, *k.axes(shape, indices.shape))
