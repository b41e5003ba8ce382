"""Keeps textures that no tensor needs any longer, since allocating one waits for the driver."""

import threading
import weakref
from collections import OrderedDict, deque

from texelflow_webgl._gl.device import Device, Texture
from texelflow_webgl._ir.layout import Format

MAX_IDLE_BYTES = 256 * 2**20
MAX_IDLE_TEXTURES = 1024


class Lease:
    """The right to a texture. It returns to the pool with the last reference to this."""

    __slots__ = ("__weakref__", "texture")

    def __init__(self, texture: Texture) -> None:
        self.texture = texture


class _Receipt(weakref.ref[Lease]):
    __slots__ = ("texture",)
    texture: Texture


class Pool:
    """Work runs in the order it was handed over, so a texture can be reused while it is pending."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._lock = threading.Lock()
        self._lent: set[_Receipt] = set()
        self._returned: deque[_Receipt] = deque()
        self._idle: OrderedDict[Format, list[Texture]] = OrderedDict()
        self._idle_count = self._idle_bytes = self._count = self._bytes = 0

    def take(self, format: Format) -> Lease:
        self._device.thread.require_same_process()
        with self._lock:
            self._collect()
            texture = self._take_idle(format) if format in self._idle else self._allocate(format)
            lease = Lease(texture)
            # A lease may die on any thread, even inside this lock, so its death only queues. The
            # callback is C code, in which Ctrl-C cannot be raised and lost as it can in __del__.
            receipt = _Receipt(lease, self._returned.append)
            receipt.texture = texture
            self._lent.add(receipt)
            return lease

    def clear(self) -> None:
        with self._lock:
            self._collect(0)

    def memory(self) -> dict[str, int]:
        with self._lock:
            self._collect()
            return {
                "textures_in_use": self._count - self._idle_count,
                "bytes_in_use": self._bytes - self._idle_bytes,
                "textures_pooled": self._idle_count,
                "bytes_pooled": self._idle_bytes,
            }

    def _allocate(self, format: Format) -> Texture:
        try:
            texture = self._device.allocate(format)
        except MemoryError:
            self._collect(0)
            texture = self._device.allocate(format)
        self._count += 1
        self._bytes += format.nbytes
        return texture

    def _take_idle(self, format: Format) -> Texture:
        alike = self._idle.pop(format)
        texture = alike.pop()
        if alike:
            self._idle[format] = alike
        self._idle_count -= 1
        self._idle_bytes -= format.nbytes
        return texture

    def _collect(self, max_bytes: int = MAX_IDLE_BYTES) -> None:
        """Take in what has been returned, and release the formats unused for longest."""
        while self._returned:
            self._lent.discard(receipt := self._returned.popleft())
            texture = receipt.texture
            self._idle.setdefault(texture.format, []).append(texture)
            self._idle.move_to_end(texture.format)
            self._idle_count += 1
            self._idle_bytes += texture.format.nbytes
        while self._idle and (self._idle_bytes > max_bytes or self._idle_count > MAX_IDLE_TEXTURES):
            stalest = next(iter(self._idle))
            self._device.release(self._take_idle(stalest))
            self._count -= 1
            self._bytes -= stalest.nbytes
