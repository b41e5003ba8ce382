"""Files that several processes use on Windows, which neither replaces nor deletes an open one."""

import contextlib
import ctypes
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic, sleep
from typing import TypeVar

_Result = TypeVar("_Result")

# Seconds to wait for another process, such as a load or a virus scanner, to close a file.
_PATIENCE = 5.0 if sys.platform == "win32" else 0.0


def when_free(use_file: Callable[[], _Result]) -> _Result:
    """Tries again for a while, since Windows reports a file in use as one that is forbidden."""
    deadline = monotonic() + _PATIENCE
    while True:
        try:
            return use_file()
        except PermissionError:
            if monotonic() >= deadline:
                raise
        sleep(0.01)


if sys.platform == "win32":
    _kernel32 = ctypes.WinDLL("kernel32")
    _kernel32.CreateMutexW.restype = ctypes.c_void_p
    _TIMED_OUT = 0x102

    @contextlib.contextmanager
    def folder_mutex(folder: Path) -> Iterator[None]:
        """Windows has no lock for a folder. A mutex leaves no file, and a kill releases it."""
        status = folder.stat()
        # Python 3.12 widened st_dev, whose low half all versions agree on.
        name = f"Global\\texelflow-{status.st_dev & 0xFFFFFFFF}-{status.st_ino}"
        mutex = ctypes.c_void_p(_kernel32.CreateMutexW(None, False, name))
        try:
            # In short waits, between which Ctrl-C lands. Another user's mutex fails at once.
            while _kernel32.WaitForSingleObject(mutex, 100) == _TIMED_OUT:
                pass
            yield
        finally:
            _kernel32.ReleaseMutex(mutex)
            _kernel32.CloseHandle(mutex)
