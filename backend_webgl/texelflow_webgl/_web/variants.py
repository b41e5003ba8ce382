"""A frozen graph as Schedules for each kind of browser, in the form that js/model.js reads."""

import functools
import math
import re
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from texelflow.extend import DTYPES, Frozen, FrozenInput, Spec
from texelflow_shaders import template
from texelflow_webgl._compiler.lowering import Lowered
from texelflow_webgl._compiler.scheduler import schedule
from texelflow_webgl._compiler.uniforms import PRECISIONS, vertex_shader
from texelflow_webgl._ir.hardware import Hardware
from texelflow_webgl._ir.layout import Layout, real_spec, three_axes
from texelflow_webgl._ir.schedule import Draw, Schedule, Shader
from texelflow_webgl._ir.target import Target
from texelflow_webgl._ir.values import Map, Source, Value
from texelflow_webgl._targets import usual_target
from texelflow_webgl._web.wire import GL_VERSION, STYLE, plain_draw, plain_format

_LARGEST_SIDE = 16384


def _uploaded(spec: Spec) -> Layout:
    return Layout(*three_axes(real_spec(spec).shape), STYLE.lanes)


def _copies(specs: Sequence[Spec], layouts: Sequence[Layout], target: Target) -> Schedule:
    """From the new state to textures of its own, in the layout that the next call expects."""
    sources: list[Value] = [Source(*real_spec(spec)) for spec in specs]
    copies = [Map(x.shape, x.dtype, "op_identity", (x,)) for x in sources]
    return schedule(dict(zip(sources, layouts, strict=True)), copies, target)[0]


def value_range(x: FrozenInput, chosen: Sequence[float] | None) -> Sequence[float]:
    """The values of black and white, which the input must be able to hold."""
    dtype = Spec.exactly(x.example).dtype
    for info in (DTYPES[dtype], DTYPES[x.stored.dtype]):
        if chosen and not info.min <= min(chosen) <= max(chosen) <= info.max:
            raise ValueError(f"image_range {chosen} does not fit the {dtype} input {x.name!r}")
    return chosen or x.usual_range


def _picture_draw(x: FrozenInput, ends: Sequence[float], target: Target) -> Draw:
    """From the pixels in slot 0 to the input in slot 1."""
    format = _uploaded(x.stored).format(x.stored.dtype, target)
    if format.integer:
        kinds = {"T": "ivec4", "rounded": "roundEven"}
    else:
        kinds = {"T": "vec4", "rounded": "" if x.example.dtype == format.element else "halves"}
    source = PRECISIONS + string.Template(template("picture")).substitute(kinds)
    bits = np.array(ends, np.float32).view(np.int32)
    folding = format.width.bit_length() - 1, _uploaded(x.stored).positions
    words = np.array([*(x.picture or ()), *bits, *folding], np.int32)
    shader = Shader(PRECISIONS + vertex_shader(""), source, ("pixels",))
    return Draw(shader, words.tobytes(), (0,), 1, format[:2], (), 0)


class Variants:
    """For a software renderer, a GPU with 8 render targets, and any other, in that order."""

    def __init__(self, frozen: Frozen, image_range: Sequence[float] | None) -> None:
        self._frozen, self._image_range = frozen, image_range
        self.side = STYLE.max_side
        while True:
            self._shaders: dict[Shader, int] = {}
            try:
                self._variants = list(map(self._variant, self._targets()))
                break
            except MemoryError:
                if (side := 2 * self.side) > _LARGEST_SIDE:
                    raise
                self.side = side

    def _targets(self) -> list[Target]:
        # A custom kernel's loop is always checked, since a browser may hide that it has llvmpipe.
        style = STYLE._replace(max_side=self.side, caps_loops=True)
        software = usual_target(style, Hardware("other", "software"), GL_VERSION)
        gpu = usual_target(style, Hardware("other", "integrated"), GL_VERSION)
        return [software, gpu, gpu._replace(largest_tile=4)]

    def _variant(self, target: Target) -> dict[str, Any]:
        frozen, graph = self._frozen, self._frozen.graph
        constants = {slot: spec for slot, (spec, _) in graph.constants.items()}
        lowered = Lowered(graph, {slot: _uploaded(x) for slot, x in constants.items()}, target)
        call = lowered.schedule(*map(_uploaded, graph.inputs.values()))[0]
        renewed = [y.layout for y in call.outputs[len(frozen.outputs) :]]

        def formats(specs: Any) -> list[Any]:
            return [plain_format(_uploaded(x).format(real_spec(x).dtype, target)) for x in specs]

        def picture(x: FrozenInput) -> object:
            draw = x.picture and _picture_draw(x, value_range(x, self._image_range), target)
            return draw and self._draw(draw)

        return {
            "software": target.narrow,
            "targets": target.largest_tile,
            "constants": formats(constants.values()),
            "inputs": formats(graph.inputs.values()),
            "pictures": list(map(picture, frozen.inputs)),
            "setup": self._plain(lowered.setup),
            "call": self._plain(call),
            "renewal": self._plain(_copies(list(map(Spec.of, frozen.state)), renewed, target)),
            "layouts": [[y.rows, y.pitch] for _, y in call.outputs[: len(frozen.outputs)]],
        }

    def _draw(self, draw: Draw) -> dict[str, Any]:
        return plain_draw(draw, self._shaders.setdefault(draw.shader, len(self._shaders)))

    def _plain(self, made: Schedule) -> dict[str, Any]:
        draws, outputs = list(map(self._draw, made.draws)), [y.slot for y in made.outputs]
        return {
            "formats": list(map(plain_format, made.formats)),
            "draws": draws,
            "outputs": outputs,
        }

    def plain(self) -> dict[str, Any]:
        """Shaders have most lines in common, so each is stored as runs in one list of lines."""
        numbers: dict[str, int] = {}

        @functools.cache
        def runs(source: str) -> list[int]:
            found, end = [], math.nan
            bare = re.sub(r"/\*.*?\*/|//[^\n]*", " ", source, flags=re.DOTALL)
            for line in filter(None, map(str.strip, bare.split("\n"))):
                if (number := numbers.setdefault(line, len(numbers))) != end:
                    found += [number, 0]
                found[-1] += 1
                end = number + 1
            return found

        shaders = [
            [runs(s.vertex or ""), runs(s.source), s.samplers, s.notes] for s in self._shaders
        ]
        return {
            "side": self.side,
            "lines": [*numbers],
            "shaders": shaders,
            "variants": self._variants,
        }
