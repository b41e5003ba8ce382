import numpy as np

from texelflow.extend import NUMPY_DTYPES, Array, Spec
from texelflow.kernels.custom import Elementwise, ShaderKernel
from texelflow_cpu._table import cpu


@cpu.register(Elementwise)
def elementwise(k: Elementwise, *inputs: Array) -> Array:
    # Broadcast views are read-only, so the user's code cannot change a tensor.
    shape = np.broadcast_shapes(*(x.shape for x in inputs))
    result = k.numpy(*(np.broadcast_to(x, shape) for x in inputs))
    return np.broadcast_to(result, shape).copy()  # It may be an input, which a chain overwrites.


@cpu.register(ShaderKernel)
def shader_kernel(k: ShaderKernel, *inputs: Array) -> Array:
    spec = k.infer(*map(Spec.of, inputs))
    result = np.asarray(k.numpy(*(np.broadcast_to(x, x.shape) for x in inputs)))
    dtype = NUMPY_DTYPES[spec.dtype]
    if result.shape != spec.shape or not np.can_cast(result.dtype, dtype, "same_kind"):
        raise ValueError(
            f"{k.name}.numpy gave {result.dtype}{list(result.shape)}, but `output` says {spec}"
        )
    return result.astype(dtype)  # A copy, since the user's code may keep the array.
