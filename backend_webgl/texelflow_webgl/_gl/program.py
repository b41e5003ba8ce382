"""A shader, compiled by the driver."""

import re
from dataclasses import dataclass
from typing import Any

import moderngl

from texelflow_shaders import in_users_terms
from texelflow_webgl._ir.schedule import Shader

_VERSION = "#version 330 core\n"
_WARNING = re.compile(r"(^|: )warning\b", re.IGNORECASE)


@dataclass(eq=False)
class Program:
    shader: Any
    #: What a fragment shader is drawn on. A compute shader has none.
    triangle: moderngl.VertexArray | None
    arguments: Any
    arguments_size: int

    def release(self) -> None:
        if self.triangle is not None:
            self.triangle.release()
        self.shader.release()


def compiled(gl: moderngl.Context, shader: Shader) -> Program:
    linked: Any
    try:
        if shader.vertex is None:
            linked = gl.compute_shader("#version 430 core\n" + shader.source)
        else:
            linked = gl.program(_VERSION + shader.vertex, _VERSION + shader.source)
    except moderngl.Error as error:
        log = "\n".join(x for x in str(error).splitlines() if not _WARNING.search(x))
        explained = in_users_terms(log, shader.notes)
        raise RuntimeError(f"{gl.info['GL_RENDERER']} rejected a shader:\n{explained}") from None
    for unit, name in enumerate(shader.samplers):
        if (sampler := linked.get(name, None)) is not None:
            sampler.value = unit
    triangle = None if shader.vertex is None else gl.vertex_array(linked, [])
    # The compiler drops it where the result is constant, as that of an integer x - x is.
    arguments = linked.get("arguments", None)
    size = 0 if arguments is None else arguments.array_length * 16
    return Program(linked, triangle, arguments, size)
