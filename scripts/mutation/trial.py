"""The life of one mutant, in a forked process that it may hang, crash or fill."""

import contextlib
import importlib
import itertools
import multiprocessing
import random
import resource
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import Literal, NamedTuple

import cloudpickle

from mutation.baseline import Record, digest_of
from mutation.sites import NUMPY, Mutant, Site, edited
from mutation.witnesses import candidates, numbers_in
from texelflow_conformance import Case, run_case

FORK = multiprocessing.get_context("fork")
_MOST_MEMORY = 8 * 2**30
#: How many cases a shader gets before the next one is compiled.
_CASES_IN_A_ROW = 24


class Outcome(NamedTuple):
    #: "missed" has passed the default level and has a witness; "unproven" has none.
    verdict: Literal["invalid", "killed", "missed", "unproven"]
    backend: str = ""
    case_id: str = ""
    message: str = ""
    changed_bits: bool = False
    #: Of the default cases that reach the site.
    passed: int = 0
    reaching: int = 0
    #: Further calls.
    searched: int = 0


@dataclass(frozen=True)
class Bench:
    sources: Mapping[str, str]
    cases: Mapping[str, Case]
    #: By backend.
    records: Mapping[str, Sequence[Record]]
    #: CPU seconds for the default cases before the search for a witness, and again for that.
    patience: float
    #: Seconds of CPU time that a case may take beyond ten times its usual.
    hang: float = 10.0

    def reaching(self, site: Site, lines: range | None) -> list[tuple[str, Record]]:
        """The cases that run any of these lines, or of the file's, with the likeliest first."""
        ranked = []
        for order, (backend, records) in enumerate(self.records.items()):
            holding = {
                piece
                for piece in frozenset().union(*(record.pieces for record in records))
                if any(file == site.file and (not lines or n in lines) for file, n in piece)
            }
            found = [(record, group) for record in records if (group := record.pieces & holding)]
            random.Random(0).shuffle(found)  # Neighbours in the suite are much alike.
            sizes, seen = Counter(group for _, group in found), Counter()
            for record, group in found:
                seen[group] += 1
                turn = 0 if seen[group] <= _CASES_IN_A_ROW else 1
                rank = (order, turn, -sizes[group], record.seconds if backend == "cpu" else 0)
                ranked.append((rank, backend, record))
        return [(backend, record) for _, backend, record in sorted(ranked, key=lambda x: x[0])]

    def nearest(self, site: Site) -> list[tuple[str, Record]]:
        """For a site that no case reaches."""
        for reach in (2, 5, 20, 10**6):
            line = site.lines.start
            if found := self.reaching(site, range(line - reach, line + reach)):
                return found
        return []


def _die_after(seconds: float) -> None:
    """By signals that end even a driver's loop, or a deadlock. 0 lifts the limit."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, 6 * seconds)


def _serve(pipe: Connection, theirs: Connection) -> None:
    theirs.close()
    with contextlib.suppress(EOFError, OSError):
        while True:
            function, *arguments = cloudpickle.loads(pipe.recv_bytes())
            pipe.send(function(*arguments))


@contextlib.contextmanager
def _real_code() -> Iterator[Callable]:
    """Gives a way to call a function in a process that the mutant is not in."""
    ours, theirs = FORK.Pipe()
    process = FORK.Process(target=_serve, args=(theirs, ours))
    process.start()
    theirs.close()

    def call(*request):
        ours.send_bytes(cloudpickle.dumps(request))
        return ours.recv()

    with ours:
        yield call
    process.join()


class _Trial:
    def __init__(self, bench: Bench, mutant: Mutant, report: Callable[[Outcome], None]) -> None:
        self.bench, self.mutant, self.report = bench, mutant, report
        self.cases = bench.reaching(mutant.site, mutant.site.lines)
        self.outcome = Outcome("unproven", reaching=len(self.cases))

    def note(self, **changes) -> None:
        self.outcome = self.outcome._replace(**changes)

    def fails(self, verdict: str, case: Case, backend: str, digest: str, seconds: float) -> str:
        """Why the mutant fails a case for which the real code gives this digest, if it does."""
        self.report(self.outcome._replace(verdict=verdict, backend=backend, case_id=case.id))
        _die_after(self.bench.hang + 10 * seconds)
        found = digest_of(case, backend)
        _die_after(0)
        if found == digest:
            return ""
        self.note(changed_bits=True)
        result = run_case(case, backend)
        return "" if result.ok else f"{case}: {result.message}"

    def conclude(self, verdict: str, case: Case, backend: str, message: str) -> None:
        verdict = "invalid" if "rejected a shader" in message else verdict
        self.note(verdict=verdict, backend=backend, case_id=case.id, message=message[:500])

    def run_default_level(self, seconds: float) -> None:
        """Goes on from where it stopped."""
        end = time.process_time() + seconds
        for backend, record in self.cases[self.outcome.passed :]:
            case = self.bench.cases[record.case_id]
            if message := self.fails("killed", case, backend, record.digest, record.seconds):
                self.conclude("killed", case, backend, message)
                return
            self.note(passed=self.outcome.passed + 1)
            if time.process_time() > end:
                return

    def search(self, on_real_code: Callable) -> None:
        bench, site = self.bench, self.mutant.site
        near = self.cases or bench.nearest(site)
        code = bench.sources[site.file][max(0, site.start - 200) : site.end + 200]
        backends = itertools.cycle(dict.fromkeys(backend for backend, _ in near))
        end = time.process_time() + bench.patience
        for case in candidates([bench.cases[r.case_id] for _, r in near], numbers_in(code), 1):
            if time.process_time() > end:
                return
            start = time.monotonic()
            self.report(self.outcome)
            digest = on_real_code(digest_of, case, backend := next(backends))
            if digest.startswith("raised"):
                continue
            self.note(searched=self.outcome.searched + 1)
            message = self.fails("missed", case, backend, digest, time.monotonic() - start)
            if message and on_real_code(run_case, case, backend).ok:
                self.conclude("missed", case, backend, message)
                return


def try_mutant(bench: Bench, mutant: Mutant, report: Callable[[Outcome], None]) -> None:
    """The last report holds. One is made ahead of each call, in case the process dies of it."""
    file = mutant.site.file
    package = file.partition("/")[0]
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    records = {b: r for b, r in bench.records.items() if (b == "cpu") == (package == NUMPY)}
    with _real_code() as on_real_code, edited(package, {file: mutant.applied(bench.sources[file])}):
        report(Outcome("invalid", message="it does not import"))
        try:
            _die_after(bench.hang)
            importlib.import_module(package)
            _die_after(0)
        except Exception:
            return
        trial = _Trial(replace(bench, records=records), mutant, report)
        trial.run_default_level(bench.patience)
        if trial.outcome.verdict == "unproven":
            trial.search(on_real_code)
        if trial.outcome.verdict == "missed":
            trial.run_default_level(float("inf"))
        report(trial.outcome)
