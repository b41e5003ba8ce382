"""Decides which values get a texture. The rest are computed inside the pass that needs them.

A map joins the maps that read it, the end of the pass that feeds it, or the reads of a light pass
or of a view. A view joins its reader in the same way, as an index map. Work is repeated only a
little: under a reader that fetches several texels for each of its own, and where one map of stored
values has two homes, as x - mean has in a normalization.
"""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from texelflow.extend import in_order
from texelflow_webgl._ir.target import Target
from texelflow_webgl._ir.values import Map, Pass, Reshaped, Value, View

# Compile time grows with a shader's length, and a tiled pass repeats its ending for every row.
_MAX_LENGTH = 64
# Beyond these, a pass of its own costs less: fetches for one texel, and copies of maps in a shader.
_MAX_FETCHES = 4
_MAX_REPEATED = 8
# A view reads its base in several places, and a driver inlines them all before it drops the dead
# ones. So its time and memory multiply with each view that is read through another.
_MAX_NESTED = 5


@dataclass(eq=False)
class Stage:
    """One pass: the value that it stores, and all that it computes on the way."""

    root: Value
    computed: set[Value] = field(default_factory=set)
    producer: Pass | None = None
    _fetched: set[Value] = field(default_factory=set)
    _length: float = 0
    _repeated: int = 0

    def add(self, value: Value, copies: int) -> None:
        self.computed.add(value)
        self._fetched = self._fetched_with(value)
        self._length += _length(value) * copies
        self._repeated += _repeated(value, copies)
        if isinstance(value, Pass):
            self.producer = value

    def has_room_for(self, value: Value, copies: int, target: Target) -> bool:
        # llvmpipe silently stops a shader after 65,535 iterations of all its loops together. A pass
        # counts only its own against that, so an elementwise loop shares a shader with no other.
        if _may_loop(value) and any(map(_may_loop, self.computed)):
            return False
        producer = value if isinstance(value, Pass) else self.producer
        rows = min(producer.tile, 8) if producer else 1
        return (
            len(self._fetched_with(value)) < target.samplers  # moderngl keeps one unit.
            and (self._length + _length(value) * copies - 1) * rows <= _MAX_LENGTH
            and self._repeated + _repeated(value, copies) <= _MAX_REPEATED
            and (not isinstance(value, View) or copies * value.fetches <= _MAX_FETCHES)
        )

    def _fetched_with(self, value: Value) -> set[Value]:
        # A reshape that turns out to be free takes a sampler of its own.
        done = set() if isinstance(value, Reshaped) else {value}
        return self._fetched - done | set(value.reads)


def _length(value: Value) -> float:
    """Roughly, in maps."""
    if (
        isinstance(value, Map)
        and not (value.loops or value.snippet)
        and all(x.integer for x in (value, *value.operands))
    ):
        return 0.25  # Mostly one instruction, and a step on 64-bit integers takes dozens.
    if isinstance(value, Reshaped):
        return value.fetches
    return 1 + value.fetches + value.words // 12 if isinstance(value, View) else 1


def _repeated(value: Value, copies: int) -> int:
    return copies if isinstance(value, Map) and copies > 1 else 0


def _may_loop(value: Value) -> bool:
    return isinstance(value, Pass) or (isinstance(value, Map) and value.loops)


class _Home(NamedTuple):
    stage: Stage
    #: The pass or view whose reads the value is computed for. None at the output's own position.
    reader: Value | None
    #: How often it is computed for each texel there.
    copies: int
    #: The passes and views that it is read through.
    depth: int = 0


def to_compute(outputs: Sequence[Value], stored: Container[Value]) -> list[Value]:
    """All that has to be computed for the outputs, each value after those that it reads."""
    order = in_order(outputs, lambda value: () if value in stored else value.reads)
    return [value for value in order if value not in stored]


def _home_with(value: Value, reader: Value, home: _Home, ends_pass: bool) -> _Home | None:
    if isinstance(reader, Map):
        taken = isinstance(value, Pass) and (home.reader or home.stage.producer)
        return home if reader.shape == value.shape and not taken else None
    assert isinstance(reader, Pass | View)
    if isinstance(value, Pass) or not reader.fetches or home.depth >= _MAX_NESTED:
        return None
    if ends_pass and (isinstance(reader, View) or reader.fetches > 1):
        return None  # It costs less at the end of that pass.
    if isinstance(reader, Reshaped) and reader is home.stage.root and reader.fetches == 1:
        return None  # The reshape is free if its base has a texture.
    return _Home(home.stage, reader, home.copies * reader.fetches, home.depth + 1)


def _cheaper_twice(value: Value, readers: Mapping[Value, Sequence[Value]], ends_pass: bool) -> bool:
    """Whether it is one map of one large operand, which is stored for others that read it too.

    At the end of a pass, other maps could be computed there as well, but another pass could not.
    """
    large = {x for x in value.reads if x.size == value.size}
    if not isinstance(value, Map) or value.loops or len(large) != 1:
        return False
    others = set(readers[large.pop()]) - {value}
    return any(isinstance(other, Pass) or not ends_pass for other in others)


def fuse(outputs: Sequence[Value], stored: Container[Value], target: Target) -> list[Stage]:
    """The stages that compute the outputs from the stored values, in running order."""
    order, wanted = to_compute(outputs, stored), set(outputs)
    if len(order) == 1:  # As in most eager calls.
        [value] = order
        return [Stage(value, {value}, value if isinstance(value, Pass) else None)]
    if target.caps_loops:  # The device checks their results.
        wanted.update(value for value in order if value.unbounded)
    readers: dict[Value, list[Value]] = defaultdict(list)
    for value in order:
        for read in value.reads:
            readers[read].append(value)

    # The passes that could compute the maps after them on their way out.
    open_ended = {
        value
        for value in order
        if isinstance(value, Pass)
        and value not in wanted
        and all(isinstance(reader, Map) for reader in readers[value])
    }

    stages: list[Stage] = []
    homes: dict[Value, list[_Home]] = {}
    for value in reversed(order):
        ends_pass = value.producer in open_ended
        options = {_home_with(value, r, h, ends_pass) for r in readers[value] for h in homes[r]}
        roomy = [
            home for home in options if home and home.stage.has_room_for(value, home.copies, target)
        ]
        most = 2 if _cheaper_twice(value, readers, ends_pass) else 1
        if value in wanted or not len(options) == len({home.stage for home in roomy}) <= most:
            stages.append(Stage(value))
            roomy = [_Home(stages[-1], None, 1)]
        for home in roomy:
            home.stage.add(value, home.copies)
        homes[value] = roomy
    return stages[::-1]
