"""The GPU backends. One kernel and a traced graph are planned the same way."""

import functools
import threading
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from texelflow.extend import Array, Backend, BackendError, Call, Graph, Replay, Spec
from texelflow_webgl._compiler.fusion import to_compute
from texelflow_webgl._gl.device import Device, shared_device
from texelflow_webgl._gl.plan import Plan, Stored, cached_program
from texelflow_webgl._gl.pool import Pool
from texelflow_webgl._ir.layout import Layout, three_axes
from texelflow_webgl._ir.values import TARGET, Source, Target, Value, number, webgl

MAX_PLANS = 2048

_starting = threading.Lock()


@functools.cache
def _shared_pool(device: Device) -> Pool:
    return Pool(device)


def _real(spec: Spec) -> Spec:
    """What is stored for a spec: a complex tensor is its two parts along a new first axis."""
    return Spec((2, *spec.shape), "float32") if spec.dtype == "complex64" else spec


class WebglBackend(Backend[Stored]):
    kernels = webgl
    target: ClassVar[Target]

    def __init__(self) -> None:
        with _starting:
            self._device = shared_device()
            self._pool = _shared_pool(self._device)
        self.accelerated = not self._device.software
        self._plan_call = functools.lru_cache(MAX_PLANS)(self._new_plan_for_call)

    def upload(self, array: Array) -> Stored:
        spec = _real(Spec.of(array))
        layout = Layout(*three_axes(spec.shape), self.target.lanes)
        format = layout.format(spec.dtype, self._device.max_side)
        lease = self._pool.take(format)
        values = np.stack([array.real, array.imag]) if array.dtype.kind == "c" else array
        self._device.write(lease.texture, layout.pack(values, format))
        return Stored(lease, layout)

    def download(self, data: Stored, spec: Spec) -> Array:
        values = data.layout.unpack(self._device.read(data.lease.texture), _real(spec).dtype)
        if spec.dtype == "complex64":
            values = np.ascontiguousarray(values.reshape(2, -1).T).view(np.complex64)
        return values.reshape(spec.shape)

    def run(self, call: Call, inputs: Sequence[Stored]) -> Sequence[Stored]:
        return self._plan_call(call, *[x.layout for x in inputs]).run(self._pool, inputs)

    def _new_plan_for_call(self, call: Call, *layouts: Layout) -> Plan:
        sources: list[Value] = [Source(*_real(spec)) for spec in call.inputs]
        return self._plan(sources, layouts, self._describe(call, sources))

    def compile(self, graph: Graph[Stored]) -> Replay[Stored]:
        values: dict[int, Value] = {
            slot: Source(*_real(spec)) for slot, spec in graph.inputs.items()
        }
        inputs = list(values.values())
        constants: dict[Value, Stored] = {}
        for slot, (spec, data) in graph.constants.items():
            plain = slot in graph.scalars and spec.dtype != "complex64"
            known = number(graph.scalars[slot].item(), spec.dtype) if plain else None
            values[slot] = Source(*_real(spec), known)
            constants[values[slot]] = data
        for node in graph.nodes:
            results = self._describe(node.call, [values[slot] for slot in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
        outputs = [values[slot] for slot in graph.outputs]
        constants = self._folded(constants, inputs, outputs)
        held = list(constants.values())

        @functools.lru_cache(maxsize=8)
        def plan(*layouts: Layout) -> Plan:
            return self._plan([*inputs, *constants], [*layouts, *(x.layout for x in held)], outputs)

        return lambda given: plan(*[x.layout for x in given]).run(self._pool, [*given, *held])

    def _folded(
        self, constants: dict[Value, Stored], inputs: list[Value], outputs: list[Value]
    ) -> dict[Value, Stored]:
        """Run once what kernels do to constants alone, such as laying out a filter."""
        varying = set(inputs)
        needed = dict.fromkeys(outputs)
        for value in to_compute(outputs, varying | constants.keys()):
            if not varying.isdisjoint(value.reads):
                varying.add(value)
                needed.update(dict.fromkeys(value.reads))
        fixed = [value for value in needed if value not in varying]
        plan = self._plan(list(constants), [x.layout for x in constants.values()], fixed)
        return dict(zip(fixed, plan.run(self._pool, list(constants.values())), strict=True))

    def _describe(self, call: Call, inputs: Sequence[Value]) -> Sequence[Value]:
        token = TARGET.set(self.target)
        try:
            result = call.function(call.kernel, *inputs)
        finally:
            TARGET.reset(token)
        results: Sequence[Value] = [result] if isinstance(result, Value) else result
        described = [value.spec for value in results]
        if described != [_real(spec) for spec in call.outputs]:
            raise RuntimeError(
                f"{call.kernel} gives {described} on {self.name}, not {call.outputs}"
            )
        return results

    def _plan(
        self, inputs: list[Value], layouts: Sequence[Layout], outputs: Sequence[Value]
    ) -> Plan:
        return Plan(self._device, self.target, dict(zip(inputs, layouts, strict=True)), outputs)

    def describe(self) -> Mapping[str, str | int]:
        device = self._device
        return {
            "device": device.renderer,
            "driver": f"OpenGL {device.driver}",
            "texture side": device.max_side,
            "render targets": device.render_targets,
            "samplers": device.samplers,
        }

    def counters(self) -> Mapping[str, int]:
        kinds = ("passes", "compiles", "allocations", "uploads", "downloads")
        return {kind: self._device.counters[kind] for kind in kinds}

    def memory(self) -> Mapping[str, int]:
        if self._device.thread.forked:  # All of it is the parent's.
            return {}
        return {**self._pool.memory(), "programs": cached_program.cache_info().currsize}

    def synchronize(self) -> None:
        self._device.finish()

    def clear_caches(self) -> None:
        self._plan_call.cache_clear()
        cached_program.cache_clear()
        if not self._device.thread.forked:
            self._pool.clear()


class PackedBackend(WebglBackend):
    """Four columns to a texel, and several rows to a fragment in the heavy kernels."""

    target = Target(lanes=4, largest_tile=8)  # GL 3.3 guarantees eight render targets.


class UnpackedBackend(WebglBackend):
    """One element to a texel and to a fragment: the plain variant, to check the packed one."""

    target = Target(lanes=1, largest_tile=1)


class ComputeBackend(WebglBackend):
    """The packed kernels as compute shaders, which need no graphics units and no render targets."""

    target = Target(lanes=4, largest_tile=16, compute=True)

    def __init__(self) -> None:
        super().__init__()
        if not self._device.has_compute:
            raise BackendError(
                f"compute shaders need OpenGL 4.3, and this driver has {self._device.driver}; "
                "update it, or use webgl"
            )
