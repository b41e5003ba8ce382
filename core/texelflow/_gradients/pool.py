"""Pool and the max-pool gradients are differentiated through their decompositions."""

from texelflow._dispatch import apply
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels import pool_backprop as kernels
from texelflow.kernels.pool import AvgPooling, MaxPooling


@GRADIENTS.register(MaxPooling)
def max_pool(k: MaxPooling, y: Tensor, x: Tensor) -> Pullback:
    kind = kernels.MaxPoolGrad if k.spatial_rank == 2 else kernels.MaxPool3DGrad
    return lambda dy: apply(kind(**k.attributes), dy, x, y)


@GRADIENTS.register(kernels.MaxPoolWithArgmax)
def max_pool_with_argmax(
    k: kernels.MaxPoolWithArgmax, ys: tuple[Tensor, ...], x: Tensor
) -> Pullback:
    return lambda dys: apply(kernels.MaxPoolGrad(**k.pooling.attributes), dys[0], x, ys[0])


@GRADIENTS.register(AvgPooling)
def avg_pool(k: AvgPooling, y: Tensor, x: Tensor) -> Pullback:
    kind = kernels.AvgPoolGrad if k.spatial_rank == 2 else kernels.AvgPool3DGrad
    return lambda dy: apply(kind(**k.attributes), dy, x)


@GRADIENTS.register(kernels.AvgPoolingGrad)
def avg_pool_grad(k: kernels.AvgPoolingGrad, dx: Tensor, dy: Tensor, x: Tensor) -> Pullback:
    return lambda ddx: apply(k.pooling, ddx)
