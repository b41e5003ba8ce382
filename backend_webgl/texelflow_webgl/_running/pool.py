"""Keeps textures that no tensor needs any longer, since allocating one waits for the driver."""

import threading
import weakref
from collections import OrderedDict, deque
from collections.abc import Sequence
from typing import Any

from texelflow_webgl._ir.layout import Format
from texelflow_webgl._running.device import Device, Texture

MAX_IDLE_BYTES = 256 * 2**20
MAX_IDLE_TEXTURES = 1024
MAX_WORKSPACES = 4


class Lease:
    """The right to a texture. It returns to the pool with the last reference to this."""

    __slots__ = ("__weakref__", "texture")

    def __init__(self, texture: Texture) -> None:
        self.texture = texture


class _Receipt(weakref.ref[Lease]):
    __slots__ = ("texture",)
    texture: Texture


class Workspace:
    """The textures that a jitted function needs only within a call, and keeps for its next."""

    def __init__(self, formats: Sequence[Format]) -> None:
        self.formats = formats
        self.leases: list[Lease] = []


class _Shelf:
    """Idle textures by format, those unused for longest first. One that is dropped is released."""

    def __init__(self) -> None:
        self._textures: OrderedDict[Format, list[Texture]] = OrderedDict()
        self.count = self.nbytes = 0

    def put(self, texture: Texture) -> None:
        self._textures.setdefault(texture.format, []).append(texture)
        self._textures.move_to_end(texture.format)
        self.count += 1
        self.nbytes += texture.nbytes

    def take(self, format: Format) -> Texture | None:
        if (alike := self._textures.get(format)) is None:
            return None
        texture = alike.pop()
        if not alike:
            del self._textures[format]
        self.count -= 1
        self.nbytes -= texture.nbytes
        return texture

    def trim(self, max_bytes: int) -> None:
        while self.nbytes > max_bytes or self.count > MAX_IDLE_TEXTURES:
            self.take(next(iter(self._textures)))


class Pool:
    """Work runs in the order it was handed over, so a texture can be reused while it is pending."""

    def __init__(self, device: Device[Any]) -> None:
        self._device: Device[Texture] = device
        self._lock = threading.Lock()
        self._lent: set[_Receipt] = set()
        self._returned: deque[_Receipt] = deque()
        # None while it is being changed. So a shelf that Ctrl-C leaves half changed is dropped.
        self._shelf: _Shelf | None = None
        #: Those that have textures, the latest first.
        self._workspaces: list[weakref.ref[Workspace]] = []

    def take(self, formats: Sequence[Format]) -> list[Lease]:
        self._device.require_same_process()
        with self._lock:
            shelf, leases = self._open_shelf(), []
            for format in formats:
                lease = Lease(shelf.take(format) or self._allocate(format, shelf))
                # A lease may die on any thread, even inside the lock, so its death only queues. The
                # callback is C code, in which Ctrl-C cannot be raised and lost as in __del__.
                receipt = _Receipt(lease, self._returned.append)
                receipt.texture = lease.texture
                self._lent.add(receipt)
                leases.append(lease)
            shelf.trim(MAX_IDLE_BYTES)
            self._shelf = shelf
        return leases

    def furnish(self, workspace: Workspace) -> list[Lease]:
        """Its textures. Threads may share them, since the device runs each call as a whole."""
        latest, leases = weakref.ref(workspace), workspace.leases or self.take(workspace.formats)
        self._device.require_same_process()
        with self._lock:
            if self._workspaces[:1] != [latest]:
                others = [ref for ref in self._workspaces if ref != latest and ref() is not None]
                self._workspaces = [latest, *others]
                self._keep_workspaces(MAX_WORKSPACES)
            workspace.leases = leases
        return leases

    def clear(self) -> None:
        with self._lock:
            self._keep_workspaces(0)
            self._open_shelf().trim(0)

    def memory(self) -> dict[str, int]:
        with self._lock:
            shelf = self._open_shelf()
            shelf.trim(MAX_IDLE_BYTES)
            self._shelf = shelf
            self._lent = {receipt for receipt in self._lent if receipt() is not None}
            workspaces = filter(None, (ref() for ref in self._workspaces))
            working = {lease.texture for workspace in workspaces for lease in workspace.leases}
            in_use = {receipt.texture for receipt in self._lent} - working
            return {
                "textures_in_use": len(in_use),
                "bytes_in_use": sum(texture.format.nbytes for texture in in_use),
                "textures_working": len(working),
                "bytes_working": sum(texture.format.nbytes for texture in working),
                "textures_pooled": shelf.count,
                "bytes_pooled": shelf.nbytes,
            }

    def _open_shelf(self) -> _Shelf:
        """The shelf, with what has been returned. The caller puts it back."""
        shelf, self._shelf = self._shelf, None
        shelf = shelf or _Shelf()
        if self._returned:
            self._shelve_returned(shelf)
        return shelf

    def _shelve_returned(self, shelf: _Shelf) -> _Shelf:
        while self._returned:
            self._lent.discard(self._returned[0])
            shelf.put(self._returned.popleft().texture)
        return shelf

    def _keep_workspaces(self, count: int) -> None:
        for workspace in filter(None, (ref() for ref in self._workspaces[count:])):
            workspace.leases = []
        del self._workspaces[count:]

    def _allocate(self, format: Format, shelf: _Shelf) -> Texture:
        try:
            return self._device.allocate(format)
        except MemoryError:
            self._keep_workspaces(0)
            self._shelve_returned(shelf).trim(0)
            self._device.finish()  # Pending work holds textures, which are released after it.
            return self._device.allocate(format)
