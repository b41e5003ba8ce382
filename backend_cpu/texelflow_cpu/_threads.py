"""Cuts numpy work into pieces that fit in the cache, and shares them among the cores."""

import contextlib
import contextvars
import functools
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

_Piece = TypeVar("_Piece")

# Below about this many element operations a thread costs more than it saves, not least because
# BLAS keeps its own threads spinning between products.
_WORK_PER_THREAD = 1 << 22
_MAX_THREADS = 8
_BLOCK = 1 << 18


def runs_of_rows(batch: int, rows: int, most: int) -> Iterator[tuple[slice, slice]]:
    """Cut the first two axes into even, contiguous runs of up to `most` rows."""
    step = most if most >= rows else -(-rows // -(-rows // most))
    images = max(1, step // rows)
    for first in range(0, batch, images):
        for row in range(0, rows, step):
            yield slice(first, first + images), slice(row, row + step)


def blocks(batch: int, rows: int, row_size: int, least: int = 0) -> Iterator[tuple[slice, slice]]:
    """Such runs of up to _BLOCK elements, or `least`."""
    return runs_of_rows(batch, rows, max(1, max(_BLOCK, least) // max(row_size, 1)))


@functools.cache
def _cores() -> int:
    usable = (
        os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    )
    return min(len(usable), _MAX_THREADS)


@functools.cache
def _helpers(pid: int) -> queue.SimpleQueue[Callable[[], object]]:
    """The jobs of this process's threads, since a forked child inherits none.

    Not a ThreadPoolExecutor, which refuses work once the main thread has ended.
    """
    jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get()()

    with contextlib.suppress(RuntimeError):  # Python may refuse a thread, as in an atexit handler.
        for _ in range(_cores() - 1):
            threading.Thread(target=serve, name="texelflow-cpu", daemon=True).start()
    return jobs


def threads_for(pieces: int, work: int) -> int:
    return 1 if sys.is_finalizing() else min(_cores(), pieces, work // _WORK_PER_THREAD)


def in_parallel(function: Callable[[_Piece], object], pieces: Sequence[_Piece], work: int) -> None:
    """The caller takes part, so it never waits for a helper that has yet to start."""
    if (count := threads_for(len(pieces), work)) < 2:
        for piece in pieces:
            function(piece)
        return
    remaining = iter(pieces)
    outcomes: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def drain() -> None:
        for piece in remaining:
            try:
                function(piece)
                outcomes.put(None)
            except Exception as error:
                outcomes.put(error)

    for _ in range(count - 1):
        # The context carries numpy's error state.
        _helpers(os.getpid()).put(functools.partial(contextvars.copy_context().run, drain))
    drain()
    for failure in filter(None, [outcomes.get() for _ in pieces]):
        raise failure
