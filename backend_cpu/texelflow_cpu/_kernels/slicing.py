import numpy as np

from texelflow.extend import Array, Spec
from texelflow.kernels.slicing import Concat, Slicing
from texelflow_cpu._backend import cpu


@cpu.register(Slicing)
def slicing(k: Slicing, x: Array) -> Array:
    index = [slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in k.ranges(x.shape)]
    y = x[(*index, ...)].reshape(k.infer(Spec.of(x)).shape)
    # A small view would keep all of a large array alive.
    return y.copy() if y.size * 8 < x.size else y


@cpu.register(Concat)
def concat(k: Concat, *tensors: Array) -> Array:
    return np.concatenate(tensors, k.axis)
