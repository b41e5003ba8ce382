"""A backend that runs the compiler's Schedules on a device."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from texelflow.extend import Array, Call, Graph, PassInfo, Plan, Spec, Tunable
from texelflow_webgl._compiler.lowering import Lowered, schedule_call
from texelflow_webgl._ir.layout import Layout, real_spec, three_axes
from texelflow_webgl._ir.quantized import from_words
from texelflow_webgl._ir.schedule import Schedule
from texelflow_webgl._ir.target import Target
from texelflow_webgl._ir.values import webgl
from texelflow_webgl._running.device import Device
from texelflow_webgl._running.pool import Pool
from texelflow_webgl._running.runner import Runner, Stored
from texelflow_webgl._self_test import self_test
from texelflow_webgl._targets import settings, usual_target

MAX_PLANS = 2048


def _unpacked(texels: Array, layout: Layout, spec: Spec) -> Array:
    if layout.coding:
        return from_words(layout.words.unpack(texels, "int32"), layout).reshape(spec.shape)
    values = layout.unpack(texels, real_spec(spec).dtype)
    if spec.kind == "complex":
        values = np.ascontiguousarray(values.reshape(2, -1).T).view(np.complex64)
    return values.reshape(spec.shape)


class _GraphPlan(Plan[Stored]):
    """Has a Schedule for each mix of layouts in which the inputs come."""

    def __init__(
        self, graph: Graph[Stored], target: Target, load: Callable[[Schedule], Runner]
    ) -> None:
        constants = {slot: data for slot, (_, data) in graph.constants.items()}
        lowered = Lowered(graph, {slot: x.layout for slot, x in constants.items()}, target)
        self._prepared = load(lowered.setup)(list(constants.values()))
        self._scheduled = scheduled = functools.lru_cache(maxsize=8)(lowered.schedule)
        self._runner = functools.lru_cache(maxsize=8)(lambda *layouts: load(scheduled(*layouts)[0]))

    def passes(self, inputs: Sequence[Stored]) -> Sequence[PassInfo]:
        return self._scheduled(*[x.layout for x in inputs])[1]

    def __call__(
        self, inputs: Sequence[Stored], after_each: Callable[[], None] | None = None
    ) -> Sequence[Stored]:
        runner = self._runner(*[x.layout for x in inputs])
        return runner.replay([*inputs, *self._prepared], after_each)


class ShaderBackend(Tunable[Stored]):
    kernels = webgl

    def __init__(self, device: Device[Any], pool: Pool, style: Target, gl_version: int) -> None:
        self._device, self._pool = device, pool
        self.accelerated = device.hardware.kind != "software"
        self._limits = style._replace(max_side=device.max_side, caps_loops=device.caps_loops)
        self._verdicts: dict[Target, str | None] = {}
        usual = usual_target(self._limits, device.hardware, gl_version)
        self._aim(usual)
        while self.accelerated and self.self_test():
            if self._target.largest_tile == 1:
                self._aim(usual)
                break
            self._aim(usual._replace(largest_tile=self._target.largest_tile // 2))

    def _aim(self, target: Target) -> None:
        self._target = target
        self._runner_for = functools.lru_cache(MAX_PLANS)(self._new_runner)

    def self_test(self) -> str | None:
        device, target = self._device, self._target
        if target not in self._verdicts:
            fault = self_test(self, (device.renderer, device.driver, target))
            self._verdicts[target] = fault and f"on {device.renderer}, {fault}"
        return self._verdicts[target]

    def choices(self) -> Mapping[str, Sequence[int]]:
        return {
            field: list(dict.fromkeys([int(getattr(self._target, field)), *values]))
            for field, values in settings(self._limits).items()
        }

    def variant(self, settings: Mapping[str, int]) -> Self:
        changes: dict[str, Any] = dict(settings)
        variant = copy.copy(self)
        variant._aim(self._target._replace(**changes))
        return variant

    def upload(self, array: Array) -> Stored:
        return self._upload(array, "")

    def _upload(self, array: Array, small: str) -> Stored:
        spec = real_spec(Spec.exactly(array))
        layout = Layout(*three_axes(spec.shape), self._target.lanes, small=small)
        format = layout.format(spec.dtype, self._target)
        [lease] = self._pool.take([format])
        values = np.stack([array.real, array.imag]) if array.dtype.kind == "c" else array
        self._device.write(lease.texture, layout.pack(values, format))
        return Stored(lease, layout)

    def download(self, data: Stored, spec: Spec) -> Array:
        return _unpacked(self._device.read([data.lease.texture])[0], data.layout, spec)

    def download_all(self, data: Sequence[Stored], specs: Sequence[Spec]) -> list[Array]:
        texels = self._device.read([x.lease.texture for x in data])
        return list(map(_unpacked, texels, [x.layout for x in data], specs))

    def run(self, call: Call, inputs: Sequence[Stored]) -> Sequence[Stored]:
        return self._runner_for(call, *[x.layout for x in inputs])(inputs)

    def compile(self, graph: Graph[Stored]) -> Plan[Stored]:
        return _GraphPlan(graph, self._target, self._load)

    def _new_runner(self, call: Call, *layouts: Layout) -> Runner:
        return self._load(schedule_call(call, layouts, self._target))

    def _load(self, schedule: Schedule) -> Runner:
        return Runner(schedule, self._device, self._pool)

    def describe(self) -> Mapping[str, str | int]:
        device = self._device
        return {
            "device": device.renderer,
            "kind": device.hardware.kind,
            "driver": device.driver,
            "texture side": device.max_side,
            "render targets": device.render_targets,
            "samplers": device.samplers,
        }

    def counters(self) -> Mapping[str, int]:
        kinds = ("passes", "compiles", "allocations", "uploads", "downloads")
        return {kind: self._device.counters[kind] for kind in kinds}

    def memory(self) -> Mapping[str, int]:
        if self._device.forked:  # All of it is the parent's.
            return {}
        programs = self._device.programs
        return {**self._pool.memory(), "programs": len(programs), "bytes_programs": programs.nbytes}

    def synchronize(self) -> None:
        self._device.finish()

    def clear_caches(self) -> None:
        self._runner_for.cache_clear()
        if not self._device.forked:
            self._pool.clear()
            self._device.drop_programs()
