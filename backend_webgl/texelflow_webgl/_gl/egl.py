"""A context on the best of EGL's devices. It needs neither a display server nor libGL.

glcontext can neither list the devices nor ask to be told of a reset, so this calls EGL itself.
A display is never terminated, since a user's own context on that device shares it.
"""

import contextlib
import ctypes
import itertools
from typing import Any, NamedTuple

from texelflow_webgl._ir.hardware import recognised

_NONE, _EXTENSIONS, _PLATFORM_DEVICE, _OPENGL_API = 0x3038, 0x3055, 0x313F, 0x30A2
_SURFACE_TYPE, _PBUFFER_BIT, _RENDERABLE_TYPE, _OPENGL_BIT = 0x3033, 1, 0x3040, 8
_MAJOR, _MINOR, _PROFILE, _CORE = 0x3098, 0x30FB, 0x30FD, 1
_LOSE_CONTEXT_ON_RESET = (0x31BD, 0x31BF)
_GL_VENDOR, _GL_RENDERER = 0x1F00, 0x1F01
_BEST_FIRST = ("discrete", "integrated", "software")


class _Handle(ctypes.c_void_p):
    """As a subclass, it comes back from a call as itself, and not as an int to be cut short."""


class Egl:
    """The library, which serves GL's functions too."""

    def __init__(self) -> None:
        self._address = ctypes.CDLL("libEGL.so.1").eglGetProcAddress
        self._address.restype = ctypes.c_void_p

    def load(self, name: str) -> int:
        return int(self._address(name.encode()) or 0)

    def call(self, name: str, *arguments: Any, gives: Any = ctypes.c_uint) -> Any:
        """Raises OSError for a result of false or null."""
        if not (address := self.load(name)):
            raise OSError(f"no driver has {name}")
        last_error = ctypes.CFUNCTYPE(ctypes.c_int)(self.load("eglGetError"))
        if not (result := ctypes.CFUNCTYPE(gives)(address)(*arguments)):
            raise OSError(f"{name} failed with {last_error():#x}")
        return result


class _Context(NamedTuple):
    rank: int
    display: _Handle
    handle: _Handle


def open_egl(chosen: int | None) -> Egl:
    """Makes a context current on this thread: on the device of that number, or else on the best."""
    egl = Egl()
    devices = _devices(egl)
    if (chosen or 0) >= len(devices):
        raise OSError(f"EGL has {len(devices)} device{'s' * (len(devices) != 1)}")
    opened: list[_Context] = []
    failures = []
    for number in range(len(devices)) if chosen is None else [chosen]:
        if opened and _is_software(egl, devices[number]):
            continue  # It cannot be better, and is slow to load.
        try:
            opened.append(_open(egl, devices[number]))
        except OSError as error:
            failures.append(f"device {number}: {error}")
        if opened and opened[-1].rank == 0:
            break
    if not opened:
        raise OSError("; ".join(failures))
    best, *others = sorted(opened, key=lambda context: context.rank)
    for other in others:
        with contextlib.suppress(OSError):
            egl.call("eglDestroyContext", other.display, other.handle)
    egl.call("eglMakeCurrent", best.display, None, None, best.handle)
    return egl


def _devices(egl: Egl) -> list[_Handle]:
    count = ctypes.c_int()
    egl.call("eglQueryDevicesEXT", 0, None, ctypes.byref(count))
    devices = (_Handle * count.value)()
    if count.value:
        egl.call("eglQueryDevicesEXT", count, devices, ctypes.byref(count))
    return list(devices[: count.value])


def _is_software(egl: Egl, device: _Handle) -> bool:
    with contextlib.suppress(OSError):
        extensions = egl.call("eglQueryDeviceStringEXT", device, _EXTENSIONS, gives=ctypes.c_char_p)
        return b"EGL_MESA_device_software" in extensions
    return False


def _open(egl: Egl, device: _Handle) -> _Context:
    """A context that is current nowhere."""
    display = egl.call("eglGetPlatformDisplayEXT", _PLATFORM_DEVICE, device, None, gives=_Handle)
    egl.call("eglInitialize", display, None, None)
    egl.call("eglBindAPI", _OPENGL_API)
    context = _create(egl, display)
    try:
        egl.call("eglMakeCurrent", display, None, None, context)
        vendor, renderer = (
            egl.call("glGetString", name, gives=ctypes.c_char_p).decode(errors="replace")
            for name in (_GL_VENDOR, _GL_RENDERER)
        )
        egl.call("eglMakeCurrent", display, None, None, None)
    except OSError:
        egl.call("eglDestroyContext", display, context)
        raise
    return _Context(_BEST_FIRST.index(recognised(vendor, renderer).kind), display, context)


def _create(egl: Egl, display: _Handle) -> _Handle:
    config, count = _Handle(), ctypes.c_int()
    wanted = _attributes(_SURFACE_TYPE, _PBUFFER_BIT, _RENDERABLE_TYPE, _OPENGL_BIT)
    egl.call("eglChooseConfig", display, wanted, ctypes.byref(config), 1, ctypes.byref(count))
    # Some drivers give just the version that is asked for, and compute shaders need 4.3.
    for major, options in itertools.product((4, 3), (_LOSE_CONTEXT_ON_RESET, ())):
        wanted = _attributes(_MAJOR, major, _MINOR, 3, _PROFILE, _CORE, *options)
        try:
            return _Handle(
                egl.call("eglCreateContext", display, config, None, wanted, gives=ctypes.c_void_p)
            )
        except OSError as error:
            refusal = str(error)
    raise OSError(refusal)


def _attributes(*pairs: int) -> Any:
    return (ctypes.c_int * (len(pairs) + 1))(*pairs, _NONE)
