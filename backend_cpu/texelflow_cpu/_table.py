"""Where the numpy kernels register, and how they are called."""

import functools
import inspect
from collections.abc import Callable, Sequence

import numpy as np

from texelflow.extend import NUMPY_DTYPES, Array, Call, KernelTable

cpu = KernelTable()

# NaN and infinities are results here, as they are on a GPU.
quietly = np.errstate(all="ignore")
# numpy copies broadcast rows shorter than its buffer, which for long ones costs ten times the
# arithmetic. Leaving `quietly` restores the caller's size.
BUFFER = 256


@functools.cache
def takes_out(function: Callable[..., Array]) -> bool:
    """Whether it can be pointed at an array for its result, which may be one of its inputs."""
    return isinstance(function, np.ufunc) or "out" in inspect.signature(function).parameters


def run_call(call: Call, inputs: Sequence[Array]) -> Sequence[Array]:
    result = call.function(call.kernel, *inputs)
    if not call.kernel.several_outputs:
        return (np.asarray(result, NUMPY_DTYPES[call.outputs[0].dtype]),)
    pairs = zip(result, call.outputs, strict=True)
    return [np.asarray(array, NUMPY_DTYPES[spec.dtype]) for array, spec in pairs]
