import numpy as np

from texelflow.extend import Array, Spec
from texelflow.kernels.slicing import Concat, Slicing, as_slice
from texelflow_cpu._table import cpu


@cpu.register(Slicing)
def slicing(k: Slicing, x: Array) -> Array:
    y = np.asarray(x[tuple(map(as_slice, k.ranges(x.shape)))], x.dtype).reshape(
        k.infer(Spec.exactly(x)).shape
    )
    # A small view would keep all of a large array alive.
    return y.copy() if y.size * 8 < x.size else y


@cpu.register(Concat)
def concat(k: Concat, *tensors: Array) -> Array:
    return np.concatenate(tensors, k.axis)
