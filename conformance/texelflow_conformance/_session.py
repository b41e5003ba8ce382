"""Runs one backend's cases in this process, and shrinks and saves what fails."""

import itertools
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from texelflow.extend import (
    BackendError,
    SavedCase,
    load_backend,
    write_cases,
)
from texelflow_conformance._cases import Case, cases
from texelflow_conformance._entry import ENTRIES
from texelflow_conformance._model import ModelCase
from texelflow_conformance._programs.program import Program
from texelflow_conformance._programs.shrink import shrink_program
from texelflow_conformance._runner import Result
from texelflow_conformance._shrink import input_values, shrink
from texelflow_conformance._source import Source
from texelflow_conformance._trial import SharedCase, as_saved, trial_of

#: For each process: this many kernels that fail directly, and as many that fail through others.
#: And as many programs.
_MAX_SHRUNK = 10
#: How far cpu may run ahead of the backend that shares its process.
_STRETCH_CASES, _STRETCH_ELEMENTS = 32, 2**20


class Shrunk(NamedTuple):
    call: str
    message: str
    #: Empty for a program, which no case file can hold.
    file: str
    #: A line for each input with its values, and for each step of a program.
    listing: Sequence[str] = ()


class Outcome(NamedTuple):
    """A result, and for one that is not ok, how to see it again."""

    result: Result
    call: str = ""
    replay: str = ""
    shrunk: Shrunk | None = None
    #: The node or layer of a model that made the call.
    origin: str = ""


@dataclass(frozen=True)
class Job:
    backend: str
    source: Source
    #: The folder for shrunk failures.
    folder: Path
    #: How many cases earlier processes got through, and in how many seconds.
    start: int = 0
    spent: float = 0.0
    #: The positions of the cases that earlier processes died at.
    fatal: frozenset[int] = frozenset()
    #: Whether cpu takes each case first, so that its inputs and reference are made only once.
    with_cpu: bool = False
    #: Whether the backend has crashed too often to be given the rest.
    given_up: bool = False

    def command(self, *arguments: str) -> str:
        return shlex.join(["texelflow", "conformance", "-b", self.backend, *arguments])

    def outcome(self, case: Case | SavedCase | Program, result: Result) -> Outcome:
        origin = case.origin if isinstance(case, ModelCase) else ""
        if result.ok:
            return Outcome(result, origin=origin)
        call = "" if isinstance(case, SavedCase) else str(case)
        return Outcome(result, call, self.command(*self.source.arguments(case)), origin=origin)

    def saved(self, outcome: Outcome, case: Case | Program, message: str) -> Outcome:
        if isinstance(case, Program):
            return outcome._replace(shrunk=Shrunk(str(case), message, "", case.listing()))
        file = self.folder / re.sub(r"[^\w.-]", "_", f"{self.backend}-{case.id}.jsonl")
        try:
            write_cases(file, [as_saved(trial := trial_of(case), case.id)])
        except Exception as error:  # The verdict stands, and the case can be replayed by its id.
            note = f"{outcome.result.message} (not saved: {error})"
            return outcome._replace(result=replace(outcome.result, message=note))
        shrunk = Shrunk(str(case), message, str(file), input_values(trial))
        # A backslash would bring single quotes, which cmd.exe takes for part of the name.
        return outcome._replace(replay=self.command("--cases", file.as_posix()), shrunk=shrunk)


def is_direct(result: Result) -> bool:
    """Whether the backend's own kernel ran, rather than others that may have the fault."""
    return result.route != "decomposed" and result.check != "gradient"


def _stale_declarations(job: Job) -> Iterator[Outcome]:
    """An expected failure that names no case excuses nothing, so it is a mistake."""
    declared = load_backend(job.backend).expected_failures
    if declared and job.source.is_whole_suite and job.source.selection.share[0] == 0:
        for pattern in declared:
            start = re.split(r"[*?[]", pattern)[0]
            names = [name for name in ENTRIES if f"{name}-"[: len(start)] == start[: len(name) + 1]]
            ids = (case.id for full in (False, True) for case in cases(names, full=full))
            if not any(fnmatchcase(id, pattern) for id in ids):
                message = "this expected failure matches no case"
                yield Outcome(
                    Result(pattern, "expected_failures", job.backend, "failed", None, 0, message)
                )


def _why_gone(backend: str) -> str | None:
    """Once a device is lost, every case would fail for that one reason."""
    try:
        load_backend(backend).synchronize()
    except Exception as error:
        return str(error) if isinstance(error, BackendError) else None
    return None


def _stretch_of(cases: Iterator[tuple[int, Case]]) -> Iterator[tuple[int, SharedCase]]:
    room = _STRETCH_ELEMENTS
    for position, case in itertools.islice(cases, _STRETCH_CASES):
        yield position, SharedCase(case.id, case.example, case.check)
        if (room := room - sum(x.size for x in case.example.inputs)) < 0:
            return


class Runner:
    """Runs the jobs of one process, and shrinks their first failures.

    `announce` gets the position of each case before any work on it.
    """

    def __init__(self, announce: Callable[[int], None] = lambda position: None) -> None:
        self._announce = announce
        self._direct: set[str] = set()
        self._indirect: set[str] = set()
        self._programs = 0
        self._gone: set[str] = set()

    def outcomes(self, job: Job) -> Iterator[Outcome]:
        return itertools.chain.from_iterable(self.by_case(job))

    def by_case(self, job: Job) -> Iterator[list[Outcome]]:
        """From `start` on. A backend that is given up still gets those before its last crash."""
        cases = self._numbered(job)
        begun = self._on_cpu(job, cases) if job.with_cpu else ((*each, []) for each in cases)
        for position, case, outcomes in begun:
            if job.backend in self._gone or (job.given_up and position > max(job.fatal)):
                if not job.with_cpu:
                    return
            elif position not in job.fatal:
                outcomes.append(self._outcome(job, position, case))
            yield outcomes
        yield [] if job.given_up else list(_stale_declarations(job))

    def _numbered(self, job: Job) -> Iterator[tuple[int, Any]]:
        self._announce(job.start)
        for position, case in enumerate(job.source.cases(job.start, job.spent), job.start):
            yield position, case
            self._announce(position + 1)

    def _on_cpu(
        self, job: Job, cases: Iterator[tuple[int, Case]]
    ) -> Iterator[tuple[int, Case, list[Outcome]]]:
        """A stretch at a time, since taking turns at each case empties the processor's caches."""
        job = replace(job, backend="cpu")
        while stretch := list(_stretch_of(cases)):
            yield from [(*each, [self._outcome(job, *each)]) for each in stretch]

    def _outcome(self, job: Job, position: int, case: Any) -> Outcome:
        self._announce(position)
        outcome = job.outcome(case, result := job.source.run(case, job.backend))
        if result.status != "failed":
            return outcome
        if cause := _why_gone(job.backend):
            self._gone.add(job.backend)
            message = f"this case and those after it could not run, since {cause}"
            return outcome._replace(result=replace(result, message=message))
        kernels = self._direct if is_direct(result) else self._indirect
        first = result.kernel not in self._direct | self._indirect
        if isinstance(case, Case) and first and len(kernels) < _MAX_SHRUNK:
            kernels.add(result.kernel)
            small, found = shrink(case, job.backend)
            return job.saved(outcome, small, found.message)
        if isinstance(case, Program) and self._programs < _MAX_SHRUNK:
            self._programs += 1
            short, found = shrink_program(case, result)
            return job.saved(outcome, short, found.message)
        return outcome
