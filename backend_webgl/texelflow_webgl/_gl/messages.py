"""Answers messages on Windows, where a broadcast waits for every window, even a hidden one."""

import ctypes
import sys

if sys.platform == "win32":
    from ctypes.wintypes import MSG

    _user32 = ctypes.WinDLL("user32")
    _PM_REMOVE = 1

    def answer_waiting() -> None:
        """Those that wait for this thread's windows."""
        message = ctypes.byref(MSG())
        while _user32.PeekMessageW(message, None, 0, 0, _PM_REMOVE):
            _user32.DispatchMessageW(message)

    def answer_forever() -> None:
        """A message that is waited for is answered within GetMessage, and so without the GIL."""
        message = ctypes.byref(MSG())
        while _user32.GetMessageW(message, None, 0, 0) != -1:
            _user32.DispatchMessageW(message)

else:

    def answer_waiting() -> None:
        """Elsewhere a context has no window."""

    answer_forever = answer_waiting
