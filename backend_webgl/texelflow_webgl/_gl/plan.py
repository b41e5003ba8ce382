"""Turns values into draws with their storage assigned, and runs those."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from texelflow_webgl._compiler.fusion import Stage, fuse
from texelflow_webgl._compiler.uniforms import vertex_shader
from texelflow_webgl._compiler.writer import (
    GROUP_SIZE,
    Placed,
    linked,
    sampler_name,
    write_shader,
)
from texelflow_webgl._gl.device import Device, Draw, Program
from texelflow_webgl._gl.pool import Lease, Pool
from texelflow_webgl._ir.layout import Format, Layout, ceil_div, three_axes
from texelflow_webgl._ir.values import Reshaped, Target, Value, shader

MAX_PROGRAMS = 1024
# As many work groups as GL guarantees along one dimension.
_WIDEST_DISPATCH = 65535


class Stored(NamedTuple):
    """A tensor on the device. Reshaped views share one lease."""

    lease: Lease
    layout: Layout


@functools.lru_cache(maxsize=MAX_PROGRAMS)
def cached_program(
    device: Device, declarations: str, definitions: str, inputs: int, compute: bool
) -> Program:
    samplers = [sampler_name(unit) for unit in range(inputs)]
    vertex = None if compute else vertex_shader(declarations)
    return device.compile(vertex, linked(declarations, definitions), samplers)


def _relayout(value: Reshaped, lanes: int) -> Stage:
    old, new = three_axes(value.base.shape)[2], three_axes(value.shape)[2]
    whole_texels = old == new or old % lanes == new % lanes == 0
    stage = Stage(
        shader("relayout", value.shape, value.dtype, {"x": value.base}, WHOLE_TEXELS=whole_texels)
    )
    stage.add(stage.root)
    return stage


class Plan:
    """Computes `outputs` from `inputs` of the given layouts, leaving no decision to run time."""

    def __init__(
        self,
        device: Device,
        target: Target,
        inputs: Mapping[Value, Layout],
        outputs: Sequence[Value],
    ) -> None:
        self._device, lanes = device, target.lanes
        placed = {x: Placed(l, l.format(x.dtype, device.max_side)) for x, l in inputs.items()}  # noqa: E741
        # The value whose texture each one lives in: itself, unless it is a view.
        owners = {value: value for value in inputs}
        passes: list[tuple[Value, list[Value], Program | None, bytes]] = []
        for stage in fuse(outputs, inputs):
            value = stage.root
            if isinstance(value, Reshaped):
                if view := placed[value.base].layout.viewed_as(value.shape):
                    placed[value] = placed[value.base]._replace(layout=view)
                    owners[value] = owners[value.base]
                    continue
                stage = _relayout(value, lanes)
            tiling = (stage.producer.tile, stage.producer.gapless) if stage.producer else (1, False)
            layout = Layout(*three_axes(value.shape), lanes, *tiling)
            placed[value] = Placed(layout, layout.format(value.dtype, device.max_side))
            owners[value] = value
            if not value.size:
                passes.append((value, [], None, b""))
                continue
            declarations, definitions, read, arguments = write_shader(
                stage, placed, placed[value], target.compute
            )
            program = cached_program(device, declarations, definitions, len(read), target.compute)
            passes.append((value, [owners[x] for x in read], program, arguments))

        kept = {owners[value] for value in outputs}
        slots, self._formats = _assign_storage(list(inputs), [p[:2] for p in passes], kept, placed)
        self._draws = [
            Draw(
                program,
                arguments,
                tuple(slots[x] for x in read),
                slots[value],
                _extent(placed[value], target),
            )
            for value, read, program, arguments in passes
            if program is not None
        ]
        self._outputs = [(slots[owners[value]], placed[value].layout) for value in outputs]

    def run(self, pool: Pool, inputs: Sequence[Stored]) -> list[Stored]:
        leases = [x.lease for x in inputs] + [pool.take(format) for format in self._formats]
        if self._draws:
            self._device.draw(self._draws, [lease.texture for lease in leases], len(inputs))
        return [Stored(leases[slot], layout) for slot, layout in self._outputs]


def _extent(placed: Placed, target: Target) -> tuple[int, int]:
    width, count = placed.format.width, placed.layout.positions
    if target.compute:
        width, count = _WIDEST_DISPATCH, ceil_div(count, GROUP_SIZE)
    height = ceil_div(count, width)
    return ceil_div(count, height) if target.compute else min(width, count), height


def _assign_storage(
    inputs: Sequence[Value],
    passes: Sequence[tuple[Value, list[Value]]],
    kept: set[Value],
    placed: Mapping[Value, Placed],
) -> tuple[dict[Value, int], list[Format]]:
    """Each value's slot, and the format of each slot after the inputs'. Dead values' are reused."""
    slots = {value: slot for slot, value in enumerate(inputs)}
    last_reader = {x: value for value, read in passes for x in read}
    formats: list[Format] = []
    free: dict[Format, list[int]] = defaultdict(list)
    for value, read in passes:
        format = placed[value].format
        if not free[format]:
            free[format].append(len(inputs) + len(formats))
            formats.append(format)
        slots[value] = free[format].pop()
        for x in dict.fromkeys(read):
            if last_reader[x] is value and x not in kept and slots[x] >= len(inputs):
                free[placed[x].format].append(slots[x])
    return slots, formats
