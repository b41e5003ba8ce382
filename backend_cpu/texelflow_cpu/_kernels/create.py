import numpy as np

from texelflow.extend import NUMPY_DTYPES, Array
from texelflow.kernels.create import Fill, Range
from texelflow_cpu._table import cpu


@cpu.register(Fill)
def fill(k: Fill) -> Array:
    y = np.empty(k.shape, NUMPY_DTYPES[k.dtype])
    y.fill(k.value)
    return y


@cpu.register(Range)
def arange(k: Range) -> Array:
    return k.start + k.delta * np.arange(k.count)
