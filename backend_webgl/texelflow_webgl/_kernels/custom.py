"""A user's kernels. A ShaderKernel becomes a pass through GLSL that is written for its ranks."""

import functools
import inspect
import linecache
import re
import string
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from texelflow.extend import Spec
from texelflow.kernels.custom import Elementwise, ShaderKernel
from texelflow_shaders import Snippet, holds_loop, link, template
from texelflow_webgl._ir.values import Pass, Uniform, Value, elementwise, scalar, webgl

_GLSL_TYPES = {"float32": "float", "int32": "int", "bool": "bool"}
_READS = {"plain": "", "edge": "_edge", "wrap": "_wrap"}
_QUALIFIERS = {"const", "in", "highp", "void"}
# A step of a user's loop is taken to cost this many of a pass's.
_STEP_COST = 4
# Of a guess at a loop's length. A larger number is more likely a seed than a count.
_LEAST_STEPS, _MOST_STEPS = 256, 2**24


def _snippet(k: Elementwise | ShaderKernel, *given: tuple[str, ...]) -> Snippet:
    owner: type = next(base for base in type(k).__mro__ if "glsl" in vars(base))
    return _located(owner, k.glsl, *given)


@functools.lru_cache(maxsize=256)
def _located(owner: type, source: str, *given: tuple[str, ...]) -> Snippet:
    """With its place in the class's file, if it stands there as it is. An export holds no path."""
    path = getattr(inspect.getmodule(owner), "__file__", None) or ""
    before, *after = "".join(linecache.getlines(path)).split(source)
    file = (Path(path).name, before.count("\n") + 1) if len(after) == 1 else None
    return Snippet(source, f"{owner.__name__}.glsl", file, *given)


@webgl.register(Elementwise, when=lambda k, *specs: bool(k.glsl))
def custom(k: Elementwise, *inputs: Value) -> Value:
    snippet = _snippet(k)
    attributes = [scalar(value, "float32") for value in k.attributes.values()]
    loops = holds_loop(link("", snippet.function, snippet.parts))
    return elementwise(snippet.function, *inputs, *attributes, snippet=snippet, loops=loops)


@webgl.register(ShaderKernel, when=lambda k, *specs: bool(k.glsl))
def shader_kernel(k: ShaderKernel, *inputs: Value) -> Value:
    specs = [x.spec for x in inputs]
    y = k.infer(*specs)
    shapes = [(f"{name}_shape", x.shape) for name, x in zip(k.inputs, specs, strict=True)]
    given = [*shapes, ("out_shape", y.shape), *k.attributes.items()]
    functions = tuple(name + ending for name in k.inputs for ending in _READS.values())
    variables = tuple(name for name, _ in given)
    if repeated := [x for names in (functions, variables) for x in names if names.count(x) > 1]:
        raise ValueError(f"{k.name}: {repeated[0]} would mean two things in its GLSL; rename one")
    snippet = _snippet(k, functions, variables)
    _require_function_of_position(snippet, y)

    # Our code needs the shapes. An attribute that only the twin uses may be of any type.
    uniforms = {
        snippet.as_variable(name): _uniform(k, name, value)
        for name, value in given
        if (snippet.uses(snippet.as_variable(name)) if name in k.attributes else value)
    }
    stored = {f"input{i}": x for i, x in enumerate(inputs)}
    reads = map(functools.partial(_reads, snippet), k.inputs, stored, specs)
    steps = k.loop_steps(*specs)
    if steps is None:
        steps = _guessed_steps(snippet, dict(given))
    return Pass(
        *y,
        "users_element",
        stored,
        uniforms,
        steps=max(32, _STEP_COST * int(steps)),
        source="".join(reads) + _element(snippet, y.ndim),
        snippet=snippet,
    )


def _require_function_of_position(snippet: Snippet, y: Spec) -> None:
    """Refuse what a driver would take, and then get silently wrong.

    Desktop GLSL converts other types, and a global would pass from one lane's element to the next.
    """
    header = " ".join(token.text for token in snippet.header if token.text not in _QUALIFIERS)
    kind, parameters = _GLSL_TYPES[y.dtype], ", ".join([r"int \w+ "] * y.ndim)
    if not re.fullmatch(rf"{kind} \w+ \( {parameters}\)", header):
        problem = (
            f"the output is {y}, so the last function must return {kind} and take "
            f"{y.ndim} int{'s' * (y.ndim != 1)}, one for each axis"
        )
        raise snippet.error(snippet.header[0].line, problem)
    for token in snippet.mutable_globals():
        problem = "a variable outside of functions must be const; pass it as an inout parameter"
        raise snippet.error(token.line, problem)
    for token in snippet.tokens:
        if token.text == "discard" or token.text.startswith("gl_"):
            raise snippet.error(token.line, f"{token.text} has no meaning for a tensor's element")


def _uniform(k: ShaderKernel, name: str, value: Any) -> Uniform:
    items = list(value) if isinstance(value, tuple) else [value]
    kinds = set(map(type, items))
    whole = kinds == {int} and all(-(2**31) <= item < 2**31 for item in items)
    if not (whole or kinds in ({float}, {bool})):
        raise ValueError(
            f"{k.name}: its GLSL uses {name}, which must be a bool, a float, an int within int32, "
            f"or a tuple of one or more of one such kind, got {value!r}"
        )
    items = [np.bool_(item) if kinds == {bool} else item for item in items]
    return items if isinstance(value, tuple) else items[0]


def _reads(snippet: Snippet, name: str, stored: str, x: Spec) -> str:
    shape = snippet.as_variable(f"{name}_shape")

    def each(text: str) -> list[str]:
        return [text.format(i=f"i{axis}", n=f"{shape}[{axis}]") for axis in range(x.ndim)]

    *outer, row, column = ["0", "0", *each("{i}")]
    plane = "0"
    for axis, index in enumerate(outer[2:]):
        plane = f"({plane}) * {shape}[{axis}] + {index}"
    return string.Template(template("reads")).substitute(
        {way: snippet.as_function(name + ending) for way, ending in _READS.items()},
        x=stored,
        kind=_GLSL_TYPES[x.dtype],
        parameters=", ".join(each("int {i}")),
        inside=" && ".join(each("in_range({i}, {n})")) or "true",
        position=f"ivec3({plane}, {row}, {column})",
        clamped=", ".join(each("min(max({i}, 0), {n} - 1)")),
        wrapped=", ".join(each(stored + "_around({i}, {n})")),
    )


def _element(snippet: Snippet, rank: int) -> str:
    """The function of the pass, which calls the user's with an index for each axis."""
    shape = snippet.as_variable("out_shape")
    outer = range(rank - 3, -1, -1)
    statements = [f"int i{axis} = take_digit(at.x, {shape}[{axis}]);" for axis in outer]
    indices = [*(f"i{axis}" for axis in reversed(outer)), "at.y", "at.z"][max(0, 2 - rank) :]
    statements.append(f"return S({snippet.function}({', '.join(indices)}));")
    return "S users_element(ivec3 at) {\n" + "".join(f"    {x}\n" for x in statements) + "}\n"


def _guessed_steps(snippet: Snippet, given: Mapping[str, Any]) -> int:
    """The largest whole number that a loop's condition names, itself or through variables."""
    if not snippet.has_loop:
        return 0
    text = "".join(token.gap + token.text for token in snippet.tokens)
    conditions = re.findall(r"\b(?:for\s*\([^;]*;|while\s*\()([^;{]*)", text)
    settings = re.findall(r"(\w+)\s*=(?!=)([^;]*)", text) + re.findall(r"define (\w+)(.*)", text)
    named, pending = set[str](), conditions
    while new := set(re.findall(r"\w+", " ".join(pending))) - named:
        named |= new
        pending = [value for name, value in settings if name in new]
    values = (int(word) if word.isdigit() else given.get(word) for word in named)
    numbers = [n for x in values for n in (x if isinstance(x, tuple) else [x]) if type(n) is int]
    return max([_LEAST_STEPS, *(n for n in numbers if n <= _MOST_STEPS)])
