"""Every GL call that the backend makes. Each runs on the owner thread, and each is checked."""

import atexit
import ctypes
import functools
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import moderngl
import numpy as np

from texelflow.extend import Array
from texelflow_webgl._gl.context import open_context
from texelflow_webgl._gl.thread import OwnerThread
from texelflow_webgl._ir.layout import Format
from texelflow_webgl._ir.schedule import CUT_SHORT, Draw

_VERSION = "#version 330 core\n"
_GL_FRAMEBUFFER, _GL_COLOR_ATTACHMENT0, _GL_FRAMEBUFFER_COMPLETE = 0x8D40, 0x8CE0, 0x8CD5
_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "software", "basic render")


@dataclass(eq=False)
class Texture:
    format: Format
    layers: moderngl.TextureArray
    target: moderngl.Framebuffer
    #: Set where the work that should have filled it failed, so that it is never read as numbers.
    failure: Exception | None = None


@dataclass(eq=False)
class Program:
    shader: Any
    #: What a fragment shader is drawn on. A compute shader has none.
    triangle: moderngl.VertexArray | None
    arguments: Any
    arguments_size: int


class _Release(weakref.ref[Texture]):
    """Frees a texture's GL objects. It is posted as a job when the texture dies."""

    __slots__ = ("free",)
    free: Callable[[], None]

    def __call__(self) -> None:
        self.free()


class Device:
    def __init__(self) -> None:
        self.counters: Counter[str] = Counter()
        self.thread = OwnerThread()
        self._releases: dict[int, _Release] = {}
        try:
            self.thread.call(self._open)
        except BaseException:
            self.thread.stop()
            raise
        # The driver must be idle before the process tears it down.
        atexit.register(lambda: None if self.thread.forked else self.finish())

    def _open(self) -> None:
        self._gl, loader = open_context()
        info = self._gl.info
        self.renderer, self.driver = str(info["GL_RENDERER"]), str(info["GL_VERSION"])
        self.max_side = min(int(info["GL_MAX_TEXTURE_SIZE"]), *info["GL_MAX_VIEWPORT_DIMS"])
        self.render_targets = int(info["GL_MAX_DRAW_BUFFERS"])
        self.samplers = int(info["GL_MAX_TEXTURE_IMAGE_UNITS"])
        self.has_compute = self._gl.version_code >= 430
        self.software = any(name in self.renderer.lower() for name in _SOFTWARE_RENDERERS)
        self.caps_loops = "llvmpipe" in self.renderer
        # moderngl attaches no layer of an array texture, and holds the GIL while it waits.
        unsigned = ctypes.c_uint
        attach = ctypes.PYFUNCTYPE(None, *[unsigned] * 5)
        self._attach_layer = attach(loader.load("glFramebufferTextureLayer"))
        self._status = ctypes.PYFUNCTYPE(unsigned, unsigned)(
            loader.load("glCheckFramebufferStatus")
        )
        self._finish = ctypes.CFUNCTYPE(None)(loader.load("glFinish"))
        self._placeholders = [self._gl.texture((1, 1), 4) for _ in range(self.render_targets)]
        self._idle_target = self._gl.framebuffer(self._placeholders[:1])

    def allocate(self, format: Format) -> Texture:
        """Raises MemoryError where the driver refuses. It is released with its last reference."""
        self.counters["allocations"] += 1
        return self.thread.call(lambda: self._allocate(format))

    def _allocate(self, format: Format) -> Texture:
        layers = self._gl.texture_array(
            format[:3], format.lanes, dtype="i4" if format.integer else "f4"
        )
        layers.filter = (moderngl.NEAREST, moderngl.NEAREST)
        layers.repeat_x = layers.repeat_y = False
        texture = Texture(format, layers, self._gl.framebuffer(self._placeholders[: format.layers]))
        texture.target.use()
        for layer in range(min(format.layers, self.render_targets)):
            self._attach_layer(_GL_FRAMEBUFFER, _GL_COLOR_ATTACHMENT0 + layer, layers.glo, 0, layer)
        complete = self._status(_GL_FRAMEBUFFER) == _GL_FRAMEBUFFER_COMPLETE
        if self._failure() or not complete:
            self._release(layers, texture.target)
            raise MemoryError(
                f"{self.renderer} refused a texture of {format.nbytes / 2**20:.0f} MiB, which is "
                "past its limit for one texture or its free memory; use smaller tensors or batches"
            )
        release = self._releases[layers.glo] = _Release(texture, self.thread.post)
        release.free = functools.partial(self._release, layers, texture.target)
        return texture

    def _release(self, layers: moderngl.TextureArray, target: moderngl.Framebuffer) -> None:
        self._releases.pop(layers.glo, None)
        self._idle_target.use()  # moderngl would bind the released framebuffer again later.
        target.release()
        layers.release()

    def compile(self, vertex: str | None, source: str, samplers: Sequence[str]) -> Program:
        """A fragment shader or, with no vertex shader, a compute one. Samplers go to units 0 on."""
        self.counters["compiles"] += 1
        program = self.thread.call(lambda: self._compile(vertex, source, samplers))
        for part in filter(None, (program.triangle, program.shader)):
            weakref.finalize(program, self.thread.post, part.release).atexit = False
        return program

    def _compile(self, vertex: str | None, source: str, samplers: Sequence[str]) -> Program:
        shader: Any
        try:
            if vertex is None:
                shader = self._gl.compute_shader("#version 430 core\n" + source)
            else:
                shader = self._gl.program(_VERSION + vertex, _VERSION + source)
        except moderngl.Error as error:
            log = "\n".join(line for line in str(error).splitlines() if "warning" not in line)
            raise RuntimeError(f"{self.renderer} rejected a shader: {log}") from None
        for unit, name in enumerate(samplers):
            if (sampler := shader.get(name, None)) is not None:
                sampler.value = unit
        triangle = None if vertex is None else self._gl.vertex_array(shader, [])
        # The compiler drops it where the result is constant, as that of an integer x - x is.
        arguments = shader.get("arguments", None)
        size = 0 if arguments is None else arguments.array_length * 16
        return Program(shader, triangle, arguments, size)

    def write(self, texture: Texture, rows: Array) -> None:
        """Fill the first rows of the first layer. `rows` must not change afterwards."""
        self.counters["uploads"] += 1
        viewport = (0, 0, 0, texture.format.width, len(rows), 1)

        def upload() -> None:
            texture.failure = None
            if len(rows):
                texture.layers.write(rows, viewport)

        self._submit(upload, [texture])

    def draw(
        self, draws: Sequence[tuple[Program, Draw]], textures: Sequence[Texture], first_written: int
    ) -> None:
        """Run passes that only read the textures before `first_written`."""
        self.counters["passes"] += len(draws)
        self._submit(lambda: self._draw(draws, textures), textures[first_written:])

    def _draw(self, draws: Sequence[tuple[Program, Draw]], textures: Sequence[Texture]) -> None:
        for program, (_, arguments, inputs, output, extent, checked) in draws:
            failure = None
            for unit, position in enumerate(inputs):
                textures[position].layers.use(unit)
                failure = failure or textures[position].failure
            if program.arguments_size:
                program.arguments.write(arguments[: program.arguments_size])
            if program.triangle is None:
                textures[output].layers.bind_to_image(0, read=False)
                program.shader.run(*extent)
                self._gl.memory_barrier()
            else:
                # Blocks of fragments on an edge between triangles are shaded twice. So where it
                # fits, one triangle of a larger viewport covers the area, and the scissor trims it.
                target, side = textures[output].target, sum(extent)
                fits = side <= self.max_side
                target.viewport = (0, 0, side, side) if fits else (0, 0, *extent)
                target.scissor = (0, 0, *extent)
                target.use()
                program.triangle.render(moderngl.TRIANGLE_STRIP, 3 if fits else 4)
            if checked and not failure:
                failure = self._loop_failure(textures[output], checked)
            textures[output].failure = failure

    def _loop_failure(self, texture: Texture, texels: int) -> Exception | None:
        self._finish()
        if CUT_SHORT not in np.frombuffer(
            texture.layers.read(), np.int32, texels * texture.format.lanes
        ):
            return None
        return RuntimeError(
            f"{self.renderer} ends a shader's loops after 65,535 steps in all, and a custom kernel "
            "took more, so this tensor has no values; split the work into several calls, or use cpu"
        )

    def read(self, texture: Texture) -> Array:
        """All texels, as (layers, height, width, lanes)."""
        self.counters["downloads"] += 1
        width, height, layers, lanes, _ = texture.format
        texels = np.empty((layers, height, width, lanes), texture.format.element)

        def download() -> None:
            self._finish()
            texture.layers.read_into(texels)
            if failure := self._failure() or texture.failure:
                raise type(failure)(*failure.args)

        self.thread.call(download)
        return texels

    def finish(self) -> None:
        self.thread.call(self._finish)

    def _submit(self, work: Callable[[], None], written: Sequence[Texture]) -> None:
        def checked() -> None:
            try:
                work()
                failure = self._failure()
            except Exception as error:
                failure = RuntimeError(f"a GL call failed on {self.renderer}: {error!r}")
            if failure is not None:
                for texture in written:
                    texture.failure = failure

        self.thread.submit(checked)

    def _failure(self) -> Exception | None:
        """Drain GL's error flags, which moderngl never looks at. A lost context keeps one set."""
        errors: list[str] = []
        while len(errors) < 8 and (error := self._gl.error) != "GL_NO_ERROR":
            errors.append(error)
        if not errors:
            return None
        kind = MemoryError if "GL_OUT_OF_MEMORY" in errors else RuntimeError
        return kind(f"{self.renderer} reported {errors[0]}, so this tensor has no values")


@functools.cache
def shared_device() -> Device:
    return Device()
