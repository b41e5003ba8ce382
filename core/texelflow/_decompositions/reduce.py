import math

from texelflow._dispatch import DECOMPOSITIONS, SIMPLIFICATIONS
from texelflow._ops import every as ops
from texelflow._spec import splice
from texelflow._tensor import Tensor
from texelflow.kernels.reduce import All, Any, ArgMax, ArgReduction, Mean, Min, Reduction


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
    flip = ops.invert if x.spec.dtype == "int32" else ops.negative
    return flip(ops.max(flip(x), k.axis, keepdims=k.keep_dims))


@DECOMPOSITIONS.register(Any)
def any_true(k: Any, x: Tensor) -> Tensor:
    return ops.sum(x, k.axis, keepdims=k.keep_dims) > 0


@DECOMPOSITIONS.register(All)
def all_true(k: All, x: Tensor) -> Tensor:
    return ~ops.any(~x, k.axis, keepdims=k.keep_dims)
