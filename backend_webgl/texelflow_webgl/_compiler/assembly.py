"""Joins a shader's pieces into its text, around a `main` for fragments or for compute."""

import functools
import itertools
import re
from typing import NamedTuple

from texelflow_shaders import Snippet, link_snippets
from texelflow_webgl._compiler.uniforms import PRECISIONS, Variable, declared, vertex_shader
from texelflow_webgl._ir.schedule import Shader
from texelflow_webgl._ir.target import Target

#: The invocations in a work group of a compute shader.
GROUP_SIZE = 64


class Output(NamedTuple):
    """What a shader's text says of the tensor that it writes."""

    integer: bool
    lanes: int
    tile: int
    gapless: bool


def _fragment_parts(output: Output, rows: list[str]) -> tuple[str, str, str]:
    """The outputs' declarations, the statements that set `place`, and those that store the rows."""
    kinds = ("int", "ivec4") if output.integer else ("float", "vec4")
    kind, part = (kinds[1], "") if output.lanes == 4 else (kinds[0], ".x")
    stores = "".join(f"    target{i} = {row}{part};\n" for i, row in enumerate(rows))
    return (
        "".join(f"layout(location = {i}) out {kind} target{i};\n" for i in range(len(rows))),
        "    ivec2 place = ivec2(gl_FragCoord.xy);\n",
        # llvmpipe compiles a shader twice unless it may discard.
        f"{stores}    if (idle) discard;\n",
    )


def _compute_parts(output: Output, rows: list[str]) -> tuple[str, str, str]:
    """Like `_fragment_parts`. Invocations are numbered as the positions are, in one dimension."""
    image = (
        "layout(rgba32i, binding = 0) iimage"
        if output.integer
        else "layout(rgba32f, binding = 0) image"
    )
    return (
        f"layout(local_size_x = {GROUP_SIZE}) in;\nuniform int first_group;\n"
        f"writeonly uniform {image}2DArray target;\n",
        f"    int position = first_group * {GROUP_SIZE} + int(gl_GlobalInvocationID.x);\n"
        "    ivec2 place = ivec2(position & (out_fold.x - 1), position >> findMSB(out_fold.x));\n",
        "    if (idle) return;\n"
        + "".join(
            f"    imageStore(target, ivec3(place, {i}), {row});\n" for i, row in enumerate(rows)
        ),
    )


def _main(output: Output, loads: str, body: str, compute: bool) -> tuple[str, str]:
    """The declarations of the outputs, and the function."""
    step = "next_row(at, out_shape.y)" if output.gapless else "at + ivec3(0, 1, 0)"
    rows = [
        f"finished({f'at = {step}' if row else 'at'}, place{f', tile[{row}]' if body else ''})"
        for row in range(output.tile)
    ]
    parts = _compute_parts if compute else _fragment_parts
    targets, place, stores = parts(output, rows)
    return targets, (
        f"void main() {{\n{loads}{place}"
        "    int number = place.y * out_fold.x + place.x;\n"
        "    idle = number > out_fold.y;\n"
        "    ivec3 at = locate(min(number, out_fold.y), out_grid);\n"
        f"{body}{stores}}}\n"
    )


@functools.lru_cache(maxsize=1024)
def assembled(
    target: Target,
    output: Output,
    arrays: str,
    samplers: tuple[str, ...],
    variables: tuple[Variable, ...],
    constants: tuple[tuple[str, int | str], ...],
    functions: tuple[str, ...],
    body: str,
    snippets: tuple[Snippet, ...],
) -> Shader:
    """Cached by its pieces, since a call on a new shape seldom needs a new shader.

    `samplers` has the prefix of each one's type, and `body` the statements that fill `tile`.
    """
    names = tuple(f"in{unit}_texture" for unit in range(len(samplers)))
    variable_declarations, loads = declared(variables)
    targets, main = _main(output, loads, body, target.compute)
    textures = "".join(map("uniform {}sampler2DArray {};\n".format, samplers, names))
    declarations = f"{arrays}{textures}{targets}{variable_declarations}bool idle;\n"
    definitions = "".join(itertools.starmap(_macro, constants)) + "".join(functions) + main
    counts = dict(re.findall(r"^#define (\w+) (\d+)$", definitions, re.MULTILINE))
    for name, count in counts.items():
        copies = " ".join(f"{{ const int i = {i}; statements }}" for i in range(int(count)))
        definitions += f"#define EACH_{name}(i, statements) {copies}\n"
    precisions = PRECISIONS if target.es else ""
    source, notes = link_snippets(precisions + declarations, definitions, snippets)
    vertex = None if target.compute else precisions + vertex_shader(declarations)
    return Shader(vertex, source, names, notes)


def _macro(name: str, value: int | str) -> str:
    return f"#define {name} {value if isinstance(value, str) else int(value)}\n"
