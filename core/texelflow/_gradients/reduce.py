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
        wins = x == y.reshape(kept)
        return ops.where(wins, dy.reshape(kept) / ops.sum(wins, k.axes(x.ndim), keepdims=True), 0)

    return shared_among_ties


@GRADIENTS.register(Prod)
def product(k: Prod, y: Tensor, x: Tensor) -> Pullback:
    def product_of_the_others(dy: Tensor) -> Tensor:
        axes, zero = k.axes(x.ndim), x == 0
        factors = ops.where(zero, 1, x)
        others = ops.prod(factors, axes, keepdims=True) / factors
        other_zeros = ops.sum(zero, axes, keepdims=True) - zero
        # A lone zero among the others stays a factor, so that second derivatives see it.
        zeros = ops.where(zero, x, 0)
        lone = ops.where(other_zeros == 1, ops.sum(zeros, axes, keepdims=True) - zeros, 0)
        return dy.reshape(k.kept_shape(x.shape)) * others * ops.where(other_zeros == 0, 1, lone)

    return product_of_the_others


@GRADIENTS.register(ArgReduction)
def flat(k: ArgReduction, y: Tensor, x: Tensor) -> None:
    return None
