"""The GPU as the backends see it. Every GL call runs on the owner thread, and is checked."""

import atexit
import functools
import operator
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import moderngl
import numpy as np

from texelflow.extend import Array
from texelflow_webgl._gl.binaries import Binaries, lacks_cache
from texelflow_webgl._gl.canary import Canary
from texelflow_webgl._gl.commands import Recording, Settings
from texelflow_webgl._gl.context import open_context
from texelflow_webgl._gl.functions import Functions, written_by
from texelflow_webgl._gl.pacer import Pacer
from texelflow_webgl._gl.program import Compiler, Program
from texelflow_webgl._gl.thread import OwnerThread
from texelflow_webgl._ir.hardware import recognised
from texelflow_webgl._ir.layout import Format
from texelflow_webgl._ir.schedule import CUT_SHORT, Shader
from texelflow_webgl._running.device import MAX_BACKLOG, Device, Draws, Texture
from texelflow_webgl._running.programs import Programs

_Result = TypeVar("_Result")
_Work = Callable[[Any, Sequence["GlTexture"]], None]

#: What counts as a submission's worth in the backlog, which so bounds the arrays that jobs hold.
_UPLOAD_BYTES = 2**25
_failure_of = operator.attrgetter("failure")
_GL_FRAMEBUFFER, _GL_COLOR_ATTACHMENT0, _GL_FRAMEBUFFER_COMPLETE = 0x8D40, 0x8CE0, 0x8CD5


@dataclass(eq=False)
class GlTexture(Texture):
    layers: moderngl.TextureArray
    names: tuple[int, int]
    #: Set where the work that should have filled it failed, so that it is never read as numbers.
    failure: Exception | None = None


class _Release(weakref.ref[GlTexture]):
    """Frees a texture's GL objects. It is posted as a job when the texture dies."""

    __slots__ = ("free",)
    free: Callable[[], None]

    def __call__(self) -> None:
        self.free()


def _upload(parts: Sequence[Array], textures: Sequence[GlTexture]) -> None:
    [texture] = textures
    texture.failure, first = None, 0
    for rows in filter(len, parts):
        texture.layers.write(rows, (0, first, 0, texture.format.width, len(rows), 1))
        first += len(rows)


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
        self._direct = gl = Functions(loader.load)
        self._placeholders = [self._gl.texture((1, 1), 4) for _ in range(self.render_targets)]
        self._idle_target = self._gl.framebuffer(self._placeholders[:1])
        self._idle_target.use()
        self._pacer, self._canary = Pacer(loader.load), Canary(self._gl, loader.load)
        keeps = lacks_cache(gl, self.gl_version, self.driver)
        binaries = Binaries(gl, f"{self.renderer} {self.driver}") if keeps else None
        separates = self.caps_loops and self.gl_version >= 410
        self._compiler = Compiler(gl, self.renderer, separates, binaries)
        #: Programs that have left the cache, which commands may name until the next job.
        self._retired: list[Program] = []
        self.programs: Programs[Program] = Programs(self._compile, self._retired.append)
        intel_mac = sys.platform == "darwin" and self.hardware.vendor == "intel"
        vertex_array = written_by(gl.GenVertexArrays, 1)
        self._settings = Settings(
            gl, self._pacer, vertex_array, self.max_side, self.gl_version >= 440, intel_mac
        )
        #: What stands for the programs there are. A recording for an earlier one is made again.
        self._era = object()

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
        layers.repeat_x, layers.repeat_y = True, False  # See fetch.glsl.
        last = (format.width - 1, format.height - 1, 0, 1, 1, format.layers)
        layers.write(bytes(format.layers * format.lanes * format.element.itemsize), last)
        target = self._gl.framebuffer(self._placeholders[: format.layers])
        texture = GlTexture(format, layers, (layers.glo, target.glo))
        target.use()
        for layer in range(min(format.layers, self.render_targets)):
            point = _GL_COLOR_ATTACHMENT0 + layer
            self._direct.FramebufferTextureLayer(_GL_FRAMEBUFFER, point, layers.glo, 0, layer)
        complete = self._direct.CheckFramebufferStatus(_GL_FRAMEBUFFER) == _GL_FRAMEBUFFER_COMPLETE
        if self._failure() or not complete:
            self._release(layers, target)
            raise MemoryError(
                f"{self.renderer} refused a texture of {format.nbytes / 2**20:.0f} MiB, which is "
                "past its limit for one texture or its free memory; use smaller tensors or batches"
            )
        release = self._releases[layers.glo] = _Release(texture, self.thread.post)
        release.free = functools.partial(self._release, layers, target)
        return texture

    def _release(self, layers: moderngl.TextureArray, target: moderngl.Framebuffer) -> None:
        self._releases.pop(layers.glo, None)
        self._idle_target.use()  # moderngl would bind the released framebuffer again later.
        target.release()
        layers.release()

    def compile(self, shaders: Iterable[Shader]) -> None:
        """It waits, so that a shader which the driver rejects raises here."""
        if new := [shader for shader in shaders if shader not in self.programs]:
            self._call(lambda: self._compile_all(new))

    def _compile_all(self, shaders: Sequence[Shader]) -> None:
        try:
            for program in [self.programs[shader] for shader in shaders]:
                self._compiler.finish(program)
        except RuntimeError:
            for shader in shaders:
                self.programs.discard(shader)
            raise
        finally:
            self._release_retired()

    def _compile(self, shader: Shader) -> Program:
        self.counters["compiles"] += 1
        return self._compiler.start(shader)

    def _release_retired(self) -> None:
        while self._retired:
            self._era = object()
            self._compiler.release(self._retired.pop())

    def drop_programs(self) -> None:
        def drop() -> None:
            self.programs.trim(0)
            self._release_retired()

        self._call(drop)

    def write(self, texture: GlTexture, parts: Sequence[Array]) -> None:
        self.counters["uploads"] += 1
        self._submit(_upload, parts, [texture], 0, texture.nbytes / _UPLOAD_BYTES)

    def draw(self, draws: Draws, textures: Sequence[GlTexture], first_written: int) -> None:
        self.counters["passes"] += draws.passes
        self._submit(self._draw, draws, textures, first_written, draws.load)

    def _draw(self, draws: Draws, textures: Sequence[GlTexture]) -> None:
        if not (draws.checked or any(map(_failure_of, textures))):
            self._run(draws, textures)
            return
        for draw in draws:
            self._run(Draws([draw]), textures)
            failure = next(filter(None, (textures[slot].failure for slot in draw.inputs)), None)
            if draw.checked and not failure:
                failure = self._loop_failure(textures[draw.output], draw.checked)
            textures[draw.output].failure = failure

    def _run(self, draws: Draws, textures: Sequence[GlTexture]) -> None:
        renders = not draws or draws[0].shader.vertex is not None
        if self._rendered and not renders:  # A draw may still be reading what a dispatch writes.
            self._gl.memory_barrier()
        self._rendered = renders
        if draws.prepared is None or draws.prepared[0] is not self._era:
            programs = (self._compiler.finish(self.programs[draw.shader]) for draw in draws)
            integer = [texture.format.integer for texture in textures]
            draws.prepared = self._era, Recording(self._settings, draws, programs, integer)
        draws.prepared[1].replay(textures)
        if self._retired:
            self._release_retired()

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

    def _submit(
        self, work: _Work, what: Any, textures: Sequence[GlTexture], first: int, load: float
    ) -> None:
        """A failure marks the textures from `first` on."""
        if self._backlog > MAX_BACKLOG:
            self._call(lambda: None)
        self._backlog += load
        self._pacer.resume()
        self.thread.submit(functools.partial(self._checked, work, what, textures, first))

    def _checked(self, work: _Work, what: Any, textures: Sequence[GlTexture], first: int) -> None:
        try:
            work(what, textures)
            failure = self._failure()
        except Exception as error:
            failure = RuntimeError(f"a GL call failed on {self.renderer}: {error!r}")
        if failure is not None:
            for texture in textures[first:]:
                texture.failure = failure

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
