import itertools

from texelflow._gradients._broadcast import sum_to
from texelflow._ops import every as ops
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels.shape import BroadcastTo, MirrorPad, PadV2, Reshape, Tile, Transpose


@GRADIENTS.register(Reshape)
def reshape(k: Reshape, y: Tensor, x: Tensor) -> Pullback:
    shape = x.shape
    return lambda dy: dy.reshape(shape)


@GRADIENTS.register(Transpose)
def transpose(k: Transpose, y: Tensor, x: Tensor) -> Pullback:
    order = k.order(x.ndim)
    return lambda dy: ops.transpose(dy, [order.index(axis) for axis in range(len(order))])


@GRADIENTS.register(BroadcastTo)
def broadcast_to(k: BroadcastTo, y: Tensor, x: Tensor) -> Pullback:
    shape = x.shape
    return lambda dy: sum_to(dy, shape)


@GRADIENTS.register(Tile)
def tile(k: Tile, y: Tensor, x: Tensor) -> Pullback:
    split = list(itertools.chain(*zip(k.reps, x.shape, strict=True)))
    return lambda dy: ops.sum(dy.reshape(split), range(0, len(split), 2))


@GRADIENTS.register(PadV2)
def pad(k: PadV2, y: Tensor, x: Tensor) -> Pullback:
    shape = x.shape
    return lambda dy: ops.slice(dy, [before for before, _ in k.paddings], shape)


@GRADIENTS.register(MirrorPad)
def mirror_pad(k: MirrorPad, y: Tensor, x: Tensor) -> Pullback:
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
