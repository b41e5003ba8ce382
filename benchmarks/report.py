"""Prints the results of race.py as Markdown tables, and draws their speed-ups."""

import argparse
import json
import math
from collections.abc import Sequence
from html import escape
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

Results = dict[str, Any]


def speed_ups(race: Results, figure: str = "warm_ms") -> dict[str, float]:
    return {
        name: median(entry["peer"][figure]) / median(entry["ours"][figure])
        for name, entry in race["workloads"].items()
        if "ours" in entry
    }


def failures(race: Results) -> list[str]:
    return [name for name, entry in race["workloads"].items() if "failed" in entry]


def _milliseconds(rounds: Sequence[float]) -> str:
    value = median(rounds)
    return f"{value:,.{0 if value >= 100 else 1 if value >= 1 else 2}f}"


def table(race: Results) -> str:
    entries, ours, peer = race["workloads"], race["ours"], race["peer"]
    ratios = {figure: speed_ups(race, figure) for figure in ("warm_ms", "first_ms")}
    head = [
        "Workload",
        peer,
        ours,
        "Speed-up",
        f"First run: {peer}",
        f"First run: {ours}",
        "Speed-up",
    ]
    if any("script_bytes" in entry for entry in entries.values()):
        head.append("`model.js`, gzipped kB")
    rows = [head]
    for name, entry in entries.items():
        if "failed" in entry:
            rows.append([name, "", "**failed**"])
        elif "ours" in entry:
            row = [name]
            for figure, ratio in ratios.items():
                row += [_milliseconds(entry[side][figure]) for side in ("peer", "ours")]
                row.append(f"{ratio[name]:.2f}")
            if "script_bytes" in entry:
                row.append(f"{entry['script_bytes'] / 1000:.1f}")
            rows.append(row)
    if len(ratios["warm_ms"]) > 1:
        warm, first = (f"**{geometric_mean(ratio.values()):.2f}**" for ratio in ratios.values())
        label = "**Geometric mean**" + (", without the failed" if failures(race) else "")
        rows.append([label, "", "", warm, "", "", first])

    lines = ["| " + " | ".join(row + [""] * (len(head) - len(row))) + " |" for row in rows]
    lines.insert(1, "|---|" + "--:|" * (len(head) - 1))
    if absent := [name for name, entry in entries.items() if "peer_cannot_run" in entry]:
        lines += ["", f"{peer} cannot run: {', '.join(absent)}."]
    return "\n".join([f"### {ours} against {peer}", "", *lines, ""])


def setup_table(results: Results) -> str:
    """One row for each fact. Where races differ in it, each value names its races."""
    facts: dict[str, dict[str, list[str]]] = {}
    for name, race in results.items():
        for fact, value in {**race["setup"], "rounds": str(race["rounds"])}.items():
            facts.setdefault(fact, {}).setdefault(value, []).append(name)
    lines = ["| Setup | |", "|---|---|"]
    for fact, values in facts.items():
        told = [
            f"{v} ({', '.join(names)})" if len(values) > 1 else v for v, names in values.items()
        ]
        lines.append(f"| {fact} | {'; '.join(told)} |")
    return "\n".join([*lines, ""])


# Mid tones on no background, which read on light and dark pages alike.
_GREY, _FASTER, _SLOWER = "#7a7f87", "#2f81f7", "#d9701a"
_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 800, 220, 710, 34, 62


def chart(results: Results) -> str:
    """A row for each race, with a dot for each workload and a bar at their geometric mean."""
    races = [(race, ratios) for race in results.values() if (ratios := speed_ups(race))]
    every = [1, *(ratio for _, ratios in races for ratio in ratios.values())]
    low, high = math.log(min(every) / 1.5), math.log(max(every) * 1.5)
    bottom = _TOP + _ROW * len(races)

    def x(ratio: float) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * (math.log(ratio) - low) / (high - low))

    def text(left: int, top: int, words: str, more: str = "") -> str:
        return f'<text x="{left}" y="{top}"{more}>{escape(words)}</text>'

    caption = "Speed-up when warm. A dot is a workload, and a bar their geometric mean."
    parts = [text(_WIDTH // 2, 16, caption)]
    for tick in (digit * 10.0**power for power in range(-4, 5) for digit in (1, 2, 5)):
        if low <= math.log(tick) <= high:
            line = f'<path d="M{x(tick)} {_TOP}V{bottom}" stroke="{_GREY}"'
            parts.append(f'{line} opacity="{1 if tick == 1 else 0.2}"/>')
            parts.append(text(x(tick), bottom + 18, f"{tick:g}\N{MULTIPLICATION SIGN}"))
    for row, (race, ratios) in enumerate(races):
        y = _TOP + _ROW * row + _ROW // 2
        lost = f" ({len(failures(race))} failed)" if failures(race) else ""
        parts.append(text(8, y - 3, race["ours"] + lost, ' text-anchor="start" font-weight="bold"'))
        parts.append(text(8, y + 13, f"against {race['peer']}", ' text-anchor="start"'))
        ranked = sorted(ratios, key=ratios.__getitem__)
        for rank, name in enumerate(ranked):
            place = f'cx="{x(ratios[name])}" cy="{y + (0, -5, 5)[rank % 3]}"'
            colour = _FASTER if ratios[name] >= 1 else _SLOWER
            parts.append(f'<circle {place} r="4" fill="{colour}" opacity=".8"/>')
        mean = geometric_mean(ratios.values())
        parts.append(f'<path d="M{x(mean)} {y - 12}v24" stroke="{_GREY}" stroke-width="3"/>')
        parts.append(text(x(mean), y - 16, f"{mean:.2f}", ' font-weight="bold"'))
        # The worst and the best are named outwards, so that their names never meet.
        for name, anchor, shift in (ranked[0], "end", -2), (ranked[-1], "start", 2):
            style = f' font-size="11" text-anchor="{anchor}"'
            if anchor == "start" or len(ranked) > 1:
                parts.append(text(x(ratios[name]) + shift, y + 23, name, style))
    size = f'width="{_WIDTH}" height="{bottom + 28}" viewBox="0 0 {_WIDTH} {bottom + 28}"'
    font = f'font-family="sans-serif" font-size="13" text-anchor="middle" fill="{_GREY}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font} role="img">'
    return "\n".join([opening, f"<title>{caption}</title>", *parts, "</svg>", ""])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file that race.py wrote")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="where to write the SVG chart")
    options = parser.parse_args(arguments)
    results = json.loads(options.results.read_text("utf-8"))
    print(setup_table(results), *map(table, results.values()), sep="\n", end="")
    if options.chart:
        options.chart.write_text(chart(results), "utf-8")


if __name__ == "__main__":
    main()
