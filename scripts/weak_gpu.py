"""Runs a texelflow command as if on the weakest GPU that the specifications allow.

python scripts/weak_gpu.py --worst-accuracy --minimum-limits conformance -b webgl
"""

import argparse
import functools
import re
import sys
from collections.abc import Iterator

import worst_accuracy
from texelflow._cli.main import main
from texelflow_webgl._backend import WebglBackend
from texelflow_webgl._ir.hardware import Hardware
from texelflow_webgl._ir.schedule import Schedule, Shader
from texelflow_webgl._ir.target import Target
from texelflow_webgl._targets import usual_target

#: The least of what OpenGL 3.3 and WebGL 2 promise, and for compute shaders OpenGL 4.3.
MINIMUM = {
    "texture side": 1024,
    "texture layers": 256,
    "samplers": 16,
    "draw buffers": 4,
    "varying vectors": 15,
    "uniform vectors": 224,
    "compute uniform vectors": 128,
    "invocations in a work group": 1024,
    "work groups along an axis": 65535,
}


def _needs(schedule: Schedule) -> Iterator[tuple[str, int]]:
    """Read from the shaders' text and the formats, and not from the Target that they obey."""
    for format in schedule.formats:
        yield "texture side", max(format.width, format.height)
        yield "texture layers", format.layers
    for draw in schedule.draws:
        source = draw.shader.source

        def vectors(qualifier: str, source: str = source) -> int:
            lengths = re.findall(rf"\b{qualifier} [iu]?vec4 \w+(?:\[(\d+)\])?;", source)
            return sum(int(length or 1) for length in lengths)

        yield "samplers", len(re.findall(r"\buniform [iu]?sampler", source))
        if group := re.search(r"local_size_x = (\d+)", source):
            yield "compute uniform vectors", vectors("uniform")
            yield "invocations in a work group", int(group[1])
            yield "work groups along an axis", max(draw.extent)
        else:
            yield "draw buffers", len(re.findall(r"layout\(location = \d+\) out ", source))
            yield "varying vectors", vectors("in")
            yield "uniform vectors", vectors("uniform")


def require_minimum_limits(schedule: Schedule) -> None:
    for limit, count in _needs(schedule):
        if count > MINIMUM[limit]:
            raise RuntimeError(f"past the minimum limit of {MINIMUM[limit]} {limit}: {count}")


def _at_minimum(target: Target) -> Target:
    rows = target.largest_tile if target.compute else MINIMUM["draw buffers"]
    return target._replace(
        max_side=MINIMUM["texture side"],
        samplers=MINIMUM["samplers"],
        passed=min(target.passed, MINIMUM["varying vectors"]),
        largest_tile=min(target.largest_tile, rows),
    )


@functools.lru_cache(maxsize=1024)
def _degraded(shader: Shader, errors: str) -> Shader:
    return shader._replace(source=worst_accuracy.degraded(shader.source, errors))


def weaken(
    backend: type[WebglBackend],
    errors: str | None = None,
    minimum: bool = False,
    gpu: str | None = None,
    tile: int = 0,
) -> None:
    """Change a backend's class for the rest of the process. `errors` is their direction."""
    aim, load, describe = backend._aim, backend._load, backend.describe
    chosen = {"errors": errors, "limits": minimum and "minimum", "as GPU": gpu, "tile": tile}

    def weak_aim(self, target):
        if gpu:
            target = usual_target(self._limits, Hardware("other", gpu), self._device.gl_version)
        if tile:
            target = target._replace(largest_tile=min(tile, self.style.largest_tile))
        aim(self, _at_minimum(target) if minimum else target)

    def weak_load(self, schedule):
        if minimum:
            require_minimum_limits(schedule)
        if tile and any(format.layers > tile for format in schedule.formats):
            raise RuntimeError(f"a pass has more than {tile} rows in a tile")
        if errors:
            draws = (
                draw._replace(shader=_degraded(draw.shader, errors)) for draw in schedule.draws
            )
            schedule = schedule._replace(draws=tuple(draws))
        return load(self, schedule)

    backend._aim, backend._load = weak_aim, weak_load
    backend.describe = lambda self: {**describe(self), **{k: v for k, v in chosen.items() if v}}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--worst-accuracy", action="store_true", help="err as far as GLSL allows")
    add("--errors", choices=worst_accuracy.DIRECTIONS, help="which way (default: mixed)")
    add("--minimum-limits", action="store_true", help="keep to GL 3.3's and WebGL 2's minimum")
    add("--gpu", choices=("integrated", "discrete"), help="write the shaders that such a GPU gets")
    add("--tile", type=int, choices=(1, 2, 4, 8, 16), default=0, help="the most rows in a tile")
    add("command", nargs=argparse.REMAINDER, help="a texelflow command and its arguments")
    return parser.parse_args()


# A worker process imports this file under the second name, with the same arguments.
if __name__ in ("__main__", "__mp_main__"):
    options = _options()
    direction = options.errors or ("mixed" if options.worst_accuracy else None)
    weaken(WebglBackend, direction, options.minimum_limits, options.gpu, options.tile)
    if __name__ == "__main__":
        sys.exit(main(options.command))
