import math

from texelflow._ops import every as ops
from texelflow._rules._patches import folded, patches, per_window, real_taps, winning
from texelflow._rules.window import channels_last
from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullbacks
from texelflow.kernels.morphology import (
    Dilation2D,
    Dilation2DBackpropFilter,
    Dilation2DBackpropInput,
    Morphology,
)
from texelflow.kernels.window import Window


@SIMPLIFICATIONS.register(Morphology, when=lambda k, *specs: k.channels_first)
def channels_first(k: Morphology, x: Tensor, filter: Tensor, *dy: Tensor) -> Tensor:
    x, *rest = (ops.moveaxis(image, 1, -1) for image in (x, *dy))
    result = apply(channels_last(k), x, filter, *rest)
    return result if isinstance(k, Dilation2DBackpropFilter) else ops.moveaxis(result, -1, 1)


def _sums(x: Tensor, filter: Tensor, window: Window) -> Tensor:
    sums = patches(x, window) + filter.reshape(-1, x.shape[-1])
    return ops.where(real_taps(window), sums, -math.inf)


def _shares(x: Tensor, filter: Tensor, dy: Tensor, window: Window) -> Tensor:
    sums = _sums(x, filter, window)
    return ops.where(winning(sums, ops.max(sums, 2, keepdims=True), window), per_window(dy), 0)


@DECOMPOSITIONS.register(Dilation2D)
def dilation(k: Dilation2D, x: Tensor, filter: Tensor) -> Tensor:
    best = ops.max(_sums(x, filter, k.window(x.shape, filter.shape)), 2)
    return best.reshape(k.infer(x.spec, filter.spec).shape)


@DECOMPOSITIONS.register(Dilation2DBackpropInput)
def backprop_input(k: Dilation2DBackpropInput, x: Tensor, filter: Tensor, dy: Tensor) -> Tensor:
    window = k.window(x.shape, filter.shape)
    return folded(_shares(x, filter, dy, window), window, x.shape)


@DECOMPOSITIONS.register(Dilation2DBackpropFilter)
def backprop_filter(k: Dilation2DBackpropFilter, x: Tensor, filter: Tensor, dy: Tensor) -> Tensor:
    shares = _shares(x, filter, dy, k.window(x.shape, filter.shape))
    return ops.sum(shares, (0, 1)).reshape(filter.shape)


@GRADIENTS.register(Dilation2D)
def dilation_gradient(k: Dilation2D, y: Tensor, x: Tensor, filter: Tensor) -> Pullbacks:
    return (
        lambda dy: apply(Dilation2DBackpropInput(**k.attributes), x, filter, dy),
        lambda dy: apply(Dilation2DBackpropFilter(**k.attributes), x, filter, dy),
    )
