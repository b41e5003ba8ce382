"""`texelflow bench`."""

import argparse
import json
import sys
from typing import Any

from texelflow._base.text import table
from texelflow._cli.bench import measure
from texelflow._cli.bench.libraries import Texelflow, peers
from texelflow._cli.bench.workloads import WORKLOADS
from texelflow._options.values import number
from texelflow._runtime.context import backend
from texelflow._runtime.registry import load_backend
from texelflow._tools.compare.run import backends_that_start

_GROWING = ("matmul", "conv", "elementwise", "reduction")
_PARTS = (*WORKLOADS, *(f"growth/{name}" for name in _GROWING), "tiny-op", "import")


def configure(parser: argparse.ArgumentParser) -> None:
    """Time every backend beside numpy and, if it is installed, PyTorch.

    Each run ends with its result on the host. Exit status 1 means that one differs from numpy's.

    examples:
      texelflow bench
      texelflow bench -b webgl -b cpu -k conv --json
    """
    add = parser.add_argument
    add("-b", "--backend", action="append", metavar="NAME", help="default: all that start")
    add("-k", action="append", metavar="TEXT", help=f"run only some of: {', '.join(_PARTS)}")
    add("--seconds", type=number, default=0.25, help="time for each median (default: %(default)s)")
    add("--json", action="store_true", help="print JSON instead of tables")
    parser.set_defaults(run=_run)


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(text.ljust(40), end="\r", file=sys.stderr, flush=True)


def _measure(part: str, names: list[str], seconds: float) -> dict[str, Any]:
    if part == "import":
        return {module: {"ms": measure.import_ms(module)} for module in ("texelflow", "numpy")}
    grows, results = part.startswith("growth/"), {}
    for name, library in (dict.fromkeys(names, Texelflow()) | ({} if grows else peers())).items():
        with backend(name if name in names else "cpu"):
            if grows:
                results[name] = measure.growth(WORKLOADS[part.removeprefix("growth/")], seconds)
            elif part == "tiny-op":
                results[name] = {"us": measure.tiny_op_us(library, seconds)}
            else:
                results[name] = measure.speed(library, WORKLOADS[part], seconds)
    return results


def _cell(result: dict[str, Any]) -> str:
    if ratios := result.get("ratio_to_work"):
        units = zip(ratios.items(), (1, 2**20, 2**20), strict=True)
        return ", ".join(
            "-" if r is None else f"{result[c] / u:.1f} ({r:.1f})" for (c, r), u in units
        )
    if "median_ms" in result:
        return f"{result['median_ms']:.2f} ({result['first_ms']:.0f})"
    return " ".join(f"{value:.1f} {unit}" for unit, value in result.items())


def _tables(results: dict[str, dict[str, Any]]) -> str:
    groups: dict[str, list[str]] = {}
    for part in results:
        title = "median ms (first run)" if part in WORKLOADS else part
        if part.startswith("growth/"):
            title = "10x: ms, host MiB, device MiB (ratio to work)"
        groups.setdefault(title, []).append(part)
    return "\n\n".join(
        table([title, *results[parts[0]]], [[p, *map(_cell, results[p].values())] for p in parts])
        for title, parts in groups.items()
    )


def _run(options: argparse.Namespace) -> int:
    parts = [part for part in _PARTS if any(text in part for text in options.k or [""])]
    if not parts:
        raise ValueError(f"-k matches none of {', '.join(_PARTS)}")
    names = options.backend or backends_that_start()
    devices = {name: dict(load_backend(name).describe()) for name in names}
    results: dict[str, dict[str, Any]] = {}
    for part in parts:
        _show_progress(f"[{len(results) + 1}/{len(parts)}] {part}")
        results[part] = _measure(part, list(devices), options.seconds)
    _show_progress("")
    wrong = [
        f"{part} on {name} differs from numpy by {result['error']:.1e}"
        for part, row in results.items()
        for name, result in row.items()
        if result.get("error", 0) > measure.TOLERANCE
    ]
    if options.json:
        print(json.dumps({"ok": not wrong, "backends": devices, "results": results}, indent=2))
    else:
        used = [
            f"{name}: {about['device']}" for name, about in devices.items() if "device" in about
        ]
        print(_tables(results), "", *used, *wrong, sep="\n")
    return int(bool(wrong))
