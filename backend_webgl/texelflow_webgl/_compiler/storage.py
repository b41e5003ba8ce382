"""Gives each pass a texture to write, reusing those of values that nothing needs any longer."""

from collections import defaultdict
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import TypeVar

from texelflow.extend import last_uses
from texelflow_webgl._ir.layout import Format

_Value = TypeVar("_Value", bound=Hashable)


def assign_slots(
    inputs: Sequence[_Value],
    passes: Sequence[tuple[_Value, Sequence[_Value]]],
    formats: Mapping[_Value, Format],
    kept: Container[_Value],
) -> tuple[dict[_Value, int], list[Format]]:
    """From what each pass writes and reads: each value's slot, and the formats of the new slots."""
    slots = {value: slot for slot, value in enumerate(inputs)}
    new: list[Format] = []
    free: dict[Format, list[int]] = defaultdict(list)
    finished = last_uses((reads for _, reads in passes), kept)
    for (value, _), dead in zip(passes, finished, strict=True):
        format = formats[value]
        if not free[format]:
            free[format].append(len(inputs) + len(new))
            new.append(format)
        slots[value] = free[format].pop()
        for x in dead:
            if slots[x] >= len(inputs):
                free[formats[x]].append(slots[x])
    return slots, new
