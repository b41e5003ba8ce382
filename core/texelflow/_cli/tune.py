"""`texelflow tune`."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from texelflow._base.text import printable
from texelflow._cli.backends import settings_text
from texelflow._cli.bench.trials import Entrant, Trial, changes, duel, search
from texelflow._options.values import number
from texelflow._runtime import tuning
from texelflow._runtime.backend import BackendError, Tunable
from texelflow._runtime.registry import host_backend, list_backends, start_untuned


def configure(parser: argparse.ArgumentParser) -> None:
    """Find the fastest settings and backend for this machine, and save them for later processes.

    Each choice is checked against numpy, and timed in turns with the best so far. Close other busy
    programs first. Exit status 1 means that a GPU backend gave wrong results with every setting.

    examples:
      texelflow tune
      texelflow tune --forget
    """
    add = parser.add_argument
    add("--seconds", type=number, default=60, help="the time to aim for (default: %(default)s)")
    add("--forget", action="store_true", help="delete the saved profile, and time nothing")
    add("--json", action="store_true", help="print JSON instead of lines")
    parser.set_defaults(run=_run)


def _tunable() -> list[Tunable[Any]]:
    found = []
    names = list_backends(automatic=True)
    for name in sorted(names, key=lambda name: name != "webgl"):  # It wins a tie.
        try:
            if isinstance(backend := start_untuned(name), Tunable) and backend.choices():
                found.append(backend)
        except BackendError as error:
            print(f"Skipped: {error}", file=sys.stderr)
    if not found:
        raise BackendError("no GPU backend starts, so there is nothing to tune")
    return found


def _trials(
    backends: Sequence[Tunable[Any]], winners: list[Entrant], deadline: Callable[[], float]
) -> Iterator[Trial]:
    """The last trial's best is the fastest backend. Each backend's best is added to `winners`."""
    large = any(backend.accelerated for backend in backends)
    for backend in backends:
        winners.append(Entrant(backend, large))
        for trial in search(winners[-1], deadline):
            winners[-1] = trial.best
            yield trial
    best = Entrant(host_backend(), large)
    for winner in winners:
        trial = duel(f"{winner.backend.name} against {best.backend.name}", best, winner, deadline())
        best = trial.best
        yield trial


def _line(trial: Trial) -> str:
    if trial.relative_time is not None:
        return f"{trial.label:36}{trial.relative_time:.2f} times as long"
    return f"{trial.label:36}{f'wrong: {printable(trial.fault)}' if trial.fault else 'right'}"


def _run(options: argparse.Namespace) -> int:
    path, end = tuning.profile_path(), time.monotonic() + float(options.seconds)
    if options.forget:
        path.unlink(missing_ok=True)
        return 0
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()  # Rather now than after a minute.
    backends = _tunable()
    total, trials = sum(len(changes(backend)) + 1 for backend in backends), list[Trial]()
    winners: list[Entrant] = []

    def deadline() -> float:
        return time.monotonic() + (end - time.monotonic()) / (total - len(trials))

    columns = ("tuning", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    # Drawn only between trials, which it would disturb.
    bar = Progress(
        *columns,
        console=Console(stderr=True, soft_wrap=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )
    with bar:
        task = bar.add_task("", total=total)
        for trial in _trials(backends, winners, deadline):
            trials.append(trial)
            if not options.json:
                print(_line(trial), flush=True)
            bar.update(task, advance=1, refresh=True)

    faults = {w.backend: w.fault for w in winners if isinstance(w.backend, Tunable)}
    right = [backend for backend, fault in faults.items() if not fault]
    fastest = trials[-1].best.backend.name
    tuning.save(faults, fastest)
    if options.json:
        timed = [{"trial": t.label, "time": t.relative_time, "fault": t.fault} for t in trials]
        print(json.dumps({**json.loads(path.read_bytes()), "trials": timed}, indent=2))
    else:
        print("", *(f"{backend.name}: {settings_text(backend)}" for backend in right), sep="\n")
        print(f"The default backend is now {fastest}. Saved in {path}")
    return int(len(right) < len(winners))
