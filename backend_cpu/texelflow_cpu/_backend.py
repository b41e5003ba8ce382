"""Tensors as numpy arrays, which may be views of each other and are never written to."""

import platform
from collections.abc import Mapping, Sequence

import numpy as np

from texelflow.extend import DTYPES, Array, Backend, Call, Graph, Replay, Spec
from texelflow_cpu._plan import CpuPlan
from texelflow_cpu._table import BUFFER, cpu, quietly, run_call


class CpuBackend(Backend[Array]):
    kernels = cpu
    dtypes = frozenset(name for name, info in DTYPES.items() if info.kind != "string")

    def upload(self, array: Array) -> Array:
        return array

    def download(self, data: Array, spec: Spec) -> Array:
        return data.copy()

    @quietly
    def run(self, call: Call, inputs: Sequence[Array]) -> Sequence[Array]:
        if inputs and inputs[0].size > BUFFER * 8:
            np.setbufsize(BUFFER)
        return run_call(call, inputs)

    def compile(self, graph: Graph[Array]) -> Replay[Array]:
        # A subclass that wraps `run` has to see every kernel.
        if type(self).run is not CpuBackend.run:
            return super().compile(graph)
        return CpuPlan(graph)

    def describe(self) -> Mapping[str, str | int]:
        return {"device": platform.machine(), "driver": f"numpy {np.__version__}"}
