"""From values to a Schedule: fusion, then layouts, then shaders, then storage."""

from collections.abc import Mapping, Sequence

from texelflow_webgl._compiler.bands import banded
from texelflow_webgl._compiler.fusion import Stage, fuse
from texelflow_webgl._compiler.storage import assign_slots
from texelflow_webgl._compiler.writer import write_shader
from texelflow_webgl._ir.layout import Format, Layout, three_axes
from texelflow_webgl._ir.schedule import Draw, Placed, Schedule
from texelflow_webgl._ir.target import Target
from texelflow_webgl._ir.values import Reshaped, Value


class _Placement:
    """The layout of each value that has a texture, or is a free view of one that has."""

    def __init__(self, inputs: Mapping[Value, Layout], target: Target) -> None:
        self._target = target
        self.layouts: dict[Value, Layout] = {}
        self.formats: dict[Value, Format] = {}
        #: The value whose texture each one lives in.
        self.owners: dict[Value, Value] = {}
        for value, layout in inputs.items():
            self._store(value, layout)

    def add(self, stage: Stage) -> bool:
        """Take the reshapes that move nothing out of a stage, and say whether any work is left."""
        for value in list(stage.computed):
            base = value.base if isinstance(value, Reshaped) else None
            if base in self.layouts and (view := self.layouts[base].viewed_as(value.shape)):
                self.layouts[value], self.formats[value] = view, self.formats[base]
                self.owners[value] = self.owners[base]
                stage.computed.remove(value)
        if stage.computed:
            tiling = (stage.producer.tile, stage.producer.gapless) if stage.producer else (1, False)
            layout = Layout(*three_axes(stage.root.shape), self._target.lanes, *tiling)
            self._store(stage.root, layout)
        return bool(stage.computed)

    def _store(self, value: Value, layout: Layout) -> None:
        self.layouts[value], self.owners[value] = layout, value
        self.formats[value] = layout.format(value.dtype, self._target)


def schedule(
    inputs: Mapping[Value, Layout], outputs: Sequence[Value], target: Target
) -> tuple[Schedule, list[Stage]]:
    """The Schedule that computes the outputs, and the stage behind each of its draws."""
    placement = _Placement(inputs, target)
    stages = [stage for stage in fuse(outputs, inputs, target) if placement.add(stage)]
    layouts, formats, owners = placement.layouts, placement.formats, placement.owners

    # An empty result gets a texture, and no draw.
    written = {s: write_shader(s, layouts, formats, target) for s in stages if s.root.size}
    reads = {stage: [owners[x] for x in shader.inputs] for stage, shader in written.items()}
    passes = [(stage.root, reads.get(stage, ())) for stage in stages]
    slots, new = assign_slots(list(inputs), passes, formats, {owners[y] for y in outputs})

    draws = tuple(
        Draw(
            shader,
            arguments,
            tuple(slots[x] for x in reads[stage]),
            slots[stage.root],
            *banded(stage, layouts[stage.root], formats[stage.root], target),
            layouts[stage.root].positions if checked else 0,
        )
        for stage, (shader, arguments, _, checked) in written.items()
    )
    placed = tuple(Placed(slots[owners[y]], layouts[y]) for y in outputs)
    return Schedule(tuple(inputs.values()), tuple(new), draws, placed), list(written)
