"""A context on Windows, which comes with a hidden window.

The window belongs to a thread that does nothing but answer its messages. On the GL thread, other
programs would wait for as long as a draw or a compilation takes.
"""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from texelflow_webgl._gl.messages import answer_forever

_MAJOR, _MINOR, _PROFILE, _CORE = 0x2091, 0x2092, 0x9126, 1
_LOSE_CONTEXT_ON_RESET = (0x8256, 0x8252)
_Handle = ctypes.c_void_p


def open_wgl(open_plain: Callable[[], Any]) -> Any:
    """Makes a context current on this thread. `open_plain` opens one of glcontext's, at 3.3."""
    opened: Future[tuple[Any, int, int]] = Future()

    def own_window() -> None:
        try:
            opened.set_result(_create(open_plain))
        except BaseException as error:
            opened.set_exception(error)  # The window ends with its thread.
        else:
            answer_forever()

    threading.Thread(target=own_window, name="texelflow-window", daemon=True).start()
    loader, surface, context = opened.result()
    if not _make_current(loader, surface, context):
        raise OSError("wglMakeCurrent failed")
    return loader


def _create(open_plain: Callable[[], Any]) -> tuple[Any, int, int]:
    """The loader, the window's device context, and a GL context that is current nowhere."""
    loader = open_plain()
    surface = _function(loader, "wglGetCurrentDC", _Handle)()
    plain = _function(loader, "wglGetCurrentContext", _Handle)()
    create = _function(loader, "wglCreateContextAttribsARB", *[_Handle] * 4)
    better = None
    # Some drivers give just the version that is asked for, and compute shaders need 4.3.
    for major, options in ((4, _LOSE_CONTEXT_ON_RESET), (4, ()), (3, _LOSE_CONTEXT_ON_RESET)):
        wanted = (_MAJOR, major, _MINOR, 3, _PROFILE, _CORE, *options, 0)
        if better := create(surface, None, (ctypes.c_int * len(wanted))(*wanted)):
            break
    _make_current(loader, None, None)
    if better:
        _function(loader, "wglDeleteContext", ctypes.c_int, _Handle)(plain)
    return loader, surface, better or plain


def _make_current(loader: Any, surface: int | None, context: int | None) -> bool:
    function = _function(loader, "wglMakeCurrent", ctypes.c_int, _Handle, _Handle)
    return bool(function(surface, context))


def _function(loader: Any, name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)(loader.load(name))
