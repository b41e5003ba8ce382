import numpy as np

from texelflow.extend import Array
from texelflow.kernels.pool_backprop import AvgPoolingGrad, MaxPoolingGrad
from texelflow_cpu._kernels.pool import real_cells
from texelflow_cpu._kernels.unary import select
from texelflow_cpu._kernels.window_backprop import folded, winning
from texelflow_cpu._table import cpu


@cpu.register(AvgPoolingGrad)
def avg_pool_grad(k: AvgPoolingGrad, dy: Array, x: Array) -> Array:
    window = k.window(x.shape)
    shares = dy / real_cells(window)
    return folded(
        x.shape,
        window,
        dy,
        lambda images: np.broadcast_to(shares[images], window.size + dy[images].shape),
    )


@cpu.register(MaxPoolingGrad)
def max_pool_grad(k: MaxPoolingGrad, dy: Array, x: Array, y: Array) -> Array:
    window = k.window(x.shape)

    def shares_for(images: slice) -> Array:
        return select(winning(x[images], window), dy[images], np.zeros((), dy.dtype))

    return folded(x.shape, window, dy, shares_for)
