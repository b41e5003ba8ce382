"""Pool is differentiated through its decomposition."""

import math

from texelflow._base.dtypes import DTYPES, KEPT_DTYPES
from texelflow._ops import every as ops
from texelflow._rules._patches import (
    divisors,
    patches,
    real_taps,
    winning,
)
from texelflow._rules.window import channels_first
from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullback
from texelflow.kernels import pool_backprop as kernels
from texelflow.kernels.pool import AvgPool, AvgPooling, MaxPool, MaxPooling, Pool
from texelflow.kernels.window import Window

SIMPLIFICATIONS.register(Pool, when=lambda k, x: k.channels_first)(channels_first)


def _lowest(x: Tensor) -> float:
    return DTYPES[x.spec.dtype].min if x.spec.kind == "integer" else -math.inf


def _averaged(x: Tensor, window: Window) -> Tensor:
    means = ops.sum(patches(x, window), 2, keepdims=True) / divisors(window)
    return means.reshape(len(x), *window.output, x.shape[-1])


@DECOMPOSITIONS.register(MaxPooling)
def max_pool(k: MaxPooling, x: Tensor) -> Tensor:
    return ops.max(patches(x, k.window(x.shape), _lowest(x)), 2).reshape(k.infer(x.spec).shape)


@DECOMPOSITIONS.register(AvgPooling)
def avg_pool(k: AvgPooling, x: Tensor) -> Tensor:
    return _averaged(x, k.window(x.shape))


@DECOMPOSITIONS.register(Pool)
def pool(k: Pool, x: Tensor) -> Tensor:
    window, (shape, dtype) = k.window(x.shape), k.infer(x.spec)
    if max(window.dilations) == 1:
        kind = MaxPool if k.pooling_type == "max" else AvgPool
        return apply(kind(k.strides, k.pad, k.dim_rounding_mode, filter_size=window.size), x)
    if k.pooling_type == "avg":
        return _averaged(x.astype(KEPT_DTYPES[dtype]), window)
    lowest = _lowest(x)
    seen = patches(x, window, lowest)
    # Picked out again, so that the gradient goes to the first of equal maxima, as MaxPool's does.
    wins = winning(seen, ops.max(seen, 2, keepdims=True), window)
    picked = ops.sum(ops.where(wins, seen, 0), 2).astype(x.dtype)
    return ops.where(real_taps(window).any(1), picked, lowest).reshape(shape)


@GRADIENTS.register(MaxPooling)
def max_pool_gradient(k: MaxPooling, y: Tensor, x: Tensor) -> Pullback:
    kind = kernels.MaxPoolGrad if k.spatial_rank == 2 else kernels.MaxPool3DGrad
    return lambda dy: apply(kind(**k.attributes), dy, x, y)


@GRADIENTS.register(AvgPooling)
def avg_pool_gradient(k: AvgPooling, y: Tensor, x: Tensor) -> Pullback:
    kind = kernels.AvgPoolGrad if k.spatial_rank == 2 else kernels.AvgPool3DGrad
    return lambda dy: apply(kind(**k.attributes), dy, x)
