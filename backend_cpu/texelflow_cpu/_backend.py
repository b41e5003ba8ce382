"""Tensors as numpy arrays, which may be views of each other and are never written to."""

import platform
from collections.abc import Mapping, Sequence

import numpy as np

from texelflow.extend import Array, Backend, Call, Graph, Replay, Spec
from texelflow_cpu._plan import planned
from texelflow_cpu._table import cpu, run_call

# NaN and infinities are results here, as they are on a GPU.
_quietly = np.errstate(all="ignore")


class CpuBackend(Backend[Array]):
    kernels = cpu

    def upload(self, array: Array) -> Array:
        return array

    def download(self, data: Array, spec: Spec) -> Array:
        return data.copy()

    @_quietly
    def run(self, call: Call, inputs: Sequence[Array]) -> Sequence[Array]:
        return run_call(call, inputs)

    def compile(self, graph: Graph[Array]) -> Replay[Array]:
        # A subclass that wraps `run` has to see every kernel.
        plain = type(self).run is CpuBackend.run
        return _quietly(planned(graph)) if plain else super().compile(graph)

    def describe(self) -> Mapping[str, str | int]:
        return {"device": platform.machine(), "driver": f"numpy {np.__version__}"}
