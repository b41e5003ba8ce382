"""Pool is differentiated through its decomposition."""

from texelflow._dispatch import apply
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels import pool_backprop as kernels
from texelflow.kernels.pool import AvgPooling, MaxPooling


@GRADIENTS.register(MaxPooling)
def max_pool(k: MaxPooling, y: Tensor, x: Tensor) -> Pullback:
    kind = kernels.MaxPoolGrad if k.spatial_rank == 2 else kernels.MaxPool3DGrad
    return lambda dy: apply(kind(**k.attributes), dy, x, y)


@GRADIENTS.register(AvgPooling)
def avg_pool(k: AvgPooling, y: Tensor, x: Tensor) -> Pullback:
    kind = kernels.AvgPoolGrad if k.spatial_rank == 2 else kernels.AvgPool3DGrad
    return lambda dy: apply(kind(**k.attributes), dy, x)
