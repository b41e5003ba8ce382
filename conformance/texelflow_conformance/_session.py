"""Runs a selection on several backends: each in processes of its own, so that they run side by side
and a crash in a driver fails one case."""

import contextlib
import gc
import math
import multiprocessing
import os
import re
import shlex
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple

from texelflow.extend import (
    BackendError,
    SavedCase,
    load_backend,
    printable,
    starts_in_workers,
    write_cases,
)
from texelflow_conformance._cases import Case, cases
from texelflow_conformance._entry import ENTRIES, family_of
from texelflow_conformance._model import ModelCase
from texelflow_conformance._programs.program import Program
from texelflow_conformance._programs.shrink import shrink_program
from texelflow_conformance._runner import Result
from texelflow_conformance._shrink import input_values, shrink
from texelflow_conformance._source import Source
from texelflow_conformance._trial import as_saved, check_of, kernel_of, trial_of

#: For each process: this many kernels that fail directly, and as many that fail through others.
#: And as many programs.
_MAX_SHRUNK = 10
_MAX_CRASHES = 10
_MAX_WORKERS = 4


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
    #: Whether cpu takes each case first, so that its inputs and reference are made only once.
    with_cpu: bool = False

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


class _Runner:
    """Runs the jobs of one process, and shrinks their first failures."""

    def __init__(self) -> None:
        self._direct: set[str] = set()
        self._indirect: set[str] = set()
        self._programs = 0
        self._gone: set[str] = set()

    def outcomes(self, job: Job) -> Iterator[Outcome]:
        jobs = [replace(job, backend="cpu")] * job.with_cpu + [job]
        for case in job.source.cases(job.start, job.spent):
            if not (jobs := [each for each in jobs if each.backend not in self._gone]):
                return
            yield from (self._outcome(each, case) for each in jobs)
        yield from _stale_declarations(job)

    def _outcome(self, job: Job, case: Any) -> Outcome:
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


def _serve(pipe: Connection) -> None:
    """Ends each job's outcomes with None, and takes None for the end of the jobs."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    gc.set_threshold(50_000)  # The usual collections would walk the caches again and again.
    runner = _Runner()
    with contextlib.suppress(ConnectionError, EOFError):
        while job := pipe.recv():
            try:
                for outcome in runner.outcomes(job):
                    pipe.send(outcome)
            except (ValueError, BackendError) as error:
                pipe.send(error)
            pipe.send(None)


@contextlib.contextmanager
def _ctrl_c_ignored() -> Iterator[None]:
    """A process started meanwhile inherits that, and so prints no traceback while it imports."""
    with contextlib.ExitStack() as afterwards:
        with contextlib.suppress(ValueError):  # Only the main thread may.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            afterwards.callback(signal.signal, signal.SIGINT, handler)
        yield


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Where workers fill the cores, OpenBLAS's threads spend their time waiting for each other."""
    with contextlib.ExitStack() as afterwards:
        if (name := "OPENBLAS_NUM_THREADS") not in os.environ:
            os.environ[name] = "1"
            afterwards.callback(os.environ.pop, name)
        yield


class _Worker:
    def __init__(self, job: Job, crashes: int = 0) -> None:
        # A forked process cannot use GL.
        context = multiprocessing.get_context("spawn")
        self.crashes = crashes
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,), daemon=True)
        with _ctrl_c_ignored(), _one_blas_thread():
            self.process.start()
        theirs.close()
        self.take(job)

    def take(self, job: Job) -> None:
        self.job, self.done, self.began = job, job.start, time.monotonic()
        self.tell(job)

    def tell(self, job: Job | None) -> None:
        with contextlib.suppress(OSError):  # If it has died, that shows on reading.
            self.pipe.send(job)

    def stop(self, patience: float) -> None:
        self.process.join(patience)
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def successor(self) -> "_Worker":
        """Goes on after the case that the process was at."""
        spent = self.job.spent + time.monotonic() - self.began
        if self.crashes + 1 == _MAX_CRASHES:  # A search has found enough, and ends with a report.
            spent = math.inf
        return _Worker(replace(self.job, start=self.done + 1, spent=spent), self.crashes + 1)

    def crash(self) -> Outcome:
        """The failure of the case that the process was at."""
        job, code = self.job, self.process.exitcode or 0
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        case = next(job.source.cases(self.done), None)
        if case is None or self.crashes >= _MAX_CRASHES:
            where = f", last at {printable(case.id)}" if case else ""
            raise RuntimeError(f"backend {job.backend!r} keeps crashing ({cause}){where}")
        message = f"the process died: {cause}"
        whole = isinstance(case, Program)
        kernel, check = (case.kernel, case.check) if whole else (kernel_of(case), check_of(case))
        result = Result(case.id, kernel, job.backend, "failed", message=message, check=check)
        outcome = job.outcome(case, result)
        return outcome if isinstance(case, SavedCase) else job.saved(outcome, case, message)


def _shares(job: Job) -> list[Job]:
    """The whole suite goes family by family to whichever process is free, the largest first."""
    if not (source := job.source).is_whole_suite:
        return [job]
    count = len(set(map(family_of, ENTRIES)))
    selections = [replace(source.selection, share=(i, count)) for i in range(count)]
    selections.sort(key=lambda each: -len(each.kernel_names()))
    return [replace(job, source=replace(source, selection=each)) for each in selections]


def run_jobs(jobs: Sequence[Job], in_process: bool = False) -> Iterator[Outcome]:
    """A backend that exists only in this process, as one registered at run time, runs in it."""
    installed = {job.backend for job in jobs if not in_process and starts_in_workers(job.backend)}
    waiting = {job.backend: _shares(job) for job in jobs if job.backend in installed}
    if "cpu" in waiting and len(waiting) > 1 and jobs[0].source.is_whole_suite:
        del waiting["cpu"]  # Every process has it anyway, for the host's work.
        shares = next(iter(waiting.values()))
        shares[:] = [replace(share, with_cpu=True) for share in shares]
    # Several for each backend, since a process compiles one shader at a time.
    cores = os.cpu_count() or 1
    count = max(1, min(_MAX_WORKERS, cores, 2 * cores // (len(waiting) or 1)))
    workers: dict[Any, _Worker] = {}
    try:
        for shares in waiting.values():
            for _ in shares[:count]:
                worker = _Worker(shares.pop(0))
                workers[worker.pipe] = worker
        for job in jobs:
            if job.backend not in installed:
                yield from _Runner().outcomes(job)
        while workers:
            for pipe in wait(list(workers)):
                worker = workers[pipe]
                try:
                    message = worker.pipe.recv()
                except (EOFError, OSError):
                    workers.pop(pipe).stop(5)
                    message = worker.crash()
                    successor = worker.successor()
                    workers[successor.pipe] = successor
                if isinstance(message, Exception):
                    raise message
                if message is None and (shares := waiting[worker.job.backend]):
                    worker.take(shares.pop(0))
                elif message is None:
                    worker.tell(None)
                    workers.pop(pipe).stop(5)
                else:
                    worker.done += message.result.backend == worker.job.backend
                    yield message
    finally:
        for worker in workers.values():
            worker.stop(0)
