"""Runs jobs in processes of their own: side by side, and so that a crash fails only one case."""

import contextlib
import functools
import gc
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from typing import Any

from texelflow.extend import (
    BackendError,
    SavedCase,
    printable,
    starts_in_workers,
)
from texelflow_conformance._costs import cost_of
from texelflow_conformance._entry import ENTRIES, family_of
from texelflow_conformance._programs.program import Program
from texelflow_conformance._runner import Result
from texelflow_conformance._session import Job, Outcome, Runner
from texelflow_conformance._trial import check_of, kernel_of

_MAX_CRASHES = 10
_MAX_WORKERS = 4
#: Seconds of silence after which a worker's case is named, and then again.
_SILENCE = 30.0
_BATCH_SECONDS = 0.1
#: They leave a process as they found it. Another's library might flush denormals, for one.
_GOOD_COMPANY = ("webgl", "webgl-unpacked", "gl-compute", "browser")


def _batches(cases: Iterator[list[Outcome]], done: int) -> Iterator[tuple[list[Outcome], int]]:
    """Whole cases, and the count so far. A message for each would take a twentieth of a run."""
    batch, due = list[Outcome](), time.monotonic() + _BATCH_SECONDS
    for outcomes in cases:
        batch += outcomes
        done += 1
        if time.monotonic() > due or not all(each.result.ok for each in outcomes):
            yield batch, done
            batch, due = [], time.monotonic() + _BATCH_SECONDS
    yield batch, done


def _serve(pipe: Connection, reached: Any) -> None:
    """Ends each job's outcomes with None, and takes None for the end of the jobs.

    `reached` is shared with the parent, which so learns the case that a process died at.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    if sys.platform == "linux":
        # A device's thread then waits for its turn, and takes several jobs in it.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    gc.freeze()
    gc.set_threshold(200_000)  # The usual collections would walk the caches again and again.
    os.dup2(2, 1)  # What a backend prints must not get into a report.
    runner = Runner(functools.partial(setattr, reached, "value"))
    with contextlib.suppress(ConnectionError, EOFError):
        while job := pipe.recv():
            try:
                for batch in _batches(runner.by_case(job), job.start):
                    pipe.send(batch)
            except (ValueError, BackendError) as error:
                pipe.send(error)
            pipe.send(None)
    gc.freeze()  # Or the exit would walk them too.


@contextlib.contextmanager
def _ctrl_c_ignored() -> Iterator[None]:
    """A process started meanwhile inherits that, and so prints no traceback while it imports."""
    with contextlib.ExitStack() as afterwards:
        with contextlib.suppress(ValueError):  # Only the main thread may.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            afterwards.callback(signal.signal, signal.SIGINT, handler)
        yield


@contextlib.contextmanager
def _no_helper_threads(small_draws: bool) -> Iterator[None]:
    """Where workers fill the cores, those of OpenBLAS and llvmpipe only wait for each other."""
    settings = [("OPENBLAS_NUM_THREADS", "1"), *[("LP_NUM_THREADS", "0")] * small_draws]
    with contextlib.ExitStack() as afterwards:
        for name, value in settings:
            if name not in os.environ:
                os.environ[name] = value
                afterwards.callback(os.environ.pop, name)
        yield


class _Worker:
    def __init__(self, job: Job, crashes: int = 0) -> None:
        # A forked process cannot use GL.
        context = multiprocessing.get_context("spawn")
        self.crashes = crashes
        self.pipe, theirs = context.Pipe()
        self.reached = context.RawValue("q")
        self.process = context.Process(target=_serve, args=(theirs, self.reached), daemon=True)
        with _ctrl_c_ignored(), _no_helper_threads(job.source.is_whole_suite):
            self.process.start()
        theirs.close()
        self.take(job)

    def take(self, job: Job) -> None:
        self.job, self.done, self.began = job, job.start, time.monotonic()
        self.reached.value = job.start
        self.tell(job)
        self.note_message()

    def tell(self, job: Job | None) -> None:
        with contextlib.suppress(OSError):  # If it has died, that shows on reading.
            self.pipe.send(job)

    def stop(self, patience: float) -> None:
        self.process.join(patience)
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def successor(self) -> "_Worker":
        """Goes on after the last batch, without the case that the process was at."""
        spent = self.job.spent + time.monotonic() - self.began
        job = replace(self.job, start=self.done, spent=spent, given_up=self._is_hopeless())
        job = replace(job, fatal=job.fatal | {self.reached.value})
        return _Worker(job, self.crashes + 1)

    def _is_hopeless(self) -> bool:
        return self.crashes + 1 >= _MAX_CRASHES

    def _case(self) -> Any:
        return next(self.job.source.cases(self.reached.value), None)

    def name_case_if_silent(self) -> None:
        """A hang cannot be told from a slow case, so ending it is left to the user."""
        if (silence := time.monotonic() - self.heard) > self.patience and (case := self._case()):
            self.patience += _SILENCE
            note = f"{self.job.backend}: still at {case.id} after {silence:.0f} s"
            print(printable(note), file=sys.stderr, flush=True)

    def note_message(self) -> None:
        self.heard, self.patience = time.monotonic(), _SILENCE

    def crash(self) -> Outcome:
        """The failure of the case that the process was at."""
        job, code = self.job, self.process.exitcode or 0
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        if job.given_up or (case := self._case()) is None:
            raise RuntimeError(f"backend {job.backend!r} crashes outside its cases ({cause})")
        message = f"the process died: {cause}"
        if self._is_hopeless():
            rest = "the rest of this family" if job.source.is_whole_suite else "the later cases"
            message += f"; after {self.crashes + 1} crashes, {rest} did not run"
        whole = isinstance(case, Program)
        kernel, check = (case.kernel, case.check) if whole else (kernel_of(case), check_of(case))
        result = Result(case.id, kernel, job.backend, "failed", message=message, check=check)
        outcome = job.outcome(case, result)
        return outcome if isinstance(case, SavedCase) else job.saved(outcome, case, message)


def _shares(job: Job) -> list[Job]:
    """The whole suite goes family by family to whichever process is free, the longest first."""
    if not (source := job.source).is_whole_suite:
        return [job]
    count = len(set(map(family_of, ENTRIES)))
    selections = [replace(source.selection, share=(i, count)) for i in range(count)]
    selections.sort(key=lambda each: -cost_of(each.kernel_names()))
    return [replace(job, source=replace(source, selection=each)) for each in selections]


def run_jobs(jobs: Sequence[Job], in_process: bool = False) -> Iterator[Outcome]:
    """A backend that exists only in this process, as one registered at run time, runs in it."""
    installed = {job.backend for job in jobs if not in_process and starts_in_workers(job.backend)}
    waiting = {job.backend: _shares(job) for job in jobs if job.backend in installed}
    company = [waiting[name] for name in _GOOD_COMPANY if name in waiting]
    if "cpu" in waiting and company and jobs[0].source.is_whole_suite:
        del waiting["cpu"]  # Every process has it anyway, for the host's work.
        company[0][:] = [replace(share, with_cpu=True) for share in company[0]]
    # Several for each backend, since a process compiles one shader at a time.
    cores = os.cpu_count() or 1
    count = max(1, min(_MAX_WORKERS, cores, 2 * cores // (len(waiting) or 1)))
    workers: dict[Any, _Worker] = {}
    leaving: list[_Worker] = []
    try:
        for shares in waiting.values():
            for _ in shares[:count]:
                worker = _Worker(shares.pop(0))
                workers[worker.pipe] = worker
        for job in jobs:
            if job.backend not in installed:
                yield from Runner().outcomes(job)
        while workers:
            ready = wait(list(workers), 1)
            for pipe in workers.keys() - ready:
                workers[pipe].name_case_if_silent()
            for pipe in ready:
                worker = workers[pipe]
                worker.note_message()
                try:
                    message = worker.pipe.recv()
                except (EOFError, OSError):
                    workers.pop(pipe).stop(5)
                    message = [worker.crash()], worker.done
                    successor = worker.successor()
                    workers[successor.pipe] = successor
                if isinstance(message, Exception):
                    raise message
                if message is None and (shares := waiting[worker.job.backend]):
                    worker.take(shares.pop(0))
                elif message is None:
                    worker.tell(None)
                    leaving.append(workers.pop(pipe))  # An exit takes a while, and none need wait.
                else:
                    batch, worker.done = message
                    yield from batch
        for worker in leaving:
            worker.process.join(5)
    finally:
        for worker in [*workers.values(), *leaving]:
            worker.stop(0)
