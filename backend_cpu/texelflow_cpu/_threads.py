"""Cuts numpy work into pieces that fit in the cache, and shares them among the cores."""

import contextvars
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Piece = TypeVar("_Piece")

# Below about this many element operations a thread costs more than it saves, not least because
# BLAS keeps its own threads spinning between products.
_WORK_PER_THREAD = 1 << 22
_MAX_THREADS = 8
_BLOCK = 1 << 17


def blocks(batch: int, rows: int, row_size: int) -> Iterator[tuple[slice, slice]]:
    """Cut the first two axes into contiguous runs of about _BLOCK elements."""
    step = max(1, _BLOCK // max(row_size, 1))
    images = max(1, step // rows)
    for first in range(0, batch, images):
        for row in range(0, rows, step):
            yield slice(first, first + images), slice(row, row + step)


@functools.cache
def _cores() -> int:
    usable = (
        os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    )
    return min(len(usable), _MAX_THREADS)


@functools.cache
def _helpers(pid: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(max(1, _cores() - 1), "texelflow-cpu")


def in_parallel(function: Callable[[_Piece], object], pieces: Sequence[_Piece], work: int) -> None:
    remaining = iter(pieces)

    def drain() -> None:
        for piece in remaining:
            function(piece)

    count = min(_cores(), len(pieces), work // _WORK_PER_THREAD) - 1
    # The context carries numpy's error state.
    helping = [
        _helpers(os.getpid()).submit(contextvars.copy_context().run, drain) for _ in range(count)
    ]
    drain()
    for helper in helping:
        if not helper.cancel():  # One that never started has nothing left to do.
            helper.result()
