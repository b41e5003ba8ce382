import itertools
import math

import numpy as np

from texelflow._base.spec import splice
from texelflow._ops import every as ops
from texelflow._rules._broadcast import sum_to
from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullback
from texelflow.kernels.shape import (
    BatchToSpaceND,
    BroadcastTo,
    DepthToSpace,
    ExpandDims,
    Identity,
    MirrorPad,
    PadV2,
    Reshape,
    SpaceToBatchND,
    Tile,
    Transpose,
)


@SIMPLIFICATIONS.register(Identity)
def identity(k: Identity, x: Tensor) -> Tensor:
    return x


@DECOMPOSITIONS.register(ExpandDims)
def expand_dims(k: ExpandDims, x: Tensor) -> Tensor:
    return x.reshape(k.infer(x.spec).shape)


@DECOMPOSITIONS.register(SpaceToBatchND)
def space_to_batch(k: SpaceToBatchND, x: Tensor) -> Tensor:
    rank, result = len(k.block_shape), k.infer(x.spec).shape
    rest = x.shape[rank + 1 :]
    padded = ops.pad(x, [(0, 0), *k.paddings, *[(0, 0)] * len(rest)])
    split = itertools.chain(*zip(result[1:], k.block_shape, strict=False))
    blocks = padded.reshape(x.shape[0], *split, math.prod(rest))
    order = [*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank + 2, 2)]
    return ops.transpose(blocks, order).reshape(result)


@DECOMPOSITIONS.register(BatchToSpaceND)
def batch_to_space(k: BatchToSpaceND, x: Tensor) -> Tensor:
    rank, result = len(k.block_shape), k.infer(x.spec).shape
    spatial, rest = x.shape[1 : rank + 1], x.shape[rank + 1 :]
    blocks = x.reshape(*k.block_shape, result[0], *spatial, math.prod(rest))
    paired = itertools.chain(*((rank + 1 + i, i) for i in range(rank)))
    grown = (length * block for length, block in zip(spatial, k.block_shape, strict=True))
    whole = ops.transpose(blocks, [rank, *paired, 2 * rank + 1]).reshape(result[0], *grown, *rest)
    return ops.slice(whole, [0, *(before for before, _ in k.crops)], result)


@DECOMPOSITIONS.register(DepthToSpace)
def depth_to_space(k: DepthToSpace, x: Tensor) -> Tensor:
    block, result = k.block_size, k.infer(x.spec).shape
    if k.data_format == "NHWC":
        split, order = [*x.shape[:3], block, block, result[3]], [0, 1, 3, 2, 4, 5]
    else:
        split, order = [x.shape[0], block, block, result[1], *x.shape[2:]], [0, 3, 4, 1, 5, 2]
    return ops.transpose(x.reshape(split), order).reshape(result)


@DECOMPOSITIONS.register(BroadcastTo)
def broadcast_to(k: BroadcastTo, x: Tensor) -> Tensor:
    return ops.where(ops.full(k.shape, True), x, x)


@DECOMPOSITIONS.register(Tile)
def tile(k: Tile, x: Tensor) -> Tensor:
    for axis, (length, count) in enumerate(zip(x.shape, k.reps, strict=True)):
        x = x if count == 1 else ops.gather(x, np.arange(length * count) % length, axis)
    return x


@DECOMPOSITIONS.register(PadV2)
def pad(k: PadV2, x: Tensor) -> Tensor:
    for axis, widths in enumerate(k.paddings):
        if any(widths):
            head, tail = (
                ops.full(splice(x.shape, axis, n), k.constant_value, x.dtype) for n in widths
            )
            x = ops.concatenate([head, x, tail], axis)
    return x


@DECOMPOSITIONS.register(MirrorPad)
def mirror_pad(k: MirrorPad, x: Tensor) -> Tensor:
    for axis, widths in enumerate(k.paddings):
        if any(widths):
            x = ops.gather(x, np.pad(np.arange(x.shape[axis]), widths, k.mode), axis)
    return x


@GRADIENTS.register(Reshape)
def reshape_gradient(k: Reshape, y: Tensor, x: Tensor) -> Pullback:
    shape = x.shape
    return lambda dy: dy.reshape(shape)


@GRADIENTS.register(Transpose)
def transpose_gradient(k: Transpose, y: Tensor, x: Tensor) -> Pullback:
    order = k.order(x.ndim)
    return lambda dy: ops.transpose(dy, [order.index(axis) for axis in range(len(order))])


@GRADIENTS.register(BroadcastTo)
def broadcast_to_gradient(k: BroadcastTo, y: Tensor, x: Tensor) -> Pullback:
    shape = x.shape
    return lambda dy: sum_to(dy, shape)


@GRADIENTS.register(Tile)
def tile_gradient(k: Tile, y: Tensor, x: Tensor) -> Pullback:
    split = list(itertools.chain(*zip(k.reps, x.shape, strict=True)))
    return lambda dy: ops.sum(dy.reshape(split), range(0, len(split), 2))


@GRADIENTS.register(PadV2)
def pad_gradient(k: PadV2, y: Tensor, x: Tensor) -> Pullback:
    shape = x.shape
    return lambda dy: ops.slice(dy, [before for before, _ in k.paddings], shape)


@GRADIENTS.register(MirrorPad)
def mirror_pad_gradient(k: MirrorPad, y: Tensor, x: Tensor) -> Pullback:
    shape, gap = x.shape, int(k.mode == "reflect")

    def fold_borders_in(dy: Tensor) -> Tensor:
        for axis, (length, (before, after)) in enumerate(zip(shape, k.paddings, strict=True)):
            head, dy, tail = ops.split(dy, [before, before + length], axis)
            for border, start in ((head, gap), (tail, length - gap - after)):
                if width := border.shape[axis]:
                    widths = [(0, 0)] * len(shape)
                    widths[axis] = (start, length - start - width)
                    dy = dy + ops.pad(ops.flip(border, axis), widths)
        return dy

    return fold_borders_in
