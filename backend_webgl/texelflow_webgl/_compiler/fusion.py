"""Decides which values get a texture. The rest are computed inside the pass that needs them.

Elementwise work joins the elementwise work that reads it, the end of the pass that feeds it, or the
reads of a pass that looks at each element once. Nothing is ever computed twice.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from texelflow.extend import in_order
from texelflow_webgl._ir.values import Map, Pass, Value

# GL guarantees 16 samplers. moderngl keeps the last texture unit for itself.
_MAX_INPUTS = 15
# Compile time grows with a shader's length, and a tiled pass repeats its ending for every row.
_MAX_LENGTH = 64


@dataclass(eq=False)
class Stage:
    """One pass: the value that it stores, and all that it computes on the way."""

    root: Value
    computed: set[Value] = field(default_factory=set)
    fetched: set[Value] = field(default_factory=set)
    producer: Pass | None = None

    def add(self, value: Value) -> None:
        self.computed.add(value)
        self.fetched = self.fetched - {value} | set(value.reads)
        if isinstance(value, Pass):
            self.producer = value

    def has_room_for(self, value: Value) -> bool:
        # llvmpipe silently stops a shader after 65,535 iterations of all its loops together. A pass
        # counts only its own against that, so an elementwise loop shares a shader with no other.
        if _may_loop(value) and any(map(_may_loop, self.computed)):
            return False
        producer = value if isinstance(value, Pass) else self.producer
        repeats = min(producer.tile, 8) if producer else 1
        inputs = self.fetched - {value} | set(value.reads)
        return len(inputs) <= _MAX_INPUTS and len(self.computed) * repeats <= _MAX_LENGTH


def _may_loop(value: Value) -> bool:
    return isinstance(value, Pass) or (isinstance(value, Map) and value.loops)


def to_compute(outputs: Sequence[Value], stored: Container[Value]) -> list[Value]:
    """All that has to be computed for the outputs, each value after those that it reads."""
    order = in_order(outputs, lambda value: () if value in stored else value.reads)
    return [value for value in order if value not in stored]


def fuse(outputs: Sequence[Value], stored: Container[Value]) -> list[Stage]:
    """The stages that compute the outputs from the stored values, in running order."""
    order, wanted = to_compute(outputs, stored), set(outputs)
    readers: dict[Value, list[Value]] = defaultdict(list)
    for value in order:
        for read in value.reads:
            readers[read].append(value)

    stages: list[Stage] = []
    # Each value's stage, and the value whose position it is computed at.
    homes: dict[Value, tuple[Stage, Value]] = {}

    def home_with(value: Value, reader: Value) -> tuple[Stage, Value] | None:
        stage, anchor = homes[reader]
        if isinstance(reader, Map) and reader.shape == value.shape:
            starts_stage = isinstance(value, Pass) and anchor is stage.root and not stage.producer
            return (stage, anchor) if isinstance(value, Map) or starts_stage else None
        inlined = isinstance(reader, Pass) and reader.reads_once and isinstance(value, Map)
        return (stage, value) if inlined else None

    for value in reversed(order):
        options = {home_with(value, reader) for reader in readers[value]}
        home = options.pop() if len(options) == 1 and value not in wanted else None
        if home is None or not home[0].has_room_for(value):
            stages.append(Stage(value))
            home = (stages[-1], value)
        home[0].add(value)
        homes[value] = home
    return stages[::-1]
