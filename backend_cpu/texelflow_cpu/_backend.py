"""Tensors as numpy arrays, which may be views of each other and are never written to."""

import platform
from collections.abc import Mapping, Sequence

import numpy as np

from texelflow.extend import NUMPY_DTYPES, Array, Backend, Call, KernelTable, Spec

cpu = KernelTable()


class CpuBackend(Backend[Array]):
    kernels = cpu

    def upload(self, array: Array) -> Array:
        return array

    def download(self, data: Array, spec: Spec) -> Array:
        return data.copy()

    @np.errstate(all="ignore")  # NaN and infinities are results here, as they are on a GPU.
    def run(self, call: Call, inputs: Sequence[Array]) -> Sequence[Array]:
        result = call.function(call.kernel, *inputs)
        if not call.kernel.several_outputs:
            return (np.asarray(result, NUMPY_DTYPES[call.outputs[0].dtype]),)
        pairs = zip(result, call.outputs, strict=True)
        return [np.asarray(array, NUMPY_DTYPES[spec.dtype]) for array, spec in pairs]

    def describe(self) -> Mapping[str, str | int]:
        return {"device": platform.machine(), "driver": f"numpy {np.__version__}"}
