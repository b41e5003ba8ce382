"""Opens a headless OpenGL context on the calling thread."""

import os
import re
import sys
from pathlib import Path
from typing import Any

import glcontext
import moderngl

from texelflow.extend import BackendError
from texelflow_webgl._gl.egl import open_egl
from texelflow_webgl._gl.thread import FORKED
from texelflow_webgl._gl.wgl import open_wgl

_LINUX_REMEDY = (
    "Install your GPU's driver or, for a software one, Mesa "
    "(Debian and Ubuntu: apt-get install libegl1 libgl1 libgl1-mesa-dri)"
)
# Where a driver lies in memory. These libraries are loaded only once a display is opened.
_DRIVER_MAPPING = re.compile(rb"^(\S+) .*(?:_dri\.so|libgallium|libnvidia-e?glcore)", re.MULTILINE)
_OTHER_REMEDY = "Install a graphics driver with OpenGL 3.3 or later"


def open_context() -> tuple[moderngl.Context, Any]:
    """The context, and the loader whose `load(name)` gives the address of a GL function.

    Where the driver can, glGetGraphicsResetStatus tells of a reset. macOS has no such function.
    """
    native = sys.platform in ("darwin", "win32")
    # moderngl remembers its latest context for `get_context()`, which belongs to the user.
    store: Any = getattr(moderngl, "_store")  # noqa: B009
    theirs = store.default_context
    if not native and _driver_is_inherited():
        raise BackendError(FORKED)
    gpu = _chosen_gpu()
    if native and gpu:
        raise BackendError(
            f"TEXELFLOW_GPU, which is {gpu}, needs Linux; choose the GPU in the system's settings"
        )
    try:
        loader = _native_loader() if native else open_egl(gpu)
        settings: dict[str, Any] = {"context": loader}
        context = moderngl.create_context(330, standalone=True, **settings)
    except Exception as error:  # glcontext raises nothing more specific.
        remedy = _OTHER_REMEDY if native else _LINUX_REMEDY
        if gpu is not None and not native:
            remedy = f"Check TEXELFLOW_GPU, which is {gpu}" + ("" if gpu else f". {remedy}")
        raise BackendError(f"no OpenGL 3.3 context ({error}). {remedy}") from error
    finally:
        store.default_context = theirs
    # moderngl reads `info` once, and asks for limits that not every core profile has. The error
    # flag that a strict driver then sets would be blamed on the first texture.
    _ = context.info, context.error
    return context, loader


def _chosen_gpu() -> int | None:
    gpu = os.environ.get("TEXELFLOW_GPU")
    if gpu and not gpu.isdecimal():
        raise BackendError(f"TEXELFLOW_GPU must be a device's number, from 0, not {gpu!r}")
    return int(gpu) if gpu else None


def _driver_is_inherited() -> bool:
    """Whether another library started GL before a fork, which leaves the driver without threads."""

    def addresses(pid: int) -> set[bytes]:
        return set(_DRIVER_MAPPING.findall(Path(f"/proc/{pid}/maps").read_bytes()))

    try:
        ours = addresses(os.getpid())
        return bool(ours and ours & addresses(os.getppid()))
    except OSError:
        return False


def _native_loader() -> Any:
    def open_plain() -> Any:
        return glcontext.default_backend()(mode="standalone", glversion=330)

    # macOS gives its newest core profile, 4.1 at most, whichever version is asked for.
    return open_wgl(open_plain) if sys.platform == "win32" else open_plain()
