"""A comparison as one HTML page, with no scripts and nothing to fetch."""

import base64
import math
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from html import escape

import numpy as np

from texelflow._base.spec import Array
from texelflow._base.text import printable
from texelflow._tools.compare.findings import BackendReport, Step

# Errors are drawn on a log scale between these powers of ten. Anything beyond sits on the edge.
_LOW, _HIGH = -9, 0
_WIDTH, _HEIGHT, _LEFT, _MARGIN = 860, 220, 48, 14
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; max-width: 920px; margin: 2em auto; }
table { border-collapse: collapse; margin: 1em 0; }
td, th { text-align: left; padding: 3px 18px 3px 0; border-bottom: 1px solid #d8dde4; }
td:first-child, li { overflow-wrap: anywhere; }
.good { color: #16713a; } .bad { color: #b3261e; }
.accumulated { color: #1f62c4; } .isolated { color: #c25e00; }
svg { width: 100%; font-size: 11px; } svg line { stroke: #d8dde4; } svg .bad { stroke: #b3261e; }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5; } circle { fill: currentColor; }
img { image-rendering: pixelated; border: 1px solid #d8dde4; } figure { margin: 1em 0; }
figcaption { color: #56606e; font-size: 13px; }
"""


def _text(value: object) -> str:
    return escape(printable(value))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def row(cells: Sequence[object], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row(header, 'th')}{''.join(row(cells, 'td') for cells in rows)}</table>"


def _level(error: Array | float) -> Array:
    """From 0 at the low end of the scale to 1 at its high end."""
    return np.asarray((np.log10(np.clip(error, 10.0**_LOW, 10.0**_HIGH)) - _LOW) / (_HIGH - _LOW))


def _plot(report: BackendReport, steps: Sequence[Step]) -> str:
    def x(step: Step) -> float:
        return _LEFT + (_WIDTH - _LEFT - _MARGIN) * (step.number - 0.5) / len(steps)

    def y(error: float) -> float:
        return _MARGIN + (_HEIGHT - 2 * _MARGIN) * (1 - float(_level(error)))

    parts = [
        f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y(10.0**power):.1f}" y2="{y(10.0**power):.1f}"/>'
        f'<text y="{y(10.0**power) + 4:.1f}">1e{power}</text>'
        for power in range(_LOW, _HIGH + 1)
    ]
    if report.fault:
        at = x(report.fault.step)
        parts.append(f'<line class="bad" x1="{at:.1f}" x2="{at:.1f}" y2="{_HEIGHT}"/>')
    points = " ".join(f"{x(s):.1f},{y(s.accumulated[report.backend]):.1f}" for s in steps)
    parts.append(f'<polyline class="accumulated" points="{points}"/>')
    parts += [
        f'<circle class="isolated" cx="{x(s):.1f}" r="2.5" '
        f'cy="{y(s.isolated[report.backend]):.1f}">'
        f"<title>{_text(s)}: {s.isolated[report.backend]:.1e}</title></circle>"
        for s in steps
    ]
    return (
        f'<figure><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(parts)}</svg>'
        f'<figcaption>Error along the {len(steps)} kernels: <b class="accumulated">accumulated</b> '
        "(line) and "
        '<b class="isolated">isolated</b> (dots; point at one for its name).</figcaption></figure>'
    )


def _png(pixels: Array) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, _ = pixels.shape
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    header = b"IHDR" + struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


def _picture(report: BackendReport) -> str:
    step, grid, backend = report._worst, report._picture, report.backend
    if step is None or grid is None:
        return ""
    ramp = [[255, 255, 255], [205, 222, 245], [250, 190, 90], [140, 10, 20]]
    stops = np.linspace(0, 1, len(ramp))
    pixels = np.stack([np.interp(_level(grid), stops, band) for band in np.transpose(ramp)], -1)
    source = base64.b64encode(_png(pixels.astype(np.uint8))).decode()
    height, width = (max(24, math.ceil(n * 288 / max(grid.shape))) for n in grid.shape)
    axes = "height by width" if step.outputs[0].ndim == 4 else "last axis across"
    return (
        f'<figure><img width="{width}" height="{height}" alt="Where the worst tensor differs" '
        f'src="data:image/png;base64,{source}">'
        f"<figcaption>Where the worst tensor differs ({axes}): "
        f"{_text(step)}, {_text(step.outputs[0])}, error {step.isolated[backend]:.1e}. White is "
        "equal, blue 1e-6, orange 1e-3, and dark red 1 or NaN.</figcaption></figure>"
    )


def _section(report: BackendReport, steps: Sequence[Step]) -> str:
    verdict, *details = map(_text, report._findings())
    name, style = report.backend, "good" if report.verdict == "agrees" else "bad"
    worst = sorted(steps, key=lambda step: -step.isolated[name])[:8]
    rows = [
        (s, s.outputs[0], f"{s.isolated[name]:.1e}", f"{s.accumulated[name]:.1e}") for s in worst
    ]
    return (
        f'<h2>{_text(name)}</h2><p class="{style}">{verdict}</p>'
        f"<ul>{''.join(f'<li>{line}</li>' for line in details)}</ul>{_plot(report, steps)}"
        + _picture(report)
        + _table(("largest errors", "output", "isolated", "accumulated"), rows)
    )


def page(
    reference: str,
    backends: Mapping[str, BackendReport],
    steps: Sequence[Step],
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
) -> str:
    title = f"Backends compared with {_text(reference)}"
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        f"<style>{_STYLE}</style><h1>{title}</h1><p>An error is a tensor's largest difference "
        f"over its largest expected magnitude.</p>{_table(header, rows)}"
        f"{''.join(_section(report, steps) for report in backends.values())}</html>\n"
    )
