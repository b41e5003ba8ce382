"""Measures the conformance suite: the share of behaviour-changing mutants that it kills by default.

docs/conformance.md has the method. It needs fork, so it runs on Linux. A second run with the same
folder goes on where the first stopped.
"""

import argparse
import functools
import gc
import hashlib
import json
import os
import pickle
import signal
import sys
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from multiprocessing.connection import wait
from pathlib import Path

from mutation.baseline import Record, record
from mutation.sites import (
    NUMPY,
    SHADERS,
    Mutant,
    folder_of,
    read_sources,
    shuffled_mutants,
    sites_in,
)
from mutation.trial import FORK, Bench, Outcome, try_mutant
from texelflow.extend import write_file
from texelflow_conformance import Case, cases, run_case

_CASES_TO_A_PROCESS = 3000


def in_processes(tasks: Mapping[str, Callable], jobs: int) -> Iterator[tuple[str, object, int]]:
    """Each task takes a function to report to. Yields its name, last report and exit status."""
    waiting, running, last = list(reversed(tasks)), {}, {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                name, (pipe, theirs) = waiting.pop(), FORK.Pipe(duplex=False)
                process = FORK.Process(target=tasks[name], args=(theirs.send,))
                process.start()
                theirs.close()
                running[pipe] = name, process
            for pipe in wait(list(running)):
                name, process = running[pipe]
                try:
                    last[name] = pipe.recv()
                except EOFError:
                    del running[pipe]
                    pipe.close()
                    process.join()
                    if process.exitcode > 0 or name not in last:
                        raise RuntimeError(f"the process for {name} failed") from None
                    yield name, last.pop(name), process.exitcode
    finally:
        for _, process in running.values():
            process.kill()


def _folder_for(parent: Path, settings: object, *packages: str) -> Path:
    """What is kept holds only for the code and the settings that gave it."""
    digest = hashlib.sha256(repr(settings).encode())
    for package in packages:
        for path in sorted(folder_of(package).rglob("*.py")):
            digest.update(path.read_bytes())
    folder = parent / digest.hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _key(case: Case) -> tuple[str, ...]:
    values = (
        repr(x.tolist()).encode() if x.dtype == object else x.tobytes() for x in case.example.inputs
    )
    return case.id, *(hashlib.sha1(each).hexdigest() for each in values)


def _bench(options: argparse.Namespace, sources: Mapping[str, str], folder: Path) -> Bench:
    """After a change to the suite, the baseline runs only the cases that are new."""
    every = {_key(case): case for case in cases(options.kernels)}

    def kept(backend: str) -> dict[tuple[str, ...], Record]:
        parts = (pickle.loads(file.read_bytes()) for file in folder.glob(f"{backend}.*"))
        return {key: each for part in parts for key, each in part.items()}

    def run(backend: str, keys: Sequence[tuple[str, ...]], report: Callable) -> None:
        records = record([every[key] for key in keys], backend, sources)
        report(dict(zip(keys, records, strict=True)))

    tasks = {}
    for backend in options.backends:
        new = sorted(every.keys() - kept(backend).keys())
        for start in range(0, len(new), _CASES_TO_A_PROCESS):
            keys = new[start : start + _CASES_TO_A_PROCESS]
            tasks[f"{backend}.{uuid.uuid4()}"] = functools.partial(run, backend, keys)
    for name, part, _ in in_processes(tasks, options.jobs):
        write_file(folder / name, pickle.dumps(part))
    known = {backend: kept(backend) for backend in options.backends}
    records = {backend: [part[key] for key in every] for backend, part in known.items()}
    gc.freeze()  # Or each process's collector would copy all of this.
    by_id = {case.id: case for case in every.values()}
    return Bench(sources, by_id, records, options.patience, options.hang)


def _outcomes(bench: Bench, mutants: Sequence[Mutant], log: Path, jobs: int) -> dict[str, Outcome]:
    log.touch()
    lines = map(json.loads, log.read_text("utf-8").splitlines())
    known = {id: Outcome(**fields) for id, fields in lines}
    tasks = {m.id: functools.partial(try_mutant, bench, m) for m in mutants if m.id not in known}
    for id, outcome, status in in_processes(tasks, jobs):
        if status:
            hung = -status in (signal.SIGPROF, signal.SIGALRM)
            outcome = outcome._replace(message="it hangs" if hung else signal.strsignal(-status))
        known[id] = outcome
        with log.open("a", encoding="utf-8") as file:
            print(json.dumps([id, outcome._asdict()]), file=file)
        print(len(known), outcome.verdict, id, file=sys.stderr)
    return {mutant.id: known[mutant.id] for mutant in mutants}


def _require_true_kills(bench: Bench, outcomes: Mapping[str, Outcome]) -> None:
    """A case that the real code fails too has killed nothing."""
    killers = {(o.backend, o.case_id) for o in outcomes.values() if o.verdict == "killed"}

    def check(report: Callable) -> None:
        report([(b, id) for b, id in sorted(killers) if not run_case(bench.cases[id], b).ok])

    [(_, failing, _)] = in_processes({"the real code": check}, 1)
    if failing:
        raise SystemExit(f"the real code fails {failing}; mend that first")


def summary(
    mutants: Sequence[Mutant], outcomes: Mapping[str, Outcome], sources: Mapping[str, str]
) -> Iterator[str]:
    for verdict in ("unproven", "missed"):
        for mutant in sorted(mutants, key=lambda mutant: mutant.id):
            if (outcome := outcomes[mutant.id]).verdict == verdict:
                yield f"{verdict} {mutant.id} {mutant.diff(sources[mutant.site.file])}"
                bits = "some" if outcome.changed_bits else "no"
                yield (
                    f"  passed {outcome.passed} of {outcome.reaching} default cases, then "
                    f"{outcome.searched} calls; {bits} bits changed"
                )
                if outcome.message:
                    yield f"  {outcome.backend} {outcome.case_id}: {outcome.message}"
    for name, prefix in (("shaders", SHADERS), ("numpy", NUMPY), ("all", "")):
        counts = Counter(o.verdict for id, o in outcomes.items() if id.startswith(prefix))
        if changing := counts["killed"] + counts["missed"]:
            yield (
                f"{name}: killed {counts['killed']} of {changing} "
                f"({counts['killed'] / changing:.1%}); {counts['unproven']} without a witness, "
                f"{counts['invalid']} invalid"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the baseline and the outcomes are kept")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    parser.add_argument("--mutants", type=int, default=420, help="the size of the sample")
    parser.add_argument("--only", nargs="+", help="globs of the mutants' ids")
    parser.add_argument("--kernels", nargs="+", help="use only the cases of these")
    parser.add_argument("--backends", nargs="+", default=["webgl", "cpu", "webgl-unpacked"])
    parser.add_argument("--patience", type=float, default=4, help="CPU seconds to seek a witness")
    parser.add_argument("--hang", type=float, default=10, help="seconds that make a case a hang")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    sources = read_sources()
    mutants = shuffled_mutants(sites_in(sources), options.seed)
    if options.only:
        every = (Mutant(m.site, new) for m in mutants for new in m.site.replacements)
        mutants = [m for m in every if any(fnmatchcase(m.id, glob) for glob in options.only)]
    mutants = mutants[: options.mutants]
    folder = _folder_for(options.folder, sources, "texelflow", "texelflow_webgl")
    settings = (options.backends, options.kernels, options.patience)
    log = _folder_for(folder, settings, "texelflow_conformance") / "outcomes.jsonl"
    with tempfile.TemporaryDirectory() as tempfile.tempdir:  # Takes what dead processes leave.
        bench = _bench(options, sources, folder)
        outcomes = _outcomes(bench, mutants, log, options.jobs)
        _require_true_kills(bench, outcomes)
    print(*summary(mutants, outcomes, sources), sep="\n")


if __name__ == "__main__":
    main()
