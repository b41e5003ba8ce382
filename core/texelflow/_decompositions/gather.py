import math

from texelflow._dispatch import DECOMPOSITIONS
from texelflow._ops import every as ops
from texelflow._tensor import Tensor, as_tensor
from texelflow.kernels.gather import GatherNd, OneHot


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


@DECOMPOSITIONS.register(OneHot)
def one_hot(k: OneHot, indices: Tensor) -> Tensor:
    hot = ops.expand_dims(indices, -1) == ops.arange(k.depth)
    return ops.where(hot, as_tensor(k.on_value, k.dtype), as_tensor(k.off_value, k.dtype))
