"""How sizes and attributes reach a shader."""

import functools
import re
import string
import sys

import numpy as np

from texelflow_shaders import template
from texelflow_webgl._ir.layout import ceil_div
from texelflow_webgl._ir.values import Uniform

# Only for GLSL ES, which needs them. Desktop GLSL allows no sampler here, and AMD holds to that.
PRECISIONS = "".join(
    f"precision highp {kind};\n" for kind in ("float", "int", "sampler2DArray", "isampler2DArray")
)


class Uniforms:
    """Named uniforms as words of one array, so that a draw sets them all with one call.

    llvmpipe gathers each word anew for every fragment, but gets a flat input for next to nothing.
    So the first vectors are `passed` on by the vertex shader, and whatever can be is derived.
    """

    def __init__(self, passed: int) -> None:
        self._passed = passed
        self.declarations = ""
        self.loads = ""
        self.words: list[bytes] = []

    def add(self, name: str, value: Uniform) -> str:
        if not isinstance(value, list):
            return self.derive(name, *self._stored(value))
        for i, item in enumerate(value):
            kind, read = self._stored(item)
            self.loads += f"    {name}[{i}] = {read};\n"
        self.declarations += f"{kind} {name}[{len(value)}];\n"
        return name

    def fresh(self, value: Uniform) -> str:
        return self.add(f"uniform{len(self.words)}", value)

    def derive(self, name: str, kind: str, expression: str) -> str:
        self.declarations += f"{kind} {name};\n"
        self.loads += f"    {name} = {expression};\n"
        return name

    def arrays(self) -> str:
        """The declarations of what holds the words."""
        count = ceil_div(len(self.words), 4)
        passed = f"flat in ivec4 passed[{min(count, self._passed)}];\n" if self._passed else ""
        return f"uniform ivec4 arguments[{count}];\n{passed}"

    def _stored(self, item: float | np.bool_ | tuple[float, ...]) -> tuple[str, str]:
        """Its GLSL type, and the expression that reads it."""
        if type(item) is int:  # Most are, and a call on a new shape writes dozens.
            self.words.append((item % 2**32).to_bytes(4, sys.byteorder))
            return _reading(len(self.words) - 1, 1, False, self._passed)
        if isinstance(item, np.bool_):
            return "bool", f"bool({self._stored(int(item))[1]})"
        parts, first = item if isinstance(item, tuple) else (item,), len(self.words)
        if floating := any(isinstance(part, float) for part in parts):
            with np.errstate(over="ignore"):
                self.words += [word.tobytes() for word in np.array(parts).astype("f4")]
        else:
            self.words += [(int(part) % 2**32).to_bytes(4, sys.byteorder) for part in parts]
        return _reading(first, len(parts), floating, self._passed)


@functools.cache
def _reading(first: int, count: int, floating: bool, passed: int) -> tuple[str, str]:
    read = ", ".join(
        f"{'passed' if i // 4 < passed else 'arguments'}[{i // 4}].{'xyzw'[i % 4]}"
        for i in range(first, first + count)
    )
    whole, real = ("int", "float") if count == 1 else (f"ivec{count}", f"vec{count}")
    return (real, f"intBitsToFloat({whole}({read}))") if floating else (whole, f"{whole}({read})")


def vertex_shader(declarations: str) -> str:
    """The one that hands a fragment shader with these declarations its arguments."""
    lengths = dict(re.findall(r"ivec4 (arguments|passed)\[(\d+)\]", declarations))
    if "passed" not in lengths:
        lengths = {"arguments": 0, "passed": 0}
    return string.Template(template("vertex")).substitute(lengths)
