"""The thread that owns the GL context.

A context is current on one thread, and GL calls reach whichever one is current. With a thread of
our own, any Python thread can use the backend, a user's context is never disturbed, and Ctrl-C
never lands between two GL calls.
"""

import functools
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from texelflow_webgl._gl.messages import answer_waiting

_Result = TypeVar("_Result")

FORKED = (
    "OpenGL cannot be used in a process forked after it started; use multiprocessing's 'spawn' "
    "start method, or the cpu backend"
)
# Callers wait after this many jobs. Fewer would make the threads take turns more often.
_MAX_WAITING = 256
# On Windows neither Ctrl-C nor a window's message ends a wait, so it is broken off after this many
# seconds. A job or a result still ends it at once.
_LONGEST_WAIT = 0.1 if sys.platform == "win32" else None


class OwnerThread:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        #: Runs a job that never raises, after all earlier ones. It is C code, so as a weak
        #: reference's callback it cannot be interrupted.
        self.post: Callable[[Callable[[], object]], None] = self._jobs.put
        self._pid, self.forked = os.getpid(), False
        if hasattr(os, "register_at_fork"):  # Asking for the pid is a system call for each draw.
            os.register_at_fork(after_in_child=functools.partial(setattr, self, "forked", True))
        threading.Thread(target=self._serve, name="texelflow-gl", daemon=True).start()

    def require_same_process(self) -> None:
        if self.forked:
            raise RuntimeError(FORKED)

    def submit(self, job: Callable[[], object]) -> None:
        """Like `post`, but may wait for the thread to catch up."""
        if self._jobs.qsize() < _MAX_WAITING and not self.forked:
            self.post(job)
        else:
            self.call(job)

    def call(self, job: Callable[[], _Result]) -> _Result:
        """Run a job after all earlier ones, and wait for its result."""
        self.forked = os.getpid() != self._pid  # C code may fork without Python's hooks.
        self.require_same_process()
        if sys.is_finalizing():  # The thread has been stopped, and would never answer.
            raise RuntimeError("the GPU cannot be used this late in Python's exit; use atexit")
        outcome: queue.SimpleQueue[tuple[Any, Exception | None]] = queue.SimpleQueue()

        def report() -> None:
            try:
                outcome.put((job(), None))
            except Exception as error:
                outcome.put((None, error))

        self._jobs.put(report)
        result, error = _next(outcome)
        if error is not None:
            try:
                raise error
            finally:
                del error  # Else its traceback holds this frame, and the frame holds it.
        return result  # type: ignore[no-any-return]

    def stop(self) -> None:
        self._jobs.put(None)

    def _serve(self) -> None:
        answer_at = 0.0
        while True:
            if _LONGEST_WAIT and (now := time.monotonic()) >= answer_at:
                answer_waiting()  # A driver may make windows of its own on this thread.
                answer_at = now + _LONGEST_WAIT / 2
            try:
                job = self._jobs.get(True, _LONGEST_WAIT)
            except queue.Empty:
                continue
            if job is None:
                return
            job()
            del job


def _next(results: queue.SimpleQueue[_Result]) -> _Result:
    while True:
        try:
            return results.get(timeout=_LONGEST_WAIT)
        except queue.Empty:
            continue
