import math

from texelflow._base.spec import splice
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullback
from texelflow.kernels.reduce import (
    All,
    Any,
    ArgMax,
    ArgReduction,
    Max,
    Mean,
    Min,
    Prod,
    Reduction,
    Sum,
)


@SIMPLIFICATIONS.register(Reduction, when=lambda k, x: not k.axes(x.ndim))
def over_no_axes(k: Reduction, x: Tensor) -> Tensor:
    return x


@DECOMPOSITIONS.register(Mean)
def mean(k: Mean, x: Tensor) -> Tensor:
    axes = k.axes(x.ndim)
    return ops.sum(x, axes, keepdims=k.keep_dims) / float(math.prod(x.shape[i] for i in axes))


@DECOMPOSITIONS.register(ArgReduction)
def first_extreme(k: ArgReduction, x: Tensor) -> Tensor:
    axis, length = k.axis % x.ndim, x.shape[k.axis]
    extreme = (ops.max if isinstance(k, ArgMax) else ops.min)(x, axis, keepdims=True)
    positions = ops.arange(length).reshape(splice((1,) * x.ndim, axis, length))
    return ops.min(ops.where((x == extreme) | ops.isnan(x), positions, length), axis)


@DECOMPOSITIONS.register(Min)
def smallest(k: Min, x: Tensor) -> Tensor:
    # The lowest int has no negative.
    flip = ops.invert if x.spec.kind == "integer" else ops.negative
    return flip(ops.max(flip(x), k.axis, keepdims=k.keep_dims))


@DECOMPOSITIONS.register(Any)
def any_true(k: Any, x: Tensor) -> Tensor:
    return ops.sum(x, k.axis, keepdims=k.keep_dims) > 0


@DECOMPOSITIONS.register(All)
def all_true(k: All, x: Tensor) -> Tensor:
    return ~ops.any(~x, k.axis, keepdims=k.keep_dims)


@GRADIENTS.register(Sum)
def total_gradient(k: Sum, y: Tensor, x: Tensor) -> Pullback:
    shape = x.shape
    return lambda dy: ops.broadcast_to(dy.reshape(k.kept_shape(shape)), shape)


@GRADIENTS.register(Mean)
def mean_gradient(k: Mean, y: Tensor, x: Tensor) -> Pullback:
    shape, count = x.shape, float(math.prod(x.shape[axis] for axis in k.axes(x.ndim)))
    return lambda dy: ops.broadcast_to(dy.reshape(k.kept_shape(shape)) / count, shape)


@GRADIENTS.register(Max, Min)
def extreme_gradient(k: Reduction, y: Tensor, x: Tensor) -> Pullback:
    def shared_among_ties(dy: Tensor) -> Tensor:
        kept = k.kept_shape(x.shape)
        wins = (x == y.reshape(kept)) | ops.isnan(x)
        return ops.where(wins, dy.reshape(kept) / ops.sum(wins, k.axes(x.ndim), keepdims=True), 0)

    return shared_among_ties


@GRADIENTS.register(Prod)
def product_gradient(k: Prod, y: Tensor, x: Tensor) -> Pullback:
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
def flat_gradient(k: ArgReduction, y: Tensor, x: Tensor) -> None:
    return None
