"""The max-pool gradients are differentiated through their decomposition."""

from texelflow._dispatch import apply
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels.pool_backprop import AvgPoolingGrad, MaxPoolGrad, MaxPoolWithArgmax


@GRADIENTS.register(MaxPoolWithArgmax)
def max_pool_with_argmax(k: MaxPoolWithArgmax, ys: tuple[Tensor, ...], x: Tensor) -> Pullback:
    return lambda dys: apply(MaxPoolGrad(**k.pooling.attributes), dys[0], x, ys[0])


@GRADIENTS.register(AvgPoolingGrad)
def avg_pool_grad(k: AvgPoolingGrad, dx: Tensor, dy: Tensor, x: Tensor) -> Pullback:
    return lambda ddx: apply(k.pooling, ddx)
