import math

from texelflow._ops import every as ops
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels.reduce import ArgReduction, Max, Mean, Min, Prod, Reduction, Sum


@GRADIENTS.register(Sum)
def total(k: Sum, y: Tensor, x: Tensor) -> Pullback:
    shape = x.shape
    return lambda dy: ops.broadcast_to(dy.reshape(k.kept_shape(shape)), shape)


@GRADIENTS.register(Mean)
def mean(k: Mean, y: Tensor, x: Tensor) -> Pullback:
    shape, count = x.shape, float(math.prod(x.shape[axis] for axis in k.axes(x.ndim)))
    return lambda dy: ops.broadcast_to(dy.reshape(k.kept_shape(shape)) / count, shape)


@GRADIENTS.register(Max, Min)
def extreme(k: Reduction, y: Tensor, x: Tensor) -> Pullback:
    def shared_among_ties(dy: Tensor) -> Tensor:
        kept = k.kept_shape(x.shape)
        wins = (x == y.reshape(kept)) | ops.isnan(x)
        return ops.where(wins, dy.reshape(kept) / ops.sum(wins, k.axes(x.ndim), keepdims=True), 0)

    return shared_among_ties


@GRADIENTS.register(Prod)
def product(k: Prod, y: Tensor, x: Tensor) -> Pullback:
    def product_of_the_others(dy: Tensor) -> Tensor:
        # Not y / x, which fails at a zero, and where y alone underflows.
        axes = k.axes(x.ndim)
        ends = range(-len(axes), 0)
        moved = ops.moveaxis(x, axes, ends)
        rows = moved.reshape(dy.size, math.prod(x.shape[axis] for axis in axes))
        before, after = (ops.cumprod(rows, 1, exclusive=True, reverse=r) for r in (False, True))
        dx = dy.reshape(dy.size, 1) * (before * after)
        return ops.moveaxis(dx.reshape(moved.shape), ends, axes)

    return product_of_the_others


@GRADIENTS.register(ArgReduction)
def flat(k: ArgReduction, y: Tensor, x: Tensor) -> None:
    return None
