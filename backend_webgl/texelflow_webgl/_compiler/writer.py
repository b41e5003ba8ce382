"""Writes the pieces of a stage's shader. Sizes and attributes are uniforms, so shaders are few."""

import functools
import re
import string
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from texelflow.extend import in_order
from texelflow_shaders import Snippet, definition, return_type, template
from texelflow_webgl._compiler.assembly import Output, assembled
from texelflow_webgl._compiler.fusion import Stage
from texelflow_webgl._compiler.shortcuts import is_small, lies_as_output, may_wrap
from texelflow_webgl._compiler.uniforms import (
    Uniforms,
    Variable,
)
from texelflow_webgl._ir.layout import Format, Layout, three_axes
from texelflow_webgl._ir.quantized import decoder
from texelflow_webgl._ir.schedule import CUT_SHORT, Shader
from texelflow_webgl._ir.target import Target
from texelflow_webgl._ir.values import Map, Pass, Value, View, known_value

_TYPE = r"\w+ "


class Written(NamedTuple):
    shader: Shader
    arguments: bytes
    #: The values that its samplers read, in order.
    inputs: list[Value]
    #: Whether it may write CUT_SHORT.
    checked: bool


@functools.cache
def _instantiated(name: str, accessor: str, integer: bool) -> str:
    types = {"T": "ivec4", "S": "int"} if integer else {"T": "vec4", "S": "float"}
    return string.Template(template(name)).substitute(types, x=accessor)


@functools.cache
def _renamed(function: str, view: str, pairs: tuple[tuple[str, str], ...]) -> str:
    names = dict(pairs)

    def renamed(word: re.Match[str]) -> str:
        reads_x = word[0].partition("_")[0] == "x"
        return f"{view}_{word[0]}" if reads_x else names.get(word[0], word[0])

    return re.sub(r"(?<![.\w])\w+", renamed, definition(function))


@functools.cache
def _aliases(name: str, fetch: str, kind: str) -> str:
    """The functions of fetch.glsl for a stored input, under the name that a pass knows it by."""
    signatures = re.findall(r"^(\S+) \$\{?x\}?(\w*)\((.*?)\)", template("fetch"), re.MULTILINE)
    return "".join(
        f"{returns.replace('$T', kind)} {name}{ending}({parameters}) "
        f"{{ return {fetch}{ending}({re.sub(_TYPE, '', parameters)}); }}\n"
        for returns, ending, parameters in signatures
    )


def _vector(value: Value) -> str:
    return "ivec4" if value.integer else "vec4"


@functools.lru_cache(maxsize=4096)
def _storage_word(layout: Layout, format: Format) -> int:
    """How a value is stored, in the bits that `grid_of` and its neighbours in support.glsl read."""
    long_axes = sum((length > 1) << axis for axis, length in enumerate(layout[:3]))
    shifts = (layout.tile.bit_length() - 1) | (format.width.bit_length() - 1) << 3
    return shifts | long_axes << 8 | layout.gapless << 11 | format.height << 12


@functools.cache
def _output_variables(word: str, last: str) -> tuple[Variable, ...]:
    return (
        ("runtime_zero", "int", f"{word} >> 31"),
        ("out_grid", "ivec4", f"grid_of(out_shape, {word})"),
        ("out_fold", "ivec2", f"ivec2(fold_of({word}).x + 1, {last})"),
    )


@functools.lru_cache(maxsize=1024)
def _input_variables(
    name: str, fetch: str, shape: str, word: str, tiled: bool
) -> tuple[Variable, ...]:
    tiling = word if tiled else "0"
    return (
        (f"{fetch}_long", "ivec3", f"long_axes_of({word})"),
        (f"{name}_grid", "ivec4", f"grid_of(max({shape} * {fetch}_long, 1), {tiling})"),
        (f"{name}_fold", "ivec3", f"fold_of({word})"),
        (f"{name}_scale", "vec2", f"scale_of({word})"),
        (f"{name}_step", "vec2", f"step_of({name}_scale)"),
    )


class _Writer:
    def __init__(
        self,
        stage: Stage,
        layouts: Mapping[Value, Layout],
        formats: Mapping[Value, Format],
        target: Target,
    ) -> None:
        self._stage, self._layouts, self._formats, self._target = stage, layouts, formats, target
        self._uniforms = Uniforms(0 if target.compute else target.passed)
        #: The prefix of each one's type.
        self._samplers: list[str] = []
        self._constants: list[tuple[str, int | str]] = []
        self._functions: list[str] = []
        self._inputs: dict[Value, str] = {}
        self._snippets: list[Snippet] = []
        self._untiled: set[Value] = set()
        self._views = 0
        self._checked = False

    def shader(self) -> Written:
        root, producer, target = self._stage.root, self._stage.producer, self._target
        layout, format, uniforms = self._layouts[root], self._formats[root], self._uniforms
        uniforms.add("out_shape", layout[:3])
        word = uniforms.fresh(_storage_word(layout, format))
        uniforms.variables += _output_variables(word, uniforms.fresh(layout.positions - 1))
        body = self._producer(producer) if producer else ""
        self._expression("finished", "out_shape", root, producer)
        constants = (
            ("LANES", layout.lanes),
            ("LANE_BITS", layout.lanes.bit_length() - 1),
            ("TILE", layout.tile),
            ("SAMPLED", target.sampled),
            ("SMALL", is_small(self._stage, layout)),
            *self._constants,
            ("WRAPS", may_wrap(self._stage, map(self._formats.__getitem__, self._inputs), target)),
        )
        shader = assembled(
            target,
            Output(format.integer, format.lanes, layout.tile, layout.gapless),
            uniforms.arrays(),
            tuple(self._samplers),
            tuple(uniforms.variables),
            constants,
            tuple(self._functions),
            body,
            tuple(self._snippets),
        )
        return Written(shader, uniforms.arguments(), list(self._inputs), self._checked)

    def _producer(self, producer: Pass) -> str:
        """Define what the pass's function uses, and return the statements that fill `tile`."""
        scalar = "int" if producer.integer else "float"
        self._constants += {"T": _vector(producer), "S": scalar, **producer.constants}.items()
        for name, uniform in producer.uniforms.items():
            self._uniforms.add(name, uniform)
        self._untiled = {x for name, x in producer.inputs.items() if name in producer.untiled}
        for name, value in producer.inputs.items():
            self._accessors(name, value)
        self._functions.append(producer.source)
        function, returns = producer.function, return_type(producer.function, producer.source)
        if returns == "void":
            return f"    T tile[TILE];\n    {function}(at, tile);\n"
        if returns not in ("S", "float", "int"):
            return (
                f"    T tile[TILE];\n    EACH_TILE(r, tile[r] = {function}(at + ivec3(0, r, 0));)\n"
            )
        # A real loop, so that the function is compiled once and not for each lane.
        loop = (
            "    T tile[TILE];\n    tile[0] = T(0);\n"
            "    for (int i = 0; i < min(LANES, out_shape.z); i++) {\n"
            f"        S value = {function}(ivec3(at.xy, min(at.z * LANES + i, out_shape.z - 1)));\n"
            "        tile[0] = select(equal(columns_of(0), ivec4(i)), T(value), tile[0]);\n    }\n"
        )
        checked = self._with_snippet(producer, "tile[0]")
        return loop if checked == "tile[0]" else f"{loop}    tile[0] = {checked};\n"

    def _accessors(self, name: str, value: Value) -> None:
        """Define the ways in which a pass or a view reads an input."""
        self._uniforms.add(f"{name}_shape", three_axes(value.shape))
        self._expression(name, f"{name}_shape", value, None)
        self._functions.append(_instantiated("accessors", name, value.integer))

    def _view(self, value: View, shape: str) -> str:
        """Define a copy of the view's function, with names of its own, and return its name."""
        name = f"view{self._views}"
        self._views += 1
        names = {value.function: name, "T": _vector(value), "out_shape": shape}
        for own, uniform in value.uniforms.items():
            names[own] = self._uniforms.add(f"{name}_{own}", uniform)
        for own, constant in value.constants.items():
            names[own] = f"{name.upper()}_{own}"
            names[f"EACH_{own}"] = f"EACH_{names[own]}"
            self._constants.append((names[own], constant))
        self._accessors(f"{name}_x", value.base)
        self._functions.append(_renamed(value.function, name, tuple(names.items())))
        return name

    def _applied(self, value: Map, operands: list[str], shape: str) -> str:
        operands = [f"opaque({x})" if x in operands[:i] else x for i, x in enumerate(operands)]
        if value.unbounded:  # Its loop might never end on what padding lanes hold.
            operands = [f"select(live_lanes(at.z, {shape}.z), {x}, {x}.xxxx)" for x in operands]
        result = f"{value.function}({', '.join(operands)})"
        return self._with_snippet(
            value, result if value is self._stage.root else f"opaque({result})"
        )

    def _with_snippet(self, value: Map | Pass, result: str) -> str:
        """Link any GLSL of a user's, and mark the result if the driver may have cut that short."""
        if value.snippet is not None:
            self._snippets.append(value.snippet)
        if not (value.unbounded and self._target.caps_loops):
            return result
        self._checked = True
        self._constants.append(("CUT_SHORT", hex(CUT_SHORT)))
        return f"unless_cut_short({result})"

    def _expression(self, name: str, shape: str, root: Value, producer: Pass | None) -> None:
        """Define `name(at)` as the texel of `root`, whose `shape` is a uniform. Padding reads 0."""
        kind, computed = _vector(root), self._stage.computed
        if root not in computed:
            fetch = self._input(root, shape)
            self._functions.append(_aliases(name, fetch, kind))
            return
        variables: dict[Value, str] = {producer: "produced"} if producer else {}
        statements, is_output = [], root is self._stage.root

        def mapped(value: Value) -> Sequence[Value]:
            return value.operands if isinstance(value, Map) and value in computed else ()

        alone = len(computed) == 1  # As in most eager calls.
        for value in dict.fromkeys([*mapped(root), root]) if alone else in_order([root], mapped):
            if value is producer:
                continue
            if isinstance(value, Map) and value in computed:
                text = self._applied(value, [variables[x] for x in value.operands], shape)
            elif isinstance(value, View) and value in computed:
                text = f"{self._view(value, shape)}(at)"
            elif is_output and lies_as_output(value, self._stage, self._layouts, self._formats):
                text = f"{self._input(value, shape)}_placed(place, 0)"
            else:
                text = self._operand(value, root, shape, bool(producer and producer.tile > 1))
            variables[value] = f"v{len(variables)}"
            statements.append(f"    {_vector(value)} {variables[value]} = {text};\n")
        result = variables[root]
        parameters = "ivec3 at" + ", ivec2 place" * is_output
        parameters += f", {_vector(producer)} produced" if producer else ""
        self._functions.append(
            f"{kind} {name}({parameters}) {{\n{''.join(statements)}"
            f"    return select(live_lanes(at.z, {shape}.z), {result}, {kind}(0));\n}}\n"
        )

    def _operand(self, value: Value, root: Value, shape: str, repeated: bool) -> str:
        """A stored or known value, broadcast to the shape of `root`."""
        if (known := known_value(value)) is not None:
            return f"{_vector(value)}({self._uniforms.fresh(known)})"
        lengths, planes = three_axes(value.shape), three_axes(root.shape)[0]
        fetch = self._input(value, shape)
        follows = f"{fetch}_long"
        # Spelled out in a tile, where the compiler then fetches a bias once for all of the rows.
        plane = "0" if repeated and lengths[:2] == (1, 1) else f"at.x * {follows}.x"
        row = "0" if repeated and lengths[1] == 1 else f"at.y * {follows}.y"
        if lengths[0] not in (1, planes):
            runs = map(self._uniforms.fresh, _plane_runs(value.shape[:-2], root.shape[:-2]))
            plane = " + ".join(f"planes_of_run(at.x, {run})" for run in runs)
        texel = f"{fetch}(ivec3({plane}, {row}, at.z * {follows}.z))"
        return f"spread_unless({follows}.z, {texel})"

    def _input(self, value: Value, shape: str) -> str:
        """The function that fetches from a stored value, which broadcasts to this shape."""
        if value not in self._inputs:
            unit, layout, format = len(self._inputs), self._layouts[value], self._formats[value]
            name = f"in{unit}"
            fetch = self._inputs[value] = f"{name}_weight" if layout.coding else name
            self._samplers.append(format.element.kind.strip("f"))
            word = self._uniforms.fresh(_storage_word(layout, format))
            tiled = value not in self._untiled or format.layers > 1
            self._uniforms.variables += _input_variables(name, fetch, shape, word, tiled)
            self._functions.append(_instantiated("fetch", name, format.integer))
            if layout.coding:
                self._uniforms.add(f"{fetch}_groups", (layout.code_positions, layout.groups_across))
                self._functions.append(decoder(fetch, name, layout))
        return self._inputs[value]


def _plane_runs(own: tuple[int, ...], whole: tuple[int, ...]) -> list[tuple[int, int, int]]:
    """Each run of axes that an operand does not broadcast along, as `planes_of_run` takes it."""
    runs: list[tuple[int, int, int]] = []
    below = stride = 1
    for length, full in zip(reversed(own), reversed(whole), strict=False):
        if length > 1 and runs and runs[-1][0] * runs[-1][1] == below:
            runs[-1] = (runs[-1][0], runs[-1][1] * length, runs[-1][2])
        elif length > 1:
            runs.append((below, length, stride))
        below, stride = below * full, stride * length
    return runs


def write_shader(
    stage: Stage, layouts: Mapping[Value, Layout], formats: Mapping[Value, Format], target: Target
) -> Written:
    return _Writer(stage, layouts, formats, target).shader()
