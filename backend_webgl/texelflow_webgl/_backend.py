"""The backends on desktop OpenGL."""

import functools
import os
import threading
from typing import ClassVar

from texelflow.extend import BackendError
from texelflow_webgl._gl.device import shared_device
from texelflow_webgl._ir.target import Target
from texelflow_webgl._running.pool import Pool
from texelflow_webgl._shader_backend import ShaderBackend

# By process, since a lock that is held at a fork stays held in the child.
_starting: dict[int, threading.Lock] = {}
_shared_pool = functools.cache(Pool)


class WebglBackend(ShaderBackend):
    #: Its Target, but for what depends on the device, which may only lower the tile.
    style: ClassVar[Target]
    holds_weights = True

    def __init__(self) -> None:
        with _starting.setdefault(os.getpid(), threading.Lock()):
            pool = _shared_pool(device := shared_device())
        if self.style.compute and device.gl_version < 430:
            raise BackendError(
                f"compute shaders need OpenGL 4.3, and this driver has {device.driver}; "
                "update it, or use webgl"
            )
        super().__init__(device, pool, self.style, device.gl_version)


class PackedBackend(WebglBackend):
    """Four columns to a texel, and several rows to a fragment in the heavy kernels."""

    style = Target(lanes=4, largest_tile=8)  # GL 3.3 guarantees eight render targets.


class UnpackedBackend(WebglBackend):
    """One element to a texel and to a fragment: the plain variant, to check the packed one."""

    style = Target(lanes=1, largest_tile=1)


class ComputeBackend(WebglBackend):
    """The packed kernels as compute shaders, which need no graphics units and no render targets."""

    style = Target(lanes=4, largest_tile=16, compute=True)
