"""Opens a headless OpenGL context on the calling thread."""

import os
import sys
from collections.abc import Callable
from typing import Any

import glcontext
import moderngl

from texelflow.extend import BackendError

_LINUX_REMEDY = (
    "Install your GPU's driver or, for a software one, Mesa "
    "(Debian and Ubuntu: apt-get install libegl1 libgl1 libgl1-mesa-dri)"
)
_OTHER_REMEDY = "Install a graphics driver with OpenGL 3.3 or later"


def open_context() -> tuple[moderngl.Context, Any]:
    """The context, and the loader whose `load(name)` gives the address of a GL function."""
    native = sys.platform in ("darwin", "win32")
    # moderngl remembers its latest context for `get_context()`, which belongs to the user.
    store: Any = getattr(moderngl, "_store")  # noqa: B009
    theirs = store.default_context
    try:
        loader = _newest(_native_loader if native else _egl_loader)
        settings: dict[str, Any] = {"context": loader}
        return moderngl.create_context(330, standalone=True, **settings), loader
    except Exception as error:  # glcontext raises nothing more specific.
        remedy = _OTHER_REMEDY if native else _LINUX_REMEDY
        raise BackendError(f"no OpenGL 3.3 context ({error}). {remedy}") from error
    finally:
        store.default_context = theirs


def _newest(open_loader: Callable[[int], Any]) -> Any:
    """Some drivers give just the version that is asked for, and compute shaders need 4.3."""
    try:
        return open_loader(430)
    except Exception:
        return open_loader(330)


def _native_loader(version: int) -> Any:
    return glcontext.default_backend()(mode="standalone", glversion=version)


def _egl_loader(version: int) -> Any:
    # libEGL serves GL's functions too, so neither libGL nor a display is needed.
    return glcontext.get_backend_by_name("egl")(
        mode="standalone",
        glversion=version,
        libgl="libEGL.so.1",
        libegl="libEGL.so.1",
        device_index=int(os.environ.get("TEXELFLOW_GPU", "0")),
    )
