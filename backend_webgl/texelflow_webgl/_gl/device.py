"""The GPU as the backends see it. Every GL call runs on the owner thread, and is checked."""

import atexit
import ctypes
import functools
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import moderngl
import numpy as np

from texelflow.extend import Array
from texelflow_webgl._gl.canary import Canary
from texelflow_webgl._gl.context import open_context
from texelflow_webgl._gl.pacer import Pacer
from texelflow_webgl._gl.program import Program, compiled
from texelflow_webgl._gl.thread import OwnerThread
from texelflow_webgl._ir.hardware import recognised
from texelflow_webgl._ir.layout import Format
from texelflow_webgl._ir.schedule import CUT_SHORT, Draw, Shader
from texelflow_webgl._running.device import MAX_BACKLOG, Device, Texture
from texelflow_webgl._running.programs import Programs

_Result = TypeVar("_Result")

_GL_FRAMEBUFFER, _GL_COLOR_ATTACHMENT0, _GL_FRAMEBUFFER_COMPLETE = 0x8D40, 0x8CE0, 0x8CD5


@dataclass(eq=False)
class GlTexture(Texture):
    layers: moderngl.TextureArray
    target: moderngl.Framebuffer
    #: Set where the work that should have filled it failed, so that it is never read as numbers.
    failure: Exception | None = None


class _Release(weakref.ref[GlTexture]):
    """Frees a texture's GL objects. It is posted as a job when the texture dies."""

    __slots__ = ("free",)
    free: Callable[[], None]

    def __call__(self) -> None:
        self.free()


class GlDevice(Device[GlTexture]):
    def __init__(self) -> None:
        self.counters: Counter[str] = Counter()
        self.thread = OwnerThread()
        self._releases: dict[int, _Release] = {}
        self._backlog = 0.0
        self._rendered = False
        try:
            self.thread.call(self._open)
        except BaseException:
            self.thread.stop()
            raise
        # The driver must be idle before the process tears it down. What is still queued is done
        # only if a later exit handler uses the device.
        atexit.register(lambda: None if self.thread.forked else self._pacer.pause(self.thread.post))

    def _open(self) -> None:
        self._gl, loader = open_context()
        info = self._gl.info
        self.renderer, self.driver = str(info["GL_RENDERER"]), f"OpenGL {info['GL_VERSION']}"
        self.max_side = min(int(info["GL_MAX_TEXTURE_SIZE"]), *info["GL_MAX_VIEWPORT_DIMS"])
        self.render_targets = int(info["GL_MAX_DRAW_BUFFERS"])
        self.samplers = int(info["GL_MAX_TEXTURE_IMAGE_UNITS"])
        self.gl_version = self._gl.version_code
        self.hardware = recognised(str(info["GL_VENDOR"]), self.renderer)
        # Without a flush, Intel's driver on macOS may draw into the earlier framebuffer.
        self._flushes_between_targets = sys.platform == "darwin" and self.hardware.vendor == "intel"
        # moderngl attaches no layer of an array texture.
        unsigned = ctypes.c_uint
        attach = ctypes.PYFUNCTYPE(None, *[unsigned] * 5)
        self._attach_layer = attach(loader.load("glFramebufferTextureLayer"))
        self._status = ctypes.PYFUNCTYPE(unsigned, unsigned)(
            loader.load("glCheckFramebufferStatus")
        )
        self._placeholders = [self._gl.texture((1, 1), 4) for _ in range(self.render_targets)]
        self._idle_target = self._gl.framebuffer(self._placeholders[:1])
        self._idle_target.use()
        self.programs: Programs[Program] = Programs(self._compile, Program.release)
        self._pacer, self._canary = Pacer(loader.load), Canary(self._gl, loader.load)

    @property
    def forked(self) -> bool:
        return self.thread.forked

    def require_same_process(self) -> None:
        self.thread.require_same_process()

    def allocate(self, format: Format) -> GlTexture:
        self.counters["allocations"] += 1
        return self._call(lambda: self._allocate(format))

    def _allocate(self, format: Format) -> GlTexture:
        layers = self._gl.texture_array(format[:3], format.lanes, dtype=format.element.str[1:])
        layers.filter = (moderngl.NEAREST, moderngl.NEAREST)
        layers.repeat_x = layers.repeat_y = False
        last = (format.width - 1, format.height - 1, 0, 1, 1, format.layers)
        layers.write(bytes(format.layers * format.lanes * format.element.itemsize), last)
        texture = GlTexture(
            format, layers, self._gl.framebuffer(self._placeholders[: format.layers])
        )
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

    def compile(self, shader: Shader) -> None:
        """It waits, so that a shader which the driver rejects raises here."""
        if shader not in self.programs:
            self._call(lambda: self.programs[shader])

    def _compile(self, shader: Shader) -> Program:
        self.counters["compiles"] += 1
        return compiled(self._gl, shader)

    def drop_programs(self) -> None:
        self._call(lambda: self.programs.trim(0))

    def write(self, texture: GlTexture, parts: Sequence[Array]) -> None:
        self.counters["uploads"] += 1

        def upload() -> None:
            texture.failure, first = None, 0
            for rows in filter(len, parts):
                texture.layers.write(rows, (0, first, 0, texture.format.width, len(rows), 1))
                first += len(rows)

        self._submit(upload, [texture])

    def draw(
        self, draws: Sequence[Draw], textures: Sequence[GlTexture], first_written: int
    ) -> None:
        if self._backlog > MAX_BACKLOG:
            self._call(lambda: None)
        for draw in draws:
            self.counters["passes"] += len(draw.bands)
            self._backlog += len(draw.bands) * draw.load
        self._submit(lambda: self._draw(draws, textures), textures[first_written:])

    def _draw(self, draws: Sequence[Draw], textures: Sequence[GlTexture]) -> None:
        for draw in draws:
            program, output, failure = self.programs[draw.shader], textures[draw.output], None
            for unit, position in enumerate(draw.inputs):
                textures[position].layers.use(unit)
                failure = failure or textures[position].failure
            if program.arguments_size:
                program.arguments.write(draw.arguments[: program.arguments_size])
            if program.triangle is None:
                self._dispatch(program.shader, draw, output.layers)
            else:
                self._render(program.triangle, draw, output.target)
            if draw.checked and not failure:
                failure = self._loop_failure(output, draw.checked)
            output.failure = failure

    def _dispatch(
        self, shader: moderngl.ComputeShader, draw: Draw, output: moderngl.TextureArray
    ) -> None:
        if self._rendered:  # An earlier draw may still be reading the texture that this one writes.
            self._gl.memory_barrier()
            self._rendered = False
        output.bind_to_image(0, read=False)
        for first, _, count, _ in draw.bands:
            self._pacer.admit(draw.load)
            shader["first_group"] = first
            shader.run(count)
        self._gl.memory_barrier()

    def _render(
        self, triangle: moderngl.VertexArray, draw: Draw, target: moderngl.Framebuffer
    ) -> None:
        if self._flushes_between_targets:
            self._pacer.flush()
        self._rendered = True
        # Blocks of fragments on an edge between triangles are shaded twice. So where it fits, one
        # triangle of a larger viewport covers the area, and the scissor trims it.
        side = sum(draw.extent)
        fits = side <= self.max_side
        target.viewport = (0, 0, side, side) if fits else (0, 0, *draw.extent)
        for band in draw.bands:
            self._pacer.admit(draw.load)
            target.scissor = band
            target.use()
            triangle.render(moderngl.TRIANGLE_STRIP, 3 if fits else 4)

    def _loop_failure(self, texture: GlTexture, texels: int) -> Exception | None:
        self._pacer.finish()
        if CUT_SHORT not in np.frombuffer(
            texture.layers.read(), np.int32, texels * texture.format.lanes
        ):
            return None
        return RuntimeError(
            f"{self.renderer} ends a shader's loops after 65,535 steps in all, and a custom kernel "
            "took more, so this tensor has no values; split the work into several calls, or use cpu"
        )

    def read(self, textures: Sequence[GlTexture]) -> list[Array]:
        self.counters["downloads"] += len(textures)
        arrays: list[Array] = [np.empty(t.format.shape, t.format.element) for t in textures]

        def download() -> None:
            self._canary.send()
            self._pacer.finish()
            for texture, texels in zip(textures, arrays, strict=True):
                texture.layers.read_into(texels)
            self._require_context()
            if failure := self._failure() or next((t.failure for t in textures if t.failure), None):
                raise type(failure)(*failure.args)

        self._call(download)
        return arrays

    def finish(self) -> None:
        self._call(self._pacer.finish)

    def _require_context(self) -> None:
        if self._canary.context_lost():
            raise RuntimeError(
                f"{self.renderer} lost its OpenGL context, and with it every tensor that it held, "
                "as after a reset of the GPU or a driver's update; restart the program, or use cpu"
            )

    def _call(self, job: Callable[[], _Result]) -> _Result:
        def explained() -> _Result:
            try:
                return job()
            except Exception:  # On a lost context, any error is only a symptom.
                self._require_context()
                raise

        self._pacer.resume()
        result = self.thread.call(explained)
        self._backlog = 0
        return result

    def _submit(self, work: Callable[[], None], written: Sequence[GlTexture]) -> None:
        def checked() -> None:
            try:
                work()
                failure = self._failure()
            except Exception as error:
                failure = RuntimeError(f"a GL call failed on {self.renderer}: {error!r}")
            if failure is not None:
                for texture in written:
                    texture.failure = failure

        self._pacer.resume()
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
def shared_device() -> GlDevice:
    return GlDevice()
