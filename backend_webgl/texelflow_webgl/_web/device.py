"""A browser's WebGL 2 as a device. Commands for js/serve.js pile up until a caller must wait."""

import functools
import hashlib
import itertools
import json
import os
import sys
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from texelflow.extend import Array, BackendError
from texelflow_webgl._ir.hardware import recognised
from texelflow_webgl._ir.layout import Format
from texelflow_webgl._ir.schedule import Draw, Shader
from texelflow_webgl._running.device import MAX_BACKLOG, Device, Draws, Texture
from texelflow_webgl._running.programs import Programs
from texelflow_webgl._web.link import Batch, Link
from texelflow_webgl._web.wire import plain_draw, plain_format

# Beyond these, what has piled up is sent, which bounds the memory that it holds.
_MAX_BYTES, _MAX_JOBS = 64 * 2**20, 4096


@dataclass(eq=False)
class RemoteTexture(Texture):
    number: int


class _Release(weakref.ref[RemoteTexture]):
    """Is queued as a job when its texture dies."""

    __slots__ = ("job",)
    job: Callable[[], None]

    def __call__(self) -> None:
        self.job()


@functools.lru_cache(maxsize=1024)
def _name(shader: Shader) -> str:
    return hashlib.sha256(shader.source.encode()).hexdigest()[:16]


@functools.lru_cache(maxsize=8192)
def _as_json(draw: Draw) -> str:
    return json.dumps(plain_draw(draw, _name(draw.shader)), separators=(",", ":"))


class BrowserDevice(Device[RemoteTexture]):
    def __init__(self, link: Link, greeting: dict[str, Any]) -> None:
        self.renderer, self.driver = greeting["renderer"], f"WebGL 2 in {greeting['browser']}"
        self.hardware = recognised(greeting["vendor"], self.renderer)
        self.max_side, self.samplers = greeting["side"], greeting["samplers"]
        self.render_targets = greeting["targets"]
        self.counters = Counter()
        self._link, self._pid, self._numbers = link, os.getpid(), itertools.count()
        #: Why nothing can run any longer.
        self.gone: str | None = None
        self._releases: dict[int, _Release] = {}
        self._backlog, self._bytes = 0.0, 0
        #: Any thread adds jobs. The link's thread runs them, and they write the next batch.
        self._jobs: deque[Callable[[], object]] = deque()
        self._commands: list[str] = []
        self._data: list[memoryview] = []
        self.programs: Programs[str] = Programs(
            self._compile, functools.partial(self._say, "forget")
        )

    @property
    def forked(self) -> bool:
        return os.getpid() != self._pid

    def require_same_process(self) -> None:
        if self.forked:
            raise RuntimeError(
                "a browser cannot be used in a process forked after it started; use "
                "multiprocessing's 'spawn' start method, or the cpu backend"
            )

    def allocate(self, format: Format) -> RemoteTexture:
        self.counters["allocations"] += 1
        texture = RemoteTexture(format, number := next(self._numbers))
        self._jobs.append(lambda: self._say("texture", number, plain_format(format)))
        release = _Release(texture, self._jobs.append)
        release.job = functools.partial(self._release, number)
        self._releases[number] = release
        return texture

    def _release(self, number: int) -> None:
        del self._releases[number]
        self._say("release", number)

    def compile(self, shaders: Iterable[Shader]) -> None:
        self._jobs.extend(functools.partial(self.programs.__getitem__, x) for x in shaders)

    def _compile(self, shader: Shader) -> str:
        self.counters["compiles"] += 1
        self._say("compile", _name(shader), shader._asdict())
        return _name(shader)

    def drop_programs(self) -> None:
        self._jobs.append(lambda: self.programs.trim(0))
        if not self.gone:
            self._send()

    def write(self, texture: RemoteTexture, parts: Sequence[Array]) -> None:
        rows = np.concatenate(parts)

        def job() -> None:
            self._say("write", texture.number, len(self._data))
            self._data.append(rows.reshape(-1).view(np.uint8).data)

        self._queue(job)
        self.counters["uploads"] += 1
        self._bytes += rows.nbytes

    def draw(self, draws: Draws, textures: Sequence[RemoteTexture], first_written: int) -> None:
        self._queue(functools.partial(self._draw, draws, textures))
        self.counters["passes"] += draws.passes
        self._backlog += draws.load

    def _draw(self, draws: Sequence[Draw], textures: Sequence[RemoteTexture]) -> None:
        numbers, texts = [texture.number for texture in textures], list[str]()

        def say_draws() -> None:
            self._commands.append(f'["draw",[{",".join(texts)}],{numbers}]')
            texts.clear()

        for draw in draws:
            if texts and draw.shader not in self.programs:  # It may push out an earlier one's.
                say_draws()
            self.programs[draw.shader]
            texts.append(_as_json(draw))
        say_draws()

    def read(self, textures: Sequence[RemoteTexture]) -> list[Array]:
        self.counters["downloads"] += len(textures)
        data = self._send("read", [texture.number for texture in textures])
        return [
            np.frombuffer(bytearray(texels), texture.format.element).reshape(texture.format.shape)
            for texture, texels in zip(textures, data, strict=True)
        ]

    def finish(self) -> None:
        self.read([])

    def show_progress(self, text: str, share: float) -> None:
        if not self.gone:
            self._jobs.append(lambda: self._say("progress", text, share))
            if share == 1:  # No further request may follow.
                self._send()

    def _say(self, *command: object) -> None:
        self._commands.append(json.dumps(command))

    def _queue(self, job: Callable[[], None]) -> None:
        full = self._backlog > MAX_BACKLOG or self._bytes > _MAX_BYTES
        if self.gone or full or len(self._jobs) > _MAX_JOBS:
            self._send()
        self._jobs.append(job)

    def _batch(self, last: Sequence[object]) -> Batch:
        for _ in range(len(self._jobs)):
            self._jobs.popleft()()
        if last:
            self._say(*last)
        batch = f"[{','.join(self._commands)}]", self._data
        self._commands, self._data = [], []
        return batch

    def _send(self, *last: object) -> list[bytes]:
        """One round trip, with all that has piled up and then this command."""
        self.require_same_process()
        if sys.is_finalizing():  # The link's thread has been stopped, and would never answer.
            self.gone = self.gone or "Python is exiting"
        if not self.gone:
            self._backlog, self._bytes = 0, 0
            self.counters["round trips"] += 1
            reply, data = self._link.exchange(functools.partial(self._batch, last))
            if "error" not in reply:
                return data
            if reply["kind"] != "lost":
                raise (MemoryError if reply["kind"] == "memory" else RuntimeError)(reply["error"])
            self.gone = reply["error"]
        raise BackendError(f"{self.gone}; restart the program, or use another backend")
