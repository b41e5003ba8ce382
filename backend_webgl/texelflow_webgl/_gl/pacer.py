"""Keeps the driver's queue short, for the sake of watchdogs, Ctrl-C and exit."""

import threading
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_uint, c_uint64, c_void_p

_GL_SYNC_GPU_COMMANDS_COMPLETE, _GL_TIMEOUT_EXPIRED = 0x9117, 0x911B
_SECOND = 10**9


class Pacer:
    """Its GL calls go through ctypes, since moderngl holds the GIL while it waits."""

    def __init__(self, load: Callable[[str], int]) -> None:
        self.flush = CFUNCTYPE(None)(load("glFlush"))
        self._finish = CFUNCTYPE(None)(load("glFinish"))
        self._new_fence = CFUNCTYPE(c_void_p, c_uint, c_uint)(load("glFenceSync"))
        self._wait = CFUNCTYPE(c_uint, c_void_p, c_uint, c_uint64)(load("glClientWaitSync"))
        self._delete = CFUNCTYPE(None, c_void_p)(load("glDeleteSync"))
        self._unsubmitted = 0.0
        self._fence = None
        self._paused = False
        self._idle, self._resumed = threading.Event(), threading.Event()

    def admit(self, load: float) -> None:
        """Comes before a draw, or a few light ones. At most two submissions are ever under way."""
        if self._paused:
            self._rest()
        if self._unsubmitted + load > 1:
            earlier, self._fence = self._fence, self._new_fence(_GL_SYNC_GPU_COMMANDS_COMPLETE, 0)
            self.flush()
            self._unsubmitted = 0
            if earlier:
                while self._wait(earlier, 0, _SECOND) == _GL_TIMEOUT_EXPIRED:
                    pass
                self._delete(earlier)
        self._unsubmitted += load

    def finish(self) -> None:
        self._finish()
        self._unsubmitted = 0

    def pause(self, post: Callable[[Callable[[], None]], None]) -> None:
        """From another thread: wait until the driver is idle, and leave further draws undone."""
        self._idle.clear()
        self._resumed.clear()
        self._paused = True
        post(self._rest)
        self._idle.wait()

    def resume(self) -> None:
        if self._paused:
            self._paused = False
            self._resumed.set()

    def _rest(self) -> None:
        if self._paused:
            self.finish()
            self._idle.set()
            self._resumed.wait()
