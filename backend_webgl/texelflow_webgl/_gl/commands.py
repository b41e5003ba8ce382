"""Turns draws into the GL calls that run them, so that a repeat decides nothing."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from ctypes import byref, c_uint, sizeof
from functools import partial
from typing import Any, NamedTuple, Protocol

from texelflow_webgl._gl.functions import Functions
from texelflow_webgl._gl.pacer import Pacer
from texelflow_webgl._gl.program import Program
from texelflow_webgl._ir.schedule import Draw

_GL_TEXTURE0, _GL_TEXTURE_2D_ARRAY, _GL_DRAW_FRAMEBUFFER = 0x84C0, 0x8C1A, 0x8CA9
_GL_SCISSOR_TEST, _GL_TRIANGLE_STRIP, _GL_WRITE_ONLY = 0x0C11, 5, 0x88B9
_GL_RGBA32F, _GL_RGBA32I, _GL_ALL_BARRIER_BITS = 0x8814, 0x8D82, -1
#: The load of draws that need no pause between them.
_LIGHT = 1 / 16

Command = Callable[[], object]


class Named(Protocol):
    #: What GL calls a texture, and the framebuffer that has its layers.
    names: tuple[int, int]


class Settings(NamedTuple):
    gl: Functions
    pacer: Pacer
    #: An empty one, without which nothing is drawn.
    vertex_array: int
    max_side: int
    #: Whether one call binds all of a draw's textures, as from OpenGL 4.4 on.
    binds_many: bool
    #: Without a flush, Intel's driver on macOS may draw into the earlier framebuffer.
    flushes_between_targets: bool


class Recording:
    """Takes nothing for granted of the state at its start, and then sets none twice.

    Its commands read the textures' names from a table, which each replay fills.
    """

    def __init__(
        self,
        settings: Settings,
        draws: Sequence[Draw],
        programs: Iterable[Program],
        integer: Sequence[bool],
    ) -> None:
        """`integer` says of each slot whether it holds integers."""
        self._settings, self._gl, self._integer = settings, settings.gl, integer
        self.commands: list[Command] = []
        self._admission, self._admitted = 0, math.inf
        self._state: dict[object, tuple[Any, ...]] = {}
        self._table = (c_uint * sum(len(draw.inputs) + 1 for draw in draws))()
        #: For each entry of the table, a slot and which of its names.
        self._places: list[tuple[int, int]] = []
        # Blocks of fragments on an edge between triangles are shaded twice. So where it fits, one
        # triangle of a larger viewport covers the area, and the scissor trims it.
        sides = (sum(draw.extent) for draw in draws)
        self._side = max((side for side in sides if side <= settings.max_side), default=0)
        for draw, program in zip(draws, programs, strict=True):
            self._record(draw, program)
        self._state.clear()
        self._pack = struct.Struct(f"{len(self._places)}I").pack_into

    def replay(self, textures: Sequence[Named]) -> None:
        self._pack(self._table, 0, *[textures[slot].names[kind] for slot, kind in self._places])
        for command in self.commands:
            command()

    def _entry(self, slot: int, framebuffer: bool = False) -> c_uint:
        """The table's next entry, which is to hold a name of this slot."""
        self._places.append((slot, int(framebuffer)))
        return c_uint.from_buffer(self._table, (len(self._places) - 1) * sizeof(c_uint))

    def _add(self, function: Callable[..., object], *arguments: object) -> None:
        self.commands.append(partial(function, *arguments))

    def _changes(self, what: object, *value: object) -> bool:
        earlier, self._state[what] = self._state.get(what), value
        return earlier != value

    def _set(self, function: str, *arguments: int) -> None:
        if self._changes(function, *arguments):
            self._add(getattr(self._gl, function), *arguments)

    def _record(self, draw: Draw, program: Program) -> None:
        self._set("UseProgram", 0 if program.pipeline else program.name)
        if program.pipeline:
            self._set("BindProgramPipeline", program.pipeline)
        for owner, location in program.arguments:
            if self._changes(("arguments", owner), draw.arguments):
                values = location, len(draw.arguments) // 16, draw.arguments
                if program.pipeline:
                    self._add(self._gl.ProgramUniform4iv, owner, *values)
                else:
                    self._add(self._gl.Uniform4iv, *values)
        self._bind(draw.inputs)
        if draw.shader.vertex is None:
            self._dispatch(draw, program)
        else:
            self._render(draw)

    def _bind(self, slots: Sequence[int]) -> None:
        changed = [unit for unit, slot in enumerate(slots) if self._changes(unit, slot)]
        if changed and self._settings.binds_many:
            first, *_ = map(self._entry, slots)
            self._add(self._gl.BindTextures, 0, len(slots), byref(first))
            return
        for unit in changed:
            self._set("ActiveTexture", _GL_TEXTURE0 + unit)
            self._add(self._gl.BindTexture, _GL_TEXTURE_2D_ARRAY, self._entry(slots[unit]))

    def _admit(self, load: float) -> None:
        """Light draws are admitted together, before the first of them."""
        if self._admitted + load > _LIGHT:
            self._admission, self._admitted = len(self.commands), 0
        self._admitted += load
        admit = partial(self._settings.pacer.admit, self._admitted)
        self.commands[self._admission : self._admission + 1] = [admit]

    def _dispatch(self, draw: Draw, program: Program) -> None:
        output = self._entry(draw.output)
        format = _GL_RGBA32I if self._integer[draw.output] else _GL_RGBA32F
        self._add(self._gl.BindImageTexture, 0, output, 0, 1, 0, _GL_WRITE_ONLY, format)
        for first, _, count, _ in draw.bands:
            self._admit(draw.load)
            if self._changes(("first", program.name), first):
                self._add(self._gl.Uniform1i, program.first_group, first)
            self._add(self._gl.DispatchCompute, count, 1, 1)
        self._add(self._gl.MemoryBarrier, _GL_ALL_BARRIER_BITS)

    def _render(self, draw: Draw) -> None:
        if self._settings.flushes_between_targets:
            self._add(self._settings.pacer.flush)
        fits = sum(draw.extent) <= self._side
        self._set("BindVertexArray", self._settings.vertex_array)
        self._set("Enable", _GL_SCISSOR_TEST)
        target = self._entry(draw.output, framebuffer=True)
        self._add(self._gl.BindFramebuffer, _GL_DRAW_FRAMEBUFFER, target)
        self._set("Viewport", 0, 0, *((self._side, self._side) if fits else draw.extent))
        for band in draw.bands:
            self._admit(draw.load)
            self._set("Scissor", *band)
            self._add(self._gl.DrawArrays, _GL_TRIANGLE_STRIP, 0, 3 if fits else 4)
