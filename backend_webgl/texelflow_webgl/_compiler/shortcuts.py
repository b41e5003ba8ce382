"""Facts about a stage that make its addresses cheaper. Each one that is used costs a program."""

import math
from collections.abc import Iterable, Mapping

from texelflow_webgl._compiler.fusion import Stage
from texelflow_webgl._ir.layout import Format, Layout
from texelflow_webgl._ir.target import Target
from texelflow_webgl._ir.values import Value, known_value

#: Up to this, a position plus a half survives a few roundings in float32.
_SMALL = 2**20
# A sampler may round its coordinates to 1/256 of a texel.
_WIDEST_WRAPPED = 128


def is_small(stage: Stage, output: Layout) -> bool:
    """Whether `take_axis` may divide in floats."""
    values = stage.computed.union(*(value.reads for value in stage.computed))
    rows = max(output.tiles * output.tile, *(math.prod(x.shape[:-1]) for x in values))
    return max(rows, output.positions) <= _SMALL


def may_wrap(stage: Stage, inputs: Iterable[Format], target: Target) -> bool:
    """Whether the sampler may fold positions, as fetch.glsl describes."""
    if stage.producer and stage.producer.fetches:
        return False  # One program then serves a reduction's large and small passes.
    narrow = all(x.width <= _WIDEST_WRAPPED and x.width * x.height <= _SMALL for x in inputs)
    return target.sampled and target.narrow and narrow


def lies_as_output(
    value: Value, stage: Stage, layouts: Mapping[Value, Layout], formats: Mapping[Value, Format]
) -> bool:
    """Whether a map's operand needs no address. A lone map has one answer for all of them."""
    root = stage.root
    if stage.producer or known_value(value) is not None:
        return False
    if any(x.unbounded for x in stage.computed):
        return False  # Idle fragments would loop on whatever lies past the tensor's end.
    return all(
        layouts[x] == layouts[root] and formats[x].width == formats[root].width
        for x in (root.reads if stage.computed == {root} else [value])
    )
