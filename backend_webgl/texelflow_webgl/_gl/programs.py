"""Compiled shaders, in a cache that is bounded by their memory. It belongs to the GL thread."""

from collections import Counter, OrderedDict
from dataclasses import dataclass
from typing import Any

import moderngl

from texelflow_webgl._ir.schedule import Shader

MAX_PROGRAM_BYTES = 512 * 2**20
_VERSION = "#version 330 core\n"


def estimated_bytes(shader: Shader) -> int:
    """Fitted to llvmpipe: 1.3 MB on average from its disk cache, and 2.7 MB newly compiled."""
    return 400_000 + 180 * len(shader.source)


@dataclass(eq=False)
class Program:
    shader: Any
    #: What a fragment shader is drawn on. A compute shader has none.
    triangle: moderngl.VertexArray | None
    arguments: Any
    arguments_size: int


class Programs:
    def __init__(self, gl: moderngl.Context, counters: Counter[str]) -> None:
        self._gl, self._counters = gl, counters
        self._compiled: OrderedDict[Shader, Program] = OrderedDict()
        self.nbytes = 0

    def __len__(self) -> int:
        return len(self._compiled)

    def __contains__(self, shader: Shader) -> bool:
        return shader in self._compiled

    def __getitem__(self, shader: Shader) -> Program:
        """Valid until the next one is asked for."""
        if (program := self._compiled.get(shader)) is None:
            self.trim(MAX_PROGRAM_BYTES - estimated_bytes(shader))
            program = self._compiled[shader] = self._compile(shader)
            self.nbytes += estimated_bytes(shader)
        self._compiled.move_to_end(shader)
        return program

    def trim(self, max_bytes: int) -> None:
        while self._compiled and self.nbytes > max_bytes:
            shader, program = self._compiled.popitem(last=False)
            self.nbytes -= estimated_bytes(shader)
            if program.triangle is not None:
                program.triangle.release()
            program.shader.release()

    def _compile(self, shader: Shader) -> Program:
        self._counters["compiles"] += 1
        linked: Any
        try:
            if shader.vertex is None:
                linked = self._gl.compute_shader("#version 430 core\n" + shader.source)
            else:
                linked = self._gl.program(_VERSION + shader.vertex, _VERSION + shader.source)
        except moderngl.Error as error:
            log = "\n".join(line for line in str(error).splitlines() if "warning" not in line)
            raise RuntimeError(f"{self._gl.info['GL_RENDERER']} rejected a shader: {log}") from None
        for unit, name in enumerate(shader.samplers):
            if (sampler := linked.get(name, None)) is not None:
                sampler.value = unit
        triangle = None if shader.vertex is None else self._gl.vertex_array(linked, [])
        # The compiler drops it where the result is constant, as that of an integer x - x is.
        arguments = linked.get("arguments", None)
        size = 0 if arguments is None else arguments.array_length * 16
        return Program(linked, triangle, arguments, size)
