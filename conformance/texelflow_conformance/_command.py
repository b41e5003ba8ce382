"""`texelflow conformance`."""

import argparse
from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

import texelflow as tx
from texelflow.extend import load_backend
from texelflow_conformance._cases import cases
from texelflow_conformance._runner import Result, run_case

_FAILURES_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    """Check backends against the reference, kernel by kernel."""
    parser.add_argument(
        "--backend", "-b", action="append", metavar="NAME", help="default: every one that starts"
    )
    parser.add_argument("--full", action="store_true", help="run every case, not the quick set")
    parser.set_defaults(run=_run)


def _backends(names: Sequence[str] | None, console: Console) -> list[str]:
    if names:
        return [load_backend(name).name for name in dict.fromkeys(names)]
    started = []
    for name in tx.list_backends():
        try:
            started.append(load_backend(name).name)
        except tx.BackendError as error:
            console.print(Text(f"Skipped: {error}"))
    return started


def _cell(results: Sequence[Result]) -> Text:
    if bad := [result for result in results if not result.ok]:
        return Text(f"{len(bad)} of {len(results)} {bad[0].status}", "bold red")
    if any(result.status == "not run" for result in results):
        return Text("not run", "yellow")
    routes = sorted({r.route for r in results if r.route and r.route != "empty"}, reverse=True)
    return Text(f"{max(r.error for r in results):4.0%} {'+'.join(routes)}")


def _run(options: argparse.Namespace) -> int:
    console, progress = Console(), Console(stderr=True)
    backends = _backends(options.backend, progress)
    chosen = list(cases(full=options.full))
    results: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    failures, not_run = [], []
    quiet = not progress.is_terminal
    for case in track(chosen, "Checking", console=progress, transient=True, disable=quiet):
        for backend in backends:
            result = run_case(case, backend)
            results[result.kernel][backend].append(result)
            if result.status == "not run":
                not_run.append(result.message)
            elif not result.ok:
                failures.append(f"{backend} {case.id} {case}: {result.status}: {result.message}")
    table = Table("kernel", *backends, caption="worst error as a share of what is allowed")
    for kernel, by_backend in results.items():
        table.add_row(kernel, *(_cell(by_backend[backend]) for backend in backends))
    console.print(table)
    for failure in failures[:_FAILURES_SHOWN]:
        console.print(Text(failure), soft_wrap=True)
    for reason in dict.fromkeys(not_run):
        console.print(Text(f"{not_run.count(reason)} not run: {reason}"), soft_wrap=True)
    passed = len(chosen) * len(backends) - len(failures) - len(not_run)
    console.print(f"{passed} passed, {len(failures)} failed")
    return 1 if failures else 0
