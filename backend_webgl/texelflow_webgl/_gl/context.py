"""Opens a headless OpenGL context on the calling thread."""

import functools
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import glcontext
import moderngl

from texelflow.extend import BackendError
from texelflow_webgl._gl.thread import FORKED

_LINUX_REMEDY = (
    "Install your GPU's driver or, for a software one, Mesa "
    "(Debian and Ubuntu: apt-get install libegl1 libgl1 libgl1-mesa-dri)"
)
# Where a driver lies in memory. These libraries are loaded only once a display is opened.
_DRIVER_MAPPING = re.compile(rb"^(\S+) .*(?:_dri\.so|libgallium|libnvidia-e?glcore)", re.MULTILINE)
_OTHER_REMEDY = "Install a graphics driver with OpenGL 3.3 or later"


def open_context() -> tuple[moderngl.Context, Any]:
    """The context, and the loader whose `load(name)` gives the address of a GL function."""
    native = sys.platform in ("darwin", "win32")
    # moderngl remembers its latest context for `get_context()`, which belongs to the user.
    store: Any = getattr(moderngl, "_store")  # noqa: B009
    theirs = store.default_context
    if _driver_is_inherited():
        raise BackendError(FORKED)
    gpu = os.environ.get("TEXELFLOW_GPU") or "0"
    if not gpu.isdecimal():
        raise BackendError(f"TEXELFLOW_GPU must be a device's number, from 0, not {gpu!r}")
    if native and int(gpu):
        raise BackendError("TEXELFLOW_GPU needs Linux; choose the GPU in the system's settings")
    try:
        loader = _newest(_native_loader if native else functools.partial(_egl_loader, int(gpu)))
        settings: dict[str, Any] = {"context": loader}
        return moderngl.create_context(330, standalone=True, **settings), loader
    except Exception as error:  # glcontext raises nothing more specific.
        remedy = _OTHER_REMEDY if native else _LINUX_REMEDY
        remedy = f"Check TEXELFLOW_GPU, which is {gpu}" if int(gpu) else remedy
        raise BackendError(f"no OpenGL 3.3 context ({error}). {remedy}") from error
    finally:
        store.default_context = theirs


def _driver_is_inherited() -> bool:
    """Whether another library started GL before a fork, which leaves the driver without threads."""

    def addresses(pid: int) -> set[bytes]:
        return set(_DRIVER_MAPPING.findall(Path(f"/proc/{pid}/maps").read_bytes()))

    try:
        ours = addresses(os.getpid())
        return bool(ours and ours & addresses(os.getppid()))
    except OSError:
        return False


def _newest(open_loader: Callable[[int], Any]) -> Any:
    """Some drivers give just the version that is asked for, and compute shaders need 4.3."""
    try:
        return open_loader(430)
    except Exception:
        return open_loader(330)


def _native_loader(version: int) -> Any:
    return glcontext.default_backend()(mode="standalone", glversion=version)


def _egl_loader(gpu: int, version: int) -> Any:
    # libEGL serves GL's functions too, so neither libGL nor a display is needed.
    return glcontext.get_backend_by_name("egl")(
        mode="standalone",
        glversion=version,
        libgl="libEGL.so.1",
        libegl="libEGL.so.1",
        device_index=gpu,
    )
