import math
from collections.abc import Callable
from typing import Any

import numpy as np

from texelflow.extend import Array, Shape, Spec
from texelflow.kernels.slicing import Concat, Slicing, as_slice
from texelflow_cpu._table import cpu, planned


@planned(Slicing)
def slicing(k: Slicing, given: Shape) -> Callable[[Array], Array]:
    index: Any = (*map(as_slice, k.ranges(given)), ...)
    shape = k.infer(Spec(given, "bool")).shape
    # A small view would keep all of a large array alive.
    if math.prod(shape) * 8 < math.prod(given):
        return lambda x: x[index].copy().reshape(shape)
    return lambda x: x[index].reshape(shape)


@cpu.register(Concat)
def concat(k: Concat, *tensors: Array) -> Array:
    return np.concatenate(tensors, k.axis)
