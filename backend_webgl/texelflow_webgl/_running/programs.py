"""Compiled shaders, in a cache that is bounded by their memory. It belongs to one thread."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

from texelflow_webgl._ir.schedule import Shader

MAX_PROGRAM_BYTES = 512 * 2**20

_Program = TypeVar("_Program")


def estimated_bytes(shader: Shader) -> int:
    """Fitted to llvmpipe: 1.3 MB on average from its disk cache, and 2.7 MB newly compiled."""
    return 400_000 + 180 * len(shader.source)


class Programs(Generic[_Program]):
    def __init__(
        self, compile: Callable[[Shader], _Program], release: Callable[[_Program], None]
    ) -> None:
        self._compile, self._release = compile, release
        self._compiled: OrderedDict[Shader, _Program] = OrderedDict()
        self.nbytes = 0

    def __len__(self) -> int:
        return len(self._compiled)

    def __contains__(self, shader: Shader) -> bool:
        return shader in self._compiled

    def __getitem__(self, shader: Shader) -> _Program:
        """Valid until the next one is asked for."""
        if (program := self._compiled.get(shader)) is None:
            self.trim(MAX_PROGRAM_BYTES - estimated_bytes(shader))
            program = self._compiled[shader] = self._compile(shader)
            self.nbytes += estimated_bytes(shader)
        self._compiled.move_to_end(shader)
        return program

    def trim(self, max_bytes: int) -> None:
        while self._compiled and self.nbytes > max_bytes:
            self.discard(next(iter(self._compiled)))

    def discard(self, shader: Shader) -> None:
        if (program := self._compiled.pop(shader, None)) is not None:
            self.nbytes -= estimated_bytes(shader)
            self._release(program)
