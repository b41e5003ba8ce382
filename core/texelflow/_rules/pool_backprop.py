"""The max-pool gradients are differentiated through their decomposition."""

import math

import numpy as np

from texelflow._ops import every as ops
from texelflow._rules._patches import (
    cells_read,
    divisors,
    folded,
    patches,
    per_window,
    winning,
)
from texelflow._rules.window import channels_last
from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullback
from texelflow.kernels.pool_backprop import (
    AvgPoolingGrad,
    BasedOnPool,
    MaxPoolGrad,
    MaxPoolingGrad,
    MaxPoolWithArgmax,
)


@SIMPLIFICATIONS.register(AvgPoolingGrad, MaxPoolingGrad, when=lambda k, *specs: k.channels_first)
def grad_channels_first(k: BasedOnPool, *images: Tensor) -> Tensor:
    return ops.moveaxis(apply(channels_last(k), *(ops.moveaxis(x, 1, -1) for x in images)), -1, 1)


@DECOMPOSITIONS.register(AvgPoolingGrad)
def avg_pool_grad(k: AvgPoolingGrad, dy: Tensor, x: Tensor) -> Tensor:
    window = k.window(x.shape)
    shares = per_window(dy) / divisors(window)
    shape = (*shares.shape[:2], math.prod(window.size), x.shape[-1])
    return folded(ops.broadcast_to(shares, shape), window, x.shape)


@DECOMPOSITIONS.register(MaxPoolingGrad)
def max_pool_grad(k: MaxPoolingGrad, dy: Tensor, x: Tensor, y: Tensor) -> Tensor:
    window = k.window(x.shape)
    wins = winning(patches(x, window), per_window(apply(k.pooling, x)), window)
    return folded(ops.where(wins, per_window(dy), 0), window, x.shape)


@DECOMPOSITIONS.register(MaxPoolWithArgmax)
def max_pool_with_argmax(k: MaxPoolWithArgmax, x: Tensor) -> tuple[Tensor, Tensor]:
    window, y, channels = k.window(x.shape), apply(k.pooling, x), x.shape[-1]
    wins = winning(patches(x, window), per_window(y), window)
    cells = ops.max(ops.where(wins, cells_read(window)[..., None], -1), 2)
    images = np.arange(x.shape[0])[:, None, None] * k.include_batch_in_index
    starts = images * math.prod(x.shape[1:]) + np.arange(channels)
    return y, ops.where(cells < 0, -1, cells * channels + starts).reshape(y.shape)


@GRADIENTS.register(MaxPoolWithArgmax)
def max_pool_with_argmax_gradient(
    k: MaxPoolWithArgmax, ys: tuple[Tensor, ...], x: Tensor
) -> Pullback:
    return lambda dys: apply(MaxPoolGrad(**k.pooling.attributes), dys[0], x, ys[0])


@GRADIENTS.register(AvgPoolingGrad)
def avg_pool_grad_gradient(k: AvgPoolingGrad, dx: Tensor, dy: Tensor, x: Tensor) -> Pullback:
    return lambda ddx: apply(k.pooling, ddx)
