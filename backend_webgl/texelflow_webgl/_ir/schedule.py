"""What the compiler gives and a device runs: plain data, which needs no device to be made."""

from typing import NamedTuple

from texelflow_webgl._ir.layout import Format, Layout

#: The bits of the NaN that a checked draw writes where the driver ended a loop early.
CUT_SHORT = 0x7FC10075


class Shader(NamedTuple):
    """Sources that are whole but for their #version line."""

    #: None for a compute shader.
    vertex: str | None
    source: str
    #: By texture unit.
    samplers: tuple[str, ...]
    #: For the lines of `source` that stand for a user's: the number, from 0, and the user's line.
    notes: tuple[tuple[int, str], ...] = ()


class Draw(NamedTuple):
    """One pass. Its textures are slots."""

    shader: Shader
    #: The contents of the shader's one uniform array.
    arguments: bytes
    inputs: tuple[int, ...]
    output: int
    #: Fragments, or work groups, across and down.
    extent: tuple[int, int]
    #: The parts of that extent that are drawn one by one, as (left, top, width, height).
    bands: tuple[tuple[int, int, int, int], ...]
    #: The work of a band, where 1 is the most that a submission may hold.
    load: float
    #: How many of the output's texels the device must search for CUT_SHORT afterwards.
    checked: int = 0


class Placed(NamedTuple):
    """Where a tensor lies. Reshaped views share a slot."""

    slot: int
    layout: Layout


class Schedule(NamedTuple):
    """Leaves no decision to run time. The inputs fill the first slots, and are never written."""

    inputs: tuple[Layout, ...]
    #: The texture that each further slot needs.
    formats: tuple[Format, ...]
    draws: tuple[Draw, ...]
    outputs: tuple[Placed, ...]
