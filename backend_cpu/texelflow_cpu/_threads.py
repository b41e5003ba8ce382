"""Cuts numpy work into pieces that fit in the cache, and shares them among the cores."""

import contextlib
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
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


def in_parallel(function: Callable[[_Piece], object], pieces: Sequence[_Piece], work: int) -> None:
    """With threads of its own, since a pool survives neither a fork nor the main thread's end."""
    count = min(_cores(), len(pieces), work // _WORK_PER_THREAD)
    if count < 2 or sys.is_finalizing():
        for piece in pieces:
            function(piece)
        return
    remaining = iter(pieces)
    failures: list[Exception] = []

    def drain() -> None:
        try:
            for piece in remaining:
                function(piece)
        except Exception as error:
            failures.append(error)

    helpers = []
    with contextlib.suppress(RuntimeError):  # Python may refuse a thread, as in an atexit handler.
        for _ in range(count - 1):
            # The context carries numpy's error state.
            helper = threading.Thread(target=contextvars.copy_context().run, args=(drain,))
            helper.start()
            helpers.append(helper)
    drain()
    for helper in helpers:
        helper.join()
    if failures:
        raise failures[0]
