"""Has the driver compile shaders. Starting one does not wait, so a driver may do many at once."""

import ctypes
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from texelflow_shaders import in_users_terms, template
from texelflow_webgl._gl.binaries import Binaries
from texelflow_webgl._gl.functions import Functions, written_by
from texelflow_webgl._ir.schedule import Shader

_GL_FRAGMENT_SHADER, _GL_VERTEX_SHADER, _GL_COMPUTE_SHADER = 0x8B30, 0x8B31, 0x91B9
_GL_LINK_STATUS, _GL_PROGRAM_SEPARABLE = 0x8B82, 0x8258
_GL_VERTEX_SHADER_BIT, _GL_FRAGMENT_SHADER_BIT = 1, 2
_LONGEST_LOG = 2**16
_WARNING = re.compile(r"(^|: )warning\b", re.IGNORECASE)
_PASSED = re.compile(r"(?<=flat in ivec4 passed\[)\d+")
#: The vectors that the shared vertex program passes on: all that OpenGL promises.
_MOST_PASSED = 15

#: A stage's kind, and its source.
_Stage = tuple[int, str]


@dataclass(eq=False)
class Program:
    name: int
    shader: Shader
    sources: tuple[_Stage, ...]
    #: Whether it is a fragment stage alone, which draws through a pipeline.
    separate: bool
    #: The driver's shader objects. A program from a binary has none.
    stages: list[int] = field(default_factory=list)
    ready: bool = False
    pipeline: int = 0
    #: Each program, and the location in it, that takes a draw's arguments. GL drops any excess.
    arguments: list[tuple[int, int]] = field(default_factory=list)
    #: The location of a compute shader's first work group.
    first_group: int = -1


class Compiler:
    """With `separates`, shaders that get arguments from the vertex stage share one program for it.

    llvmpipe otherwise compiles that stage anew for each, which is a third of all its compiling.
    """

    def __init__(
        self, gl: Functions, renderer: str, separates: bool, binaries: Binaries | None
    ) -> None:
        self._gl, self._renderer = gl, renderer
        self._separates, self._binaries = separates, binaries
        self._vertex: Program | None = None

    def start(self, shader: Shader) -> Program:
        if shader.vertex is None:
            return self._started(shader, 430, [(_GL_COMPUTE_SHADER, shader.source)])
        if self._separates and _PASSED.search(shader.source):
            source = _PASSED.sub(str(_MOST_PASSED), shader.source, 1)
            return self._started(shader, 330, [(_GL_FRAGMENT_SHADER, source)], separate=True)
        stages = [(_GL_VERTEX_SHADER, shader.vertex), (_GL_FRAGMENT_SHADER, shader.source)]
        return self._started(shader, 330, stages)

    def _started(
        self, shader: Shader, version: int, stages: list[_Stage], separate: bool = False
    ) -> Program:
        sources = tuple((kind, f"#version {version} core\n{text}") for kind, text in stages)
        program = Program(self._gl.CreateProgram(), shader, sources, separate)
        if separate:
            self._gl.ProgramParameteri(program.name, _GL_PROGRAM_SEPARABLE, 1)
        if not (self._binaries and self._binaries.restore(program.name, sources)):
            self._link(program)
        return program

    def _link(self, program: Program) -> None:
        gl = self._gl
        for kind, source in program.sources:
            program.stages.append(stage := gl.CreateShader(kind))
            gl.ShaderSource(stage, 1, ctypes.byref(ctypes.c_char_p(source.encode())), None)
            gl.CompileShader(stage)
            gl.AttachShader(program.name, stage)
            gl.DeleteShader(stage)  # It lasts as long as the program.
        gl.LinkProgram(program.name)

    def finish(self, program: Program) -> Program:
        """Wait until it can draw. Raises if the driver rejects it."""
        gl, name = self._gl, program.name
        if program.ready:
            return program
        if not program.stages and not written_by(gl.GetProgramiv, name, _GL_LINK_STATUS):
            self._link(program)
        if not written_by(gl.GetProgramiv, name, _GL_LINK_STATUS):
            raise RuntimeError(f"{self._renderer} rejected a shader:\n{self._log(program)}")
        if self._binaries and program.stages:
            self._binaries.keep(name, program.sources)
        gl.UseProgram(name)
        for unit, sampler in enumerate(program.shader.samplers):
            gl.Uniform1i(gl.GetUniformLocation(name, sampler.encode()), unit)
        program.first_group = gl.GetUniformLocation(name, b"first_group")
        # The compiler drops them where the result is constant, as that of an integer x - x is.
        if (location := gl.GetUniformLocation(name, b"arguments")) >= 0:
            program.arguments.append((name, location))
        if program.separate and program.shader.vertex is not None:
            self._join_vertex_stage(program)
        program.ready = True
        return program

    def _join_vertex_stage(self, program: Program) -> None:
        if self._vertex is None:
            source = re.sub(r"\$\w+", str(_MOST_PASSED), template("vertex"))
            alone = Shader(None, source, ())
            self._vertex = self._started(alone, 330, [(_GL_VERTEX_SHADER, source)], separate=True)
        gl, vertex = self._gl, self.finish(self._vertex)
        program.pipeline = written_by(gl.GenProgramPipelines, 1)
        gl.UseProgramStages(program.pipeline, _GL_VERTEX_SHADER_BIT, vertex.name)
        gl.UseProgramStages(program.pipeline, _GL_FRAGMENT_SHADER_BIT, program.name)
        program.arguments += vertex.arguments

    def _log(self, program: Program) -> str:
        def text(read: Callable[..., object], name: int) -> str:
            log = ctypes.create_string_buffer(_LONGEST_LOG)
            read(name, _LONGEST_LOG, None, log)
            return log.value.decode(errors="replace")

        logs = [text(self._gl.GetShaderInfoLog, stage) for stage in program.stages]
        lines = "\n".join([*logs, text(self._gl.GetProgramInfoLog, program.name)]).splitlines()
        errors = "\n".join(line for line in lines if line and not _WARNING.search(line))
        return in_users_terms(errors, program.shader.notes)

    def release(self, program: Program) -> None:
        if program.pipeline:
            self._gl.UseProgram(0)  # Else Mesa goes back to the deleted pipeline later.
            self._gl.DeleteProgramPipelines(1, ctypes.byref(ctypes.c_int(program.pipeline)))
        self._gl.DeleteProgram(program.name)
