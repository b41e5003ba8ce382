"""How sizes and attributes reach a shader."""

import functools
import re
import string
import struct
from collections.abc import Iterable

import numpy as np

from texelflow_shaders import template
from texelflow_webgl._ir.layout import ceil_div
from texelflow_webgl._ir.values import Uniform

# Only for GLSL ES, which needs them. Desktop GLSL allows no sampler here, and AMD holds to that.
PRECISIONS = "".join(
    f"precision highp {kind};\n" for kind in ("float", "int", "sampler2DArray", "isampler2DArray")
)
_WORD = 2**32 - 1

#: A global of a shader: its name, its type, and its value, or one for each item of an array.
Variable = tuple[str, str, str | tuple[str, ...]]


class Uniforms:
    """Named uniforms as words of one array, so that a draw sets them all with one call.

    llvmpipe gathers each word anew for every fragment, but gets a flat input for next to nothing.
    So the first vectors are `passed` on by the vertex shader, and whatever can be is derived.
    """

    def __init__(self, passed: int) -> None:
        self._passed = passed
        self._words: list[int] = []
        self.variables: list[Variable] = []

    def add(self, name: str, value: Uniform) -> str:
        if not isinstance(value, list):
            self.variables.append((name, *self._stored(value)))
            return name
        kinds, reads = zip(*map(self._stored, value), strict=True)
        self.variables.append((name, kinds[-1], reads))
        return name

    def fresh(self, value: Uniform) -> str:
        return self.add(f"uniform{len(self._words)}", value)

    def arrays(self) -> str:
        """The declarations of what holds the words."""
        count = ceil_div(len(self._words), 4)
        passed = f"flat in ivec4 passed[{min(count, self._passed)}];\n" if self._passed else ""
        return f"uniform ivec4 arguments[{count}];\n{passed}"

    def arguments(self) -> bytes:
        """The words, in whole vectors."""
        count = len(self._words)
        return struct.pack(f"{count}I{-count % 4 * 4}x", *self._words)

    def _stored(self, item: float | np.bool_ | tuple[float, ...]) -> tuple[str, str]:
        """Its GLSL type, and the expression that reads it."""
        first = len(self._words)
        if type(item) is int:  # Most are, and a call on a new shape writes dozens.
            self._words.append(item & _WORD)
            return _reading(first, 1, False, self._passed)
        if isinstance(item, np.bool_):
            return "bool", f"bool({self._stored(int(item))[1]})"
        parts = item if isinstance(item, tuple) else (item,)
        if floating := any(isinstance(part, float) for part in parts):
            with np.errstate(over="ignore"):
                self._words += np.array(parts).astype("f4").view("u4").tolist()
        else:
            self._words += [int(part) & _WORD for part in parts]
        return _reading(first, len(parts), floating, self._passed)


@functools.cache
def _reading(first: int, count: int, floating: bool, passed: int) -> tuple[str, str]:
    read = ", ".join(
        f"{'passed' if i // 4 < passed else 'arguments'}[{i // 4}].{'xyzw'[i % 4]}"
        for i in range(first, first + count)
    )
    whole, real = ("int", "float") if count == 1 else (f"ivec{count}", f"vec{count}")
    return (real, f"intBitsToFloat({whole}({read}))") if floating else (whole, f"{whole}({read})")


def declared(variables: Iterable[Variable]) -> tuple[str, str]:
    """Their declarations, and the statements that set them."""
    declarations = loads = ""
    for name, kind, value in variables:
        if isinstance(value, str):
            declarations += f"{kind} {name};\n"
            loads += f"    {name} = {value};\n"
        else:
            declarations += f"{kind} {name}[{len(value)}];\n"
            loads += "".join(f"    {name}[{i}] = {item};\n" for i, item in enumerate(value))
    return declarations, loads


def vertex_shader(declarations: str) -> str:
    """The one that hands a fragment shader with these declarations its arguments."""
    lengths = dict(re.findall(r"ivec4 (arguments|passed)\[(\d+)\]", declarations))
    if "passed" not in lengths:
        lengths = {"arguments": 0, "passed": 0}
    return string.Template(template("vertex")).substitute(lengths)
