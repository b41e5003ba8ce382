import numpy as np

from texelflow.extend import Array
from texelflow.kernels.custom import Elementwise
from texelflow_cpu._table import cpu


@cpu.register(Elementwise)
def elementwise(k: Elementwise, *inputs: Array) -> Array:
    # Broadcast views are read-only, so the user's code cannot change a tensor.
    shape = np.broadcast_shapes(*(x.shape for x in inputs))
    result = k.numpy(*(np.broadcast_to(x, shape) for x in inputs))
    return np.broadcast_to(result, shape).copy()  # It may be an input, which a chain overwrites.
