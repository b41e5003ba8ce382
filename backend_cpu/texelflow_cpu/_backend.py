"""Tensors as numpy arrays, which may be views of each other and are never written to."""

import platform
from collections.abc import Mapping, Sequence

import numpy as np

from texelflow.extend import Array, Backend, Call, Graph, Replay, Spec
from texelflow_cpu._plan import planned
from texelflow_cpu._table import cpu, run_call

# NaN and infinities are results here, as they are on a GPU.
_quietly = np.errstate(all="ignore")
# numpy copies broadcast rows shorter than its buffer, which for long ones costs ten times the
# arithmetic. Leaving `_quietly` restores the caller's size.
_BUFFER = 256


class CpuBackend(Backend[Array]):
    kernels = cpu

    def upload(self, array: Array) -> Array:
        return array

    def download(self, data: Array, spec: Spec) -> Array:
        return data.copy()

    @_quietly
    def run(self, call: Call, inputs: Sequence[Array]) -> Sequence[Array]:
        if inputs and inputs[0].size > _BUFFER * 8:
            np.setbufsize(_BUFFER)
        return run_call(call, inputs)

    def compile(self, graph: Graph[Array]) -> Replay[Array]:
        # A subclass that wraps `run` has to see every kernel.
        if type(self).run is not CpuBackend.run:
            return super().compile(graph)
        plan = planned(graph)

        @_quietly
        def replay(inputs: Sequence[Array]) -> Sequence[Array]:
            np.setbufsize(_BUFFER)
            return plan(inputs)

        return replay

    def describe(self) -> Mapping[str, str | int]:
        return {"device": platform.machine(), "driver": f"numpy {np.__version__}"}
