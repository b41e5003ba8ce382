"""The backends on desktop OpenGL."""

import functools
import os
import threading
from typing import ClassVar

import numpy as np

from texelflow.extend import Array, BackendError, Quantization
from texelflow_webgl._gl.device import shared_device
from texelflow_webgl._ir.layout import Coding, Layout, three_axes
from texelflow_webgl._ir.quantized import to_words
from texelflow_webgl._ir.target import Target
from texelflow_webgl._running.pool import Pool
from texelflow_webgl._running.runner import Stored
from texelflow_webgl._shader_backend import ShaderBackend

# By process, since a lock that is held at a fork stays held in the child.
_starting: dict[int, threading.Lock] = {}
_shared_pool = functools.cache(Pool)
_BYTES = ("i1", "u1")


@np.errstate(all="ignore")
def _holds(kind: str, array: Array) -> bool:
    """Whether all of its bits come back. It goes by blocks, to end early and to copy little."""
    blocks = np.array_split(array.reshape(-1), 1 + array.size // 2**16)
    return all(x.astype(kind).astype(x.dtype).tobytes() == x.tobytes() for x in blocks)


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

    def upload_small(self, array: Array) -> Stored:
        """A sampler widens what it reads, so no kernel knows."""
        kinds = (*_BYTES, "f2") if array.dtype.kind == "f" else _BYTES
        return self._upload(array, next((kind for kind in kinds if _holds(kind, array)), ""))

    def upload_quantized(self, array: Array, quantization: Quantization) -> Stored:
        if any(_holds(kind, array) for kind in _BYTES):  # Those take one fetch, and not three.
            return self.upload_small(array)
        coding = Coding(quantization.bits, *quantization.group)
        layout = Layout(*three_axes(array.shape), self._target.lanes, coding=coding)
        return Stored(self.upload(to_words(array, quantization, layout)).lease, layout)


class PackedBackend(WebglBackend):
    """Four columns to a texel, and several rows to a fragment in the heavy kernels."""

    style = Target(lanes=4, largest_tile=8)  # GL 3.3 guarantees eight render targets.


class UnpackedBackend(WebglBackend):
    """One element to a texel and to a fragment: the plain variant, to check the packed one."""

    style = Target(lanes=1, largest_tile=1)


class ComputeBackend(WebglBackend):
    """The packed kernels as compute shaders, which need no graphics units and no render targets."""

    style = Target(lanes=4, largest_tile=16, compute=True)
