"""What a GPU kernel returns: a description of how to compute its result. Nothing here draws.

A kernel builds Values from its input Values. The planner then fuses them into as few passes as it
can, and chooses each one's layout, so kernels know nothing of textures.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from texelflow.extend import DType, KernelTable, Shape, Spec

#: The kernels of the GPU backends. Each takes its kernel and Values, and returns Values.
webgl = KernelTable()


class Target(NamedTuple):
    """All that tells the GPU backends apart."""

    #: Columns to a texel: 4 packed, 1 unpacked.
    lanes: int
    #: The most rows that one invocation can write.
    largest_tile: int
    #: Whether passes are compute shaders rather than fragment shaders.
    compute: bool = False


#: That of the backend for which kernels are describing their passes.
TARGET: ContextVar[Target] = ContextVar("target")

#: int or float; a tuple of two to four of one kind is a vector; a list of those is an array.
Uniform: TypeAlias = float | tuple[float, ...] | list[Any]


@dataclass(frozen=True, eq=False)
class Value:
    """A float32, int32 or bool tensor. A complex one is its two parts along a first axis."""

    shape: Shape
    dtype: DType

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def reads(self) -> Sequence["Value"]:
        return ()


@dataclass(frozen=True, eq=False)
class Source(Value):
    """An input. Where it has one element that is `known`, a Map takes that as a uniform."""

    known: float | None = None


@dataclass(frozen=True, eq=False)
class Reshaped(Value):
    """Free where no element has to move, else a pass."""

    base: Value

    @property
    def reads(self) -> Sequence[Value]:
        return (self.base,)


@dataclass(frozen=True, eq=False)
class Map(Value):
    """A GLSL function of a vec4 or ivec4 from each operand, which broadcast to the shape."""

    function: str
    operands: tuple[Value, ...]
    #: The GLSL that defines the function, where the library does not.
    source: str = ""
    #: Whether the function holds a loop.
    loops: bool = False

    @property
    def reads(self) -> Sequence[Value]:
        return [x for x in self.operands if known_value(x) is None]


@dataclass(frozen=True, eq=False)
class Pass(Value):
    """A GLSL function that says what the output is at a position. See `shader`."""

    function: str
    inputs: Mapping[str, Value]
    uniforms: Mapping[str, Uniform] = field(default_factory=dict)
    constants: Mapping[str, int | str] = field(default_factory=dict)
    tile: int = 1
    gapless: bool = False
    reads_once: bool = False

    @property
    def reads(self) -> Sequence[Value]:
        return list(self.inputs.values())


def lanes() -> int:
    return TARGET.get().lanes


def texel_count(columns: int) -> int:
    return -(-columns // lanes())


def starts_texel(column: int) -> bool:
    return column % lanes() == 0


def known_value(x: Value) -> float | None:
    return x.known if isinstance(x, Source) else None


def number(value: float, dtype: DType) -> float:
    """A Python float or int, which as a uniform has the GLSL type that holds `dtype`."""
    if dtype == "float32":
        return float(value)
    if dtype == "bool":
        return int(bool(value))
    return 0 if math.isnan(value) else int(min(max(value, -(2**31)), 2**31 - 1))


def scalar(value: float, dtype: DType) -> Value:
    """A constant operand for `elementwise`."""
    return Source((), dtype, number(value, dtype))


def reshape(x: Value, shape: Iterable[int]) -> Value:
    base, lengths = x.base if isinstance(x, Reshaped) else x, tuple(shape)
    return base if lengths == base.shape else Reshaped(lengths, x.dtype, base)


def elementwise(
    function: str,
    *operands: Value,
    dtype: DType | None = None,
    shape: Shape | None = None,
    loops: bool = False,
) -> Value:
    """Apply a GLSL function. By default the result has the first operand's dtype."""
    lengths = np.broadcast_shapes(*(x.shape for x in operands)) if shape is None else shape
    return Map(lengths, dtype or operands[0].dtype, function, operands, loops=loops)


def shader(
    function: str,
    shape: Iterable[int],
    dtype: DType,
    inputs: Mapping[str, Value],
    *,
    tile: int = 1,
    gapless: bool = False,
    reads_once: bool = False,
    **arguments: Any,
) -> Value:
    """Run a function of the shader library at every position of the output.

    Its signature says what it computes, where T is the output's vec4 or ivec4, and S one lane:

        T f(ivec3 at)                         the texel at (plane, row, texel)
        S f(ivec3 at)                         the element at (plane, row, column)
        void f(ivec3 at, out T tile[TILE])    that texel of `tile` rows from at.y on; a power of two

    It reads an input x as `x(at)`, or through templates/accessors.glsl, and finds (planes, rows,
    columns) in `x_shape` and `out_shape`. Padding lanes read as 0, and are cleared on writing.
    Arguments in lower case are uniforms. Those in upper case are compiled in, so each value costs a
    program; for a count N, `EACH_N(i, statements)` unrolls. With `gapless`, a tile's rows run on
    into the next plane. With `reads_once`, elementwise work that feeds an input is done as it is
    read, instead of in a pass before.
    """
    constants: dict[str, Any] = {name: v for name, v in arguments.items() if name.isupper()}
    uniforms: dict[str, Any] = {name: v for name, v in arguments.items() if not name.isupper()}
    tiling = (tile, gapless and tile > 1)
    return Pass(tuple(shape), dtype, function, inputs, uniforms, constants, *tiling, reads_once)
