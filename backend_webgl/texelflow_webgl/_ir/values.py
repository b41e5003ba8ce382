"""What a GPU kernel returns: a description of how to compute its result. Nothing here draws.

A kernel builds Values from its input Values. The compiler then fuses them into passes and assigns
textures. A kernel still chooses its tile, and knows how many columns a texel holds.
"""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from texelflow.extend import DTYPES, DType, KernelTable, Shape, Spec
from texelflow_shaders import Snippet
from texelflow_webgl._ir.layout import Layout, in_integers, three_axes
from texelflow_webgl._ir.target import lanes, starts_texel

#: The kernels of the GPU backends. Each takes its kernel and Values, and returns Values.
webgl = KernelTable()


#: int or float; a tuple of two to four of one kind is a vector; a list of those is an array.
#: Only numpy's bool makes a bool.
Uniform: TypeAlias = float | np.bool_ | tuple[float, ...] | list[Any]


@dataclass(frozen=True, eq=False)
class Value:
    """A float32, int32 or bool tensor. A complex one is its two parts along a first axis."""

    shape: Shape
    dtype: DType

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.dtype)

    @property
    def integer(self) -> bool:
        """Whether shaders see it as int, and not as float."""
        return in_integers(self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def reads(self) -> Sequence["Value"]:
        return ()

    @property
    def producer(self) -> "Pass | None":
        """The pass that it is, or that it follows through maps of one shape."""
        return None

    @property
    def unbounded(self) -> bool:
        """Whether it holds a user's loop, which may be of any length and cannot be cut."""
        return isinstance(self, Map | Pass) and self.snippet is not None and self.snippet.has_loop


@dataclass(frozen=True, eq=False)
class Source(Value):
    """An input. Where it has one element that is `known`, a Map takes that as a uniform."""

    known: float | None = None


@dataclass(frozen=True, eq=False)
class View(Value):
    """Elements of `base` at other positions: an index map that can join its reader. See `view`."""

    base: Value
    function: str
    #: How many texels of the base it fetches for each of its own.
    fetches: int
    uniforms: Mapping[str, Uniform] = field(default_factory=dict)
    constants: Mapping[str, int | str] = field(default_factory=dict)

    @property
    def reads(self) -> Sequence[Value]:
        return (self.base,)

    @property
    def words(self) -> int:
        """The size of its uniforms."""
        return sum(map(np.size, self.uniforms.values()))


@dataclass(frozen=True, eq=False)
class Reshaped(View):
    """The same elements in the same order. It is free where the base's layout fits its shape."""


@dataclass(frozen=True, eq=False)
class Map(Value):
    """A GLSL function of a vec4 or ivec4 from each operand, which broadcast to the shape."""

    function: str
    operands: tuple[Value, ...]
    #: The user's GLSL that defines the function, where the library does not.
    snippet: Snippet | None = None
    #: Whether the function holds a loop.
    loops: bool = False
    follows: "Pass | None" = None

    @property
    def producer(self) -> "Pass | None":
        return self.follows

    @functools.cached_property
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
    fetches: int = 0
    steps: int = 1
    untiled: tuple[str, ...] = ()
    #: The GLSL that defines the function, where the library does not, and the user's that it calls.
    source: str = ""
    snippet: Snippet | None = None

    @property
    def producer(self) -> "Pass":
        return self

    @functools.cached_property
    def reads(self) -> Sequence[Value]:
        return list(self.inputs.values())


def known_value(x: Value) -> float | None:
    return x.known if isinstance(x, Source) else None


def number(value: float, dtype: DType) -> float:
    """A Python float or int, which as a uniform has the GLSL type that holds `dtype`."""
    if not in_integers(dtype):
        return float(value)
    if DTYPES[dtype].kind == "bool":
        return int(bool(value))
    return 0 if math.isnan(value) else int(min(max(value, -(2**31)), 2**31 - 1))


def scalar(value: float, dtype: DType) -> Value:
    """A constant operand for `elementwise`."""
    return Source((), dtype, number(value, dtype))


def reshape(x: Value, shape: Iterable[int]) -> Value:
    base, lengths = x.base if isinstance(x, Reshaped) else x, tuple(shape)
    if lengths == base.shape:
        return base
    old, new = three_axes(base.shape)[2], three_axes(lengths)[2]
    whole = old == new or (starts_texel(old) and starts_texel(new))
    return Reshaped(
        lengths, x.dtype, base, "relayout", 1 if whole else 4, {}, {"WHOLE_TEXELS": whole}
    )


def view(function: str, shape: Iterable[int], x: Value, fetches: int, **arguments: Any) -> Value:
    """Like `shader`, for a `T f(ivec3 at)` that only picks elements of one input, x.

    A shader may hold several copies of it, so the functions that it calls may use no argument.
    """
    return View(tuple(shape), x.dtype, x, function, fetches, *_sorted_by_case(arguments))


def elementwise(
    function: str,
    *operands: Value,
    dtype: DType | None = None,
    shape: Shape | None = None,
    **details: Any,
) -> Value:
    """Apply a GLSL function. By default the result has the first operand's dtype."""
    lengths = np.broadcast_shapes(*(x.shape for x in operands)) if shape is None else shape
    producer = next((x.producer for x in operands if x.shape == lengths and x.producer), None)
    if producer is None and (earlier := _before_reshape(operands, lengths)):
        return reshape(elementwise(function, *earlier, dtype=dtype, **details), lengths)
    return Map(lengths, dtype or operands[0].dtype, function, operands, follows=producer, **details)


def _before_reshape(operands: Sequence[Value], shape: Shape) -> list[Value] | None:
    """The operands in the shape of a pass that one is a free view of, so that it can do the map."""
    passes = (x.base.producer for x in operands if isinstance(x, Reshaped) and x.shape == shape)
    if (source := next(filter(None, passes), None)) is None:
        return None
    if not Layout(*three_axes(source.shape), lanes(), source.tile, source.gapless).viewed_as(shape):
        return None
    earlier = []
    for x in operands:
        if x.shape == shape:
            earlier.append(reshape(x, source.shape))
        elif x.size == 1:
            earlier.append(x if x.ndim <= source.ndim else reshape(x, ()))
        elif x.shape[-1:] == source.shape[-1:] == (x.size,):
            earlier.append(reshape(x, (x.size,)))
        else:
            return None
    return earlier


def shader(
    function: str,
    shape: Iterable[int],
    dtype: DType,
    inputs: Mapping[str, Value],
    *,
    tile: int = 1,
    gapless: bool = False,
    fetches: int = 0,
    steps: int = 32,
    untiled: tuple[str, ...] = (),
    **arguments: Any,
) -> Value:
    """Run a function of the shader library at every position of the output.

    Its signature says what it computes, where T is the output's vec4 or ivec4, and S one lane:

        T f(ivec3 at)                         the texel at (plane, row, texel), in any tile
        S f(ivec3 at)                         the element at (plane, row, column)
        void f(ivec3 at, out T tile[TILE])    that texel of `tile` rows from at.y on; a power of two

    It reads an input x as `x(at)`, or through templates/accessors.glsl, and finds (planes, rows,
    columns) in `x_shape` and `out_shape`. Padding lanes read as 0, and are cleared on writing.
    Arguments in lower case are uniforms. Those in upper case are compiled in, so each value costs a
    program; for a count N, `EACH_N(i, statements)` unrolls. With `gapless`, a tile's rows run on
    into the next plane. A light pass says how many `fetches` it makes of each texel of an input.
    Maps and views that feed it may then be computed as it reads, instead of in a pass before.
    `steps` is about the length of its loop, from which the time of a draw is estimated.
    `untiled` names inputs that are seldom tiled, and get simpler addresses where they are not.
    """
    tiling = (tile, gapless and tile > 1)
    named = _sorted_by_case(arguments)
    return Pass(tuple(shape), dtype, function, inputs, *named, *tiling, fetches, steps, untiled)


def _sorted_by_case(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The uniforms, and the constants."""
    uniforms = {name: value for name, value in arguments.items() if not name.isupper()}
    return uniforms, {name: value for name, value in arguments.items() if name.isupper()}
