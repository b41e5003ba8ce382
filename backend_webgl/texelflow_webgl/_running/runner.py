"""Runs Schedules on the device, with textures from the pool."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from texelflow_webgl._ir.layout import Layout
from texelflow_webgl._ir.schedule import Schedule
from texelflow_webgl._running.device import Device, Draws
from texelflow_webgl._running.pool import Lease, Pool, Workspace

_lease_of, _texture_of = attrgetter("lease"), attrgetter("texture")


@dataclass(slots=True, eq=False)
class Stored:
    """A tensor on the device. Reshaped views share one lease."""

    lease: Lease
    layout: Layout


class Runner:
    """A Schedule whose shaders are compiled."""

    def __init__(self, schedule: Schedule, device: Device[Any], pool: Pool) -> None:
        self._device, self._pool, self._schedule = device, pool, schedule
        self._draws = Draws(schedule.draws)
        device.compile([draw.shader for draw in schedule.draws])
        first, results = len(schedule.inputs), {slot for slot, _ in schedule.outputs}
        self._is_result = [slot in results for slot in range(first, first + len(schedule.formats))]
        formats = list(zip(schedule.formats, self._is_result, strict=True))
        self._result_formats = [format for format, result in formats if result]
        self._workspace = Workspace([format for format, result in formats if not result])

    def __call__(self, inputs: Sequence[Stored]) -> list[Stored]:
        return self._run(inputs, self._pool.take(self._schedule.formats), None)

    def replay(
        self, inputs: Sequence[Stored], after_each: Callable[[], None] | None
    ) -> list[Stored]:
        """Like a call, but keeps its working textures for the next one."""
        if after_each is not None or not self._workspace.formats:
            return self._run(inputs, self._pool.take(self._schedule.formats), after_each)
        results = iter(self._pool.take(self._result_formats))
        working = iter(self._pool.furnish(self._workspace))
        return self._run(inputs, [next(results if r else working) for r in self._is_result], None)

    def _run(
        self, inputs: Sequence[Stored], new: list[Lease], after_each: Callable[[], None] | None
    ) -> list[Stored]:
        leases, draws = [*map(_lease_of, inputs), *new], self._draws
        textures = [*map(_texture_of, leases)]
        if after_each is not None:
            for draw in draws:
                self._device.draw(Draws([draw]), textures, len(inputs))
                after_each()
        elif draws:
            self._device.draw(draws, textures, len(inputs))
        return [Stored(leases[slot], layout) for slot, layout in self._schedule.outputs]
