import math

import numpy as np

from texelflow.extend import Array, Kernel
from texelflow.kernels.reduce import All, Any, ArgMax, ArgMin, Max, Min, Prod, Reduction, Sum
from texelflow_cpu._table import cpu

_UFUNCS: dict[type[Kernel], np.ufunc] = {
    Sum: np.add,
    Prod: np.multiply,
    Max: np.maximum,
    Min: np.minimum,
    All: np.logical_and,
    Any: np.logical_or,
}
# numpy adds pairwise only along a contiguous axis. Elsewhere float32 drifts beyond this many terms.
LONGEST_FLOAT32_SUM = 4096


@cpu.register(*_UFUNCS)
def reduce(k: Reduction, x: Array) -> Array:
    axes = k.axes(x.ndim)
    long = math.prod(x.shape[axis] for axis in axes) > LONGEST_FLOAT32_SUM
    if isinstance(k, Sum) and not long and axes == (x.ndim - 1,):
        sums: Array = np.einsum("...i->...", x)  # Several times faster over rows this short.
        return sums[..., None] if k.keep_dims else sums
    dtype = np.float64 if long and isinstance(k, Sum) and x.dtype == np.float32 else x.dtype
    return np.asarray(_UFUNCS[type(k)].reduce(x, axes, dtype, keepdims=k.keep_dims))


@cpu.register(ArgMax)
def argmax(k: ArgMax, x: Array) -> Array:
    return np.asarray(x.argmax(k.axis))


@cpu.register(ArgMin)
def argmin(k: ArgMin, x: Array) -> Array:
    return np.asarray(x.argmin(k.axis))
