"""Races texelflow against TensorFlow.js and onnxruntime. README.md has the method."""

import argparse
import json
import os
import platform
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import in_browser
import in_python
import report
import sources
import texelflow as tx
from timing import CannotRun, Timing, judge
from workloads import ONNX_MODELS, PROGRAMS, TFJS_MODELS, TRAINING, Job, Workload

# Mesa's and NVIDIA's.
NO_SHADER_CACHES = {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}


@dataclass(frozen=True)
class Side:
    name: str
    time: Callable[[Job], Timing]


@dataclass(frozen=True)
class Race:
    ours: Side
    peer: Side
    workloads: Sequence[Workload]


_CPU = Side("cpu", partial(in_python.texelflow, backend="cpu"))
_WEBGL = Side("webgl", partial(in_python.texelflow, backend="webgl"))
_EAGER = Side("webgl, eager", partial(in_python.texelflow, backend="webgl", eager=True))
_TFJS_WEBGL = Side("TF.js WebGL", partial(in_browser.tfjs, backend="webgl"))
_TFJS_WASM = Side("TF.js wasm", partial(in_browser.tfjs, backend="wasm"))
_TFJS_WORK = [*PROGRAMS, *TFJS_MODELS, TRAINING]
RACES = {
    "webgl": Race(_WEBGL, _TFJS_WEBGL, _TFJS_WORK),
    "eager": Race(_EAGER, _TFJS_WEBGL, PROGRAMS),
    "cpu": Race(_CPU, _TFJS_WASM, _TFJS_WORK),
    "export": Race(Side("export", in_browser.export), _TFJS_WEBGL, TFJS_MODELS),
    "onnx-cpu": Race(_CPU, Side("onnxruntime CPU", in_python.onnxruntime), ONNX_MODELS),
    "onnx-webgl": Race(
        _WEBGL, Side("onnxruntime-web WebGL", in_browser.onnxruntime_web), ONNX_MODELS
    ),
}


def machine() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return {
        "CPU": f"{named[1] if named else platform.processor()}, {os.cpu_count()} cores",
        "system": f"{platform.system()} {platform.machine()}",
        "Python": platform.python_version(),
        "numpy": np.__version__,
        "texelflow": tx.__version__,
        **{name: value for name, value in os.environ.items() if name.endswith("_NUM_THREADS")},
    }


def contest(race: Race, workload: Workload, rounds: int, setup: dict[str, str]) -> dict[str, Any]:
    """A workload's entry in the results. What the sides ran on is added to `setup`."""
    timings = []
    with sources.scratch_folder() as scratch:
        job = workload.prepare(Path(scratch))
        for _ in range(rounds):
            try:
                peer = race.peer.time(job)
            except CannotRun as error:
                return {"peer_cannot_run": str(error).partition("\n")[0]}
            try:
                ours = race.ours.time(job)
            except CannotRun as error:
                return {"failed": str(error).partition("\n")[0]}
            timings.append((ours, peer))
            setup |= ours.setup | peer.setup
    return judge(timings, workload.tolerance)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "races", nargs="+", choices=[*RACES, "all"], metavar="RACE", help="%(choices)s"
    )
    parser.add_argument(
        "-k", default="", metavar="TEXT", help="only workloads with TEXT in their name"
    )
    parser.add_argument(
        "--rounds", type=int, default=1, metavar="N", help="time each side N times, by turns"
    )
    parser.add_argument(
        "--results",
        type=Path,
        metavar="FILE",
        help="a JSON file, in which these races are replaced",
    )
    options = parser.parse_args(arguments)
    chosen = {
        name: workloads
        for name, race in RACES.items()
        if {name, "all"} & set(options.races)
        and (workloads := [workload for workload in race.workloads if options.k in workload.name])
    }
    if not chosen:
        parser.error(f"no workload of these races has {options.k!r} in its name")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    file = options.results
    results = json.loads(file.read_text("utf-8")) if file and file.exists() else {}
    os.environ.update(NO_SHADER_CACHES)

    passed = True
    for name, workloads in chosen.items():
        race, setup, entries = RACES[name], machine(), {}
        results[name] = {
            "ours": race.ours.name,
            "peer": race.peer.name,
            "rounds": options.rounds,
            "setup": setup,
            "workloads": entries,
        }
        for workload in workloads:
            entry = entries[workload.name] = contest(race, workload, options.rounds, setup)
            print(f"{name} {workload.name}: {json.dumps(entry)}", file=sys.stderr)
            if file:
                file.write_text(json.dumps(results, indent=1) + "\n", "utf-8")
        print(report.table(results[name]), flush=True)
        passed &= bool(report.speed_ups(results[name])) and not report.failures(results[name])
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
