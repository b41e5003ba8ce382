"""Where the numpy kernels register."""

from collections.abc import Callable, Sequence

import numpy as np

from texelflow.extend import NUMPY_DTYPES, Array, Call, Kernel, KernelTable

cpu = KernelTable()

#: Elementwise kernels that a plan can point at an array: `function(*inputs, out=...)`, where `out`
#: may be None or one of the inputs.
WRITERS: dict[type[Kernel], Callable[..., Array]] = {}


def run_call(call: Call, inputs: Sequence[Array]) -> Sequence[Array]:
    result = call.function(call.kernel, *inputs)
    if not call.kernel.several_outputs:
        return (np.asarray(result, NUMPY_DTYPES[call.outputs[0].dtype]),)
    pairs = zip(result, call.outputs, strict=True)
    return [np.asarray(array, NUMPY_DTYPES[spec.dtype]) for array, spec in pairs]
