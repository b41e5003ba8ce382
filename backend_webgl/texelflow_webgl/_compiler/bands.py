"""Cuts a draw into bands, each short enough for a watchdog. Work is as `Target` counts it."""

from texelflow_shaders import return_type
from texelflow_webgl._compiler.assembly import GROUP_SIZE
from texelflow_webgl._compiler.fusion import Stage
from texelflow_webgl._ir.layout import Format, Layout, ceil_div
from texelflow_webgl._ir.target import Target
from texelflow_webgl._ir.values import Map, Pass, Value

# As many work groups as GL guarantees along one dimension.
_WIDEST_DISPATCH = 65535
# Rasterisers shade blocks up to this high.
_BLOCK_ROWS = 8


def _texel_work(value: Value) -> int:
    if isinstance(value, Map) and value.loops:
        return 2**14 if value.unbounded else 2**10
    return 32


def _invocation_work(stage: Stage) -> int:
    """A generous estimate, in which a fetch costs as much as four multiply-adds."""
    maps = sum(_texel_work(value) for value in stage.computed if not isinstance(value, Pass))
    if (producer := stage.producer) is None:
        return maps
    taps = max(int(producer.constants.get(name, 1)) for name in ("TAPS", "RUN"))
    step = 8 * (producer.tile + 2) * taps + (maps if producer.fetches else 0)
    calls = 4 if return_type(producer.function, producer.source) in ("S", "float", "int") else 1
    return calls * max(1, producer.steps) * step + producer.tile * maps


def banded(
    stage: Stage, layout: Layout, format: Format, target: Target
) -> tuple[tuple[int, int], tuple[tuple[int, int, int, int], ...], float]:
    """The extent, bands and load of the stage's Draw."""
    work = _invocation_work(stage) * (GROUP_SIZE if target.compute else 1)
    most = max(1, target.most_work // work)
    if target.compute:
        width, height = ceil_div(layout.positions, GROUP_SIZE), 1
        across, down = min(width, most, _WIDEST_DISPATCH), 1
    else:
        width = min(format.width, layout.positions)
        height = ceil_div(layout.positions, format.width)
        down = max(1, most // width // _BLOCK_ROWS) * _BLOCK_ROWS
        down = height if width * height <= most else min(height, down, most)
        across = min(width, most // down)
    bands = tuple(
        (left, top, min(across, width - left), min(down, height - top))
        for top in range(0, height, down)
        for left in range(0, width, across)
    )
    return (width, height), bands, across * down * work / target.most_work
