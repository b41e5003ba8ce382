import itertools

from texelflow._base.spec import splice
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import DECOMPOSITIONS
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullback, Pullbacks
from texelflow.kernels.slicing import (
    Concat,
    Pack,
    Reverse,
    Slice,
    Slicing,
    SplitV,
    Unpack,
    as_slice,
)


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


def _spread(dy: Tensor, axis: int, step: int) -> Tensor:
    """Put step - 1 zeros between neighbours along an axis."""
    count = dy.shape[axis]
    widths = [(0, step - 1 if i == axis + 1 else 0) for i in range(dy.ndim + 1)]
    spaced = ops.pad(ops.expand_dims(dy, axis + 1), widths)
    joined = spaced.reshape(splice(dy.shape, axis, count * step))
    return ops.slice(joined, (), splice(dy.shape, axis, (count - 1) * step + 1))


@GRADIENTS.register(Slicing)
def slicing_gradient(k: Slicing, y: Tensor, x: Tensor) -> Pullback | None:
    shape = x.shape

    def put_back(dy: Tensor) -> Tensor:
        ranges = k.ranges(shape)
        dy = dy.reshape([len(taken) for taken in ranges])
        if backwards := [axis for axis, taken in enumerate(ranges) if taken.step < 0]:
            dy = ops.flip(dy, backwards)
        for axis, taken in enumerate(ranges):
            if abs(taken.step) > 1 and len(taken) > 1:
                dy = _spread(dy, axis, abs(taken.step))
        ends = [sorted((taken[0], taken[-1])) for taken in ranges]
        widths = [(first, n - last - 1) for n, (first, last) in zip(shape, ends, strict=True)]
        return dy if dy.shape == shape else ops.pad(dy, widths)

    return put_back if y.size else None


@GRADIENTS.register(Concat)
def concat_gradient(k: Concat, y: Tensor, *tensors: Tensor) -> Pullbacks:
    axis = k.axis % y.ndim

    def part(start: int, shape: tuple[int, ...]) -> Pullback:
        return lambda dy: ops.slice(dy, (0,) * axis + (start,), shape)

    starts = itertools.accumulate((x.shape[axis] for x in tensors), initial=0)
    return [part(start, x.shape) for start, x in zip(starts, tensors, strict=False)]


@GRADIENTS.register(SplitV)
def split_gradient(k: SplitV, ys: tuple[Tensor, ...], x: Tensor) -> Pullback:
    return lambda dys: ops.concatenate(dys, k.axis)


@GRADIENTS.register(Unpack)
def unpack_gradient(k: Unpack, ys: tuple[Tensor, ...], value: Tensor) -> Pullback:
    return lambda dys: ops.stack(dys, k.axis)
