"""Runs Schedules on the device, with textures from the pool."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from texelflow_webgl._gl.device import Device, Program
from texelflow_webgl._gl.pool import Lease, Pool
from texelflow_webgl._ir.layout import Layout
from texelflow_webgl._ir.schedule import Schedule, Shader

MAX_PROGRAMS = 1024


class Stored(NamedTuple):
    """A tensor on the device. Reshaped views share one lease."""

    lease: Lease
    layout: Layout


@functools.lru_cache(maxsize=MAX_PROGRAMS)
def cached_program(device: Device, shader: Shader) -> Program:
    return device.compile(*shader)


class Runner:
    """A Schedule whose shaders are compiled."""

    def __init__(self, schedule: Schedule, device: Device, pool: Pool) -> None:
        self._device, self._pool = device, pool
        self._formats, self._outputs = schedule.formats, schedule.outputs
        self._draws = [(cached_program(device, draw.shader), draw) for draw in schedule.draws]

    def __call__(
        self, inputs: Sequence[Stored], after_each: Callable[[], None] | None = None
    ) -> list[Stored]:
        leases = [x.lease for x in inputs] + self._pool.take(self._formats)
        textures = [lease.texture for lease in leases]
        if after_each is not None:
            for draw in self._draws:
                self._device.draw([draw], textures, len(inputs))
                after_each()
        elif self._draws:
            self._device.draw(self._draws, textures, len(inputs))
        return [Stored(leases[slot], layout) for slot, layout in self._outputs]
