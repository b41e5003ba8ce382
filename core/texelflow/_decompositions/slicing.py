import itertools

from texelflow._dispatch import DECOMPOSITIONS
from texelflow._ops import every as ops
from texelflow._spec import splice
from texelflow._tensor import Tensor
from texelflow.kernels.slicing import Pack, Reverse, Slice, Slicing, SplitV, Unpack, as_slice


@DECOMPOSITIONS.register(Pack)
def pack(k: Pack, *tensors: Tensor) -> Tensor:
    return ops.concatenate([ops.expand_dims(x, k.axis) for x in tensors], k.axis)


@DECOMPOSITIONS.register(Unpack)
def unpack(k: Unpack, value: Tensor) -> list[Tensor]:
    before = (slice(None),) * (k.axis % value.ndim)
    return [value[(*before, i)] for i in range(value.shape[k.axis])]


@DECOMPOSITIONS.register(SplitV)
def split(k: SplitV, x: Tensor) -> list[Tensor]:
    axis = k.axis % x.ndim
    sizes = k.sizes(x.shape[axis])
    return [
        ops.slice(x, (0,) * axis + (start,), splice(x.shape, axis, size))
        for start, size in zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)
    ]


@DECOMPOSITIONS.register(Slice, Reverse)
def strided(k: Slicing, x: Tensor) -> Tensor:
    return x[tuple(map(as_slice, k.ranges(x.shape)))]
