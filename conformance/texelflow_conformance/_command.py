"""`texelflow conformance`."""

import argparse
import math
import os
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

import texelflow as tx
from texelflow.extend import add_input_arguments, load_backend, printable, write_file
from texelflow_conformance._cases import CHECKS
from texelflow_conformance._explore import Exploration
from texelflow_conformance._html import as_html
from texelflow_conformance._model import input_arguments, model_sources
from texelflow_conformance._progress import Pace
from texelflow_conformance._report import LEGEND, Report, details, headline
from texelflow_conformance._selection import Selection
from texelflow_conformance._session import Job, Outcome
from texelflow_conformance._source import Source
from texelflow_conformance._workers import run_jobs

_FAILURES_SHOWN, _REASONS_SHOWN = 20, 8
_WRITERS: dict[str, Callable[[Report], str]] = {
    "json": Report.as_json,
    "junit": Report.as_junit,
    "html": as_html,
}


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def configure(parser: argparse.ArgumentParser) -> None:
    """Check backends against the reference, kernel by kernel.

    Names may be repeated or joined by commas, and all but backends' may hold * and ?.
    The exit status is 0 if nothing failed, 1 if something did, and 2 for bad use.

    examples:
      texelflow conformance
      texelflow conformance -b webgl -k 'Conv2D*' --check values,gradient
      texelflow conformance -b webgl -f reduce --full --seed 7
      texelflow conformance --html report.html --junit report.xml
      texelflow conformance -b webgl --model model.json --input photo.jpg
      texelflow conformance -b webgl --explore 600
      texelflow conformance -b webgl --cases failure.jsonl
    """
    which = parser.add_argument_group("what to run")
    for flags, help in (
        (("-b", "--backend"), "backends to check (default: every one that starts)"),
        (("-k", "--kernel"), "only these kernels"),
        (("-f", "--family"), "only these families of kernels, such as unary or conv"),
        (("--check",), f"only these checks: {', '.join(CHECKS)}"),
    ):
        which.add_argument(
            *flags, action="extend", type=_names, default=[], metavar="NAME", help=help
        )
    which.add_argument("--id", action="append", default=[], help="only the cases with this id")
    which.add_argument(
        "--full", action="store_true", help="triples of sizes and attributes, not pairs"
    )
    which.add_argument(
        "--quick", action="store_true", help="only the hand-picked examples, for a slow backend"
    )
    which.add_argument(
        "--seed", type=int, metavar="N", help="of the inputs (default: 0, or a new one to explore)"
    )
    instead = which.add_mutually_exclusive_group()
    instead.add_argument(
        "--explore",
        type=float,
        metavar="SECONDS",
        help="draw new cases and random programs for this long instead",
    )
    instead.add_argument(
        "--model", metavar="FILE", help="check the calls that this model makes instead"
    )
    instead.add_argument(
        "--cases",
        action="extend",
        nargs="+",
        default=[],
        metavar="FILE",
        help="replay .jsonl or .jsonl.gz case files instead",
    )
    which.add_argument(
        "--in-process", action="store_true", help="start no worker processes, for a debugger's sake"
    )
    add_input_arguments(parser.add_argument_group("the inputs of a --model"), seed=False)
    output = parser.add_argument_group("output")
    output.add_argument(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write JSON; with no FILE, print it instead of the table",
    )
    output.add_argument("--junit", metavar="FILE", help="write JUnit XML")
    output.add_argument("--html", metavar="FILE", help="write one self-contained page")
    output.add_argument(
        "--save-to",
        type=Path,
        default="texelflow-failures",
        metavar="FOLDER",
        help="for shrunk failures (default: %(default)s)",
    )
    parser.set_defaults(run=_run)


def _backends(names: Sequence[str]) -> list[str]:
    if names:
        return [load_backend(name).name for name in dict.fromkeys(names)]
    started = []
    for name in tx.list_backends(automatic=True):
        try:
            started.append(load_backend(name).name)
        except tx.BackendError as error:
            print(f"Skipped: {error}", file=sys.stderr)
    return started


def _require_writable(file: Path, selection: Selection) -> None:
    """Before the run, so that a bad path does not cost its results."""
    existed = file.exists()
    if existed and any(map(file.samefile, selection.files)):
        raise ValueError(f"a report would overwrite the case file {file}")
    file.parent.mkdir(parents=True, exist_ok=True)
    if not existed:
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(file))).close()
    elif file.is_dir():  # Windows would say only that permission is denied.
        raise IsADirectoryError(f"{file} is a directory; name a file for the report")
    elif file.is_file():  # To open and close a pipe would end it for its reader.
        file.open("a").close()


def _tell(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def _introduce(backends: Sequence[str]) -> None:
    def titled(name: str) -> str:
        device = load_backend(name).describe().get("device")
        return f"{name} on {device}" if device else name

    _tell(f"Backends: {'; '.join(map(titled, backends))}")


def _with_progress(outcomes: Iterable[Outcome], jobs: Sequence[Job]) -> Iterator[Outcome]:
    """Bars on a terminal, and otherwise a line now and then."""
    paces, on_terminal = {job.backend: Pace(job.source) for job in jobs}, sys.stderr.isatty()
    label, remark = TextColumn("{task.description}"), TextColumn("{task.fields[note]}")
    columns = (label, BarColumn(), MofNCompleteColumn(), remark)
    console, told = Console(stderr=True), dict.fromkeys(paces, 0.0)
    with Progress(*columns, console=console, transient=True, disable=not on_terminal) as bar:
        tasks = {
            name: bar.add_task(name, total=pace.total, note=pace.source.unit)
            for name, pace in paces.items()
        }
        for outcome in outcomes:
            pace = paces[name := outcome.result.backend]
            due = pace.add(outcome.result, monotonic())
            if due or pace.done > told[name]:
                load_backend(name).show_progress(f"Conformance: {pace}", pace.done / pace.total)
                told[name] = pace.done
            if on_terminal:
                bar.update(tasks[name], completed=pace.done, note=pace.note)
            elif due:
                _tell(f"{name}: {pace}")
            yield outcome


def _kept_at_ctrl_c(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """A run that is cut short has no report, which could pass for a whole one, but has failures."""
    found: list[Outcome] = []
    try:
        found += outcomes
    except KeyboardInterrupt:
        failures = sorted((o for o in found if not o.result.ok), key=lambda o: not o.shrunk)
        for outcome in failures[:_FAILURES_SHOWN]:
            print(headline(outcome.result), *details(outcome), sep="\n  ", end="\n\n")
        if failures:
            print(f"Interrupted; {len(failures)} of {len(found)} cases had failed.")
        raise
    return found


def _show(report: Report) -> None:
    # Padded by hand, so that a narrow terminal or a pipe never cuts a name or a command short.
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    rows = [[("kernel", "bold"), *((name, "bold") for name in report.backends)]]
    for kernel, cells in report.cells.items():
        styled = ((str(cell), "bold red" if cell.failed else "") for cell in cells.values())
        rows.append([(printable(kernel), ""), *styled])
    widths = [max(len(text) for text, _ in column) + 3 for column in zip(*rows, strict=True)]
    for row in rows:
        for (text, style), width in zip(row[:-1], widths, strict=False):
            console.print(text.ljust(width), style=style, end="")
        console.print(row[-1][0], style=row[-1][1])
    console.print(LEGEND, style="dim")
    shown = report.leading_failures[:_FAILURES_SHOWN]
    for outcome in shown:
        console.print(f"\n{headline(outcome.result)}", style="bold red")
        console.print("\n".join(f"  {line}" for line in details(outcome)))
    if hidden := len(report.failures) - len(shown):
        console.print(f"\n{hidden} more failed; --json lists them all.")
    skipped = Counter(o.result.message for o in report.outcomes if o.result.status == "skipped")
    for reason, count in skipped.most_common(_REASONS_SHOWN):
        console.print(f"{count} skipped: {printable(reason)}", style="yellow")
    console.print(f"\n{printable(report.scope)}\n{report.verdict}")


def _sources(
    options: argparse.Namespace, selection: Selection, backends: Sequence[str]
) -> list[Source]:
    if options.model is not None:
        return model_sources(options, selection, backends)
    if given := input_arguments(options):
        raise ValueError(f"{given[0].partition('=')[0]} is for the inputs of a --model")
    if options.explore is not None:
        exploration = Exploration(selection, options.explore)
        next(exploration.cases())  # It raises if the filters leave nothing.
        return [exploration] * len(backends)
    if next(iter(selection), None) is None:
        hint = "; most kernels have fused cases only with --full" * ("fused" in options.check)
        raise ValueError(f"no case passes all of these filters{hint}")
    return [Source(selection)] * len(backends)


def _run(options: argparse.Namespace) -> int:
    if options.explore is not None and not 0 < options.explore < math.inf:
        raise ValueError(f"--explore takes a number of seconds above 0, got {options.explore:g}")
    if options.seed is None:
        options.seed = random.randrange(10**9) if options.explore else 0
    if options.seed < 0:
        raise ValueError(f"the seed must be 0 or more, got {options.seed}")
    selection = Selection(
        kernels=options.kernel,
        families=options.family,
        checks=options.check,
        ids=options.id,
        files=options.cases,
        seed=options.seed,
        full=options.full,
        quick=options.quick,
    )
    targets = [(file, write) for name, write in _WRITERS.items() if (file := vars(options)[name])]
    files = [Path(file) for file, _ in targets if file != "-"]
    for file in files:
        _require_writable(file, selection)
    backends = _backends(options.backend)
    if not backends:
        raise tx.BackendError("no backend starts")
    # One who names backends and cases needs no introduction.
    if introduced := not options.backend or selection.is_whole or options.explore:
        _introduce(backends)
    sources = _sources(options, selection, backends)
    if introduced:
        _tell(sources[0].outlook)
    jobs = [Job(*pair, options.save_to) for pair in zip(backends, sources, strict=True)]
    outcomes = _kept_at_ctrl_c(_with_progress(run_jobs(jobs, options.in_process), jobs))
    described = {name: load_backend(name).describe() for name in backends}
    report = Report(sources[0], described, outcomes)
    for name in backends:
        load_backend(name).show_progress(f"Conformance: {report.verdict}", 1)
    for target, write in sorted(targets, key=lambda pair: pair[0] == "-"):
        if target == "-":
            sys.stdout.write(write(report))
        else:
            write_file(target, write(report).encode())
    if len(files) == len(targets):
        _show(report)
    else:
        print(report.verdict, file=sys.stderr)
    return 1 if report.failures else 0
