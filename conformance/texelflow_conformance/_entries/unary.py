import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from texelflow.extend import DTYPES, Array, DType, Kernel, Shape
from texelflow.kernels import unary as kernels
from texelflow.kernels.unary import Cast, ClipByValue, LeakyRelu, RoundToHalf, Step, Unary
from texelflow_conformance._accuracy import Absolute, Accuracy, Exact, Scaled, Ulps
from texelflow_conformance._entry import Example, Invalid, entry, nearest_held, widened
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, SPECIAL_FLOATS, SPECIAL_INTS, Maker
from texelflow_conformance._space import (
    RANKS,
    STORED,
    Choice,
    Size,
    combined,
    each_of,
    numeric_dtypes,
    of_rank,
    space,
)

#: Just inside 1e-5 relative, which every elementwise function keeps to.
FUNCTION = Ulps(80)
_LARGEST_ANGLE = 1e4


def saturated(x: Array, dtype: DType = "int32") -> Array:
    limits, x = np.iinfo(dtype), x.astype(np.float64)
    low, high = x <= limits.min, x >= float(limits.max + 1)
    y = np.where(np.isnan(x) | low | high, 0, x).astype(dtype)
    y[low], y[high] = limits.min, limits.max
    return widened(y)


def _as_float(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    return lambda x: function(x.astype(np.float64))


def _whole(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    return lambda x: function(x) if x.dtype.kind == "f" else x


def _elu(x: Array, alpha: float = 1.0) -> Array:
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


_FUNCTIONS: dict[type[Kernel], Callable[[Array], Any]] = {
    kernels.Reciprocal: lambda x: 1 / x,
    kernels.Sqrt: np.sqrt,
    kernels.Rsqrt: lambda x: 1 / np.sqrt(x),
    kernels.Exp: np.exp,
    kernels.Expm1: np.expm1,
    kernels.Log: np.log,
    kernels.Log1p: np.log1p,
    kernels.Asin: np.arcsin,
    kernels.Acos: np.arccos,
    kernels.Atan: np.arctan,
    kernels.Sinh: np.sinh,
    kernels.Cosh: np.cosh,
    kernels.Tanh: np.tanh,
    kernels.Asinh: np.arcsinh,
    kernels.Acosh: np.arccosh,
    kernels.Atanh: np.arctanh,
    kernels.Erf: np.vectorize(math.erf, otypes=[float]),
    kernels.Sigmoid: lambda x: np.exp(-np.logaddexp(0, -x)),
    kernels.Softplus: lambda x: np.logaddexp(0, x),
    kernels.Elu: _elu,
    kernels.Selu: lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
}
_REFERENCES: dict[type[Kernel], tuple[Callable[[Array], Any], Accuracy]] = {
    **{kind: (_as_float(function), FUNCTION) for kind, function in _FUNCTIONS.items()},
    kernels.Sin: (_as_float(np.sin), Absolute(1e-6)),
    kernels.Cos: (_as_float(np.cos), Absolute(1e-6)),
    # What an error of 1e-6 in the sine and the cosine does to their quotient.
    kernels.Tan: (_as_float(np.tan), Scaled(16, lambda k, x: 1 + np.tan(x) ** 2)),
    kernels.Abs: (np.abs, Exact(signed_zeros=True)),
    kernels.Neg: (np.negative, Exact(signed_zeros=True)),
    kernels.Sign: (lambda x: np.where(np.isnan(x), 0, np.sign(x)), Exact()),
    kernels.Square: (np.square, Ulps(2)),
    kernels.Ceil: (_whole(np.ceil), Exact()),
    kernels.Floor: (_whole(np.floor), Exact()),
    kernels.Round: (_whole(np.rint), Exact()),
    kernels.Relu: (lambda x: np.where(x < 0, 0, x), Exact()),
    kernels.Relu6: (lambda x: np.where(x < 0, 0, np.where(x > 6, 6, x)), Exact()),
    kernels.IsNan: (np.isnan, Exact()),
    kernels.IsInf: (np.isinf, Exact()),
    kernels.IsFinite: (np.isfinite, Exact()),
    kernels.LogicalNot: (np.logical_not, Exact()),
}


def _examples(make: Maker, k: Unary) -> Iterator[Example]:
    if k.accepts == ("bool",):
        yield from (Example(k, make.bools(*shape)) for shape in make.shapes())
        yield Invalid(k, make.floats(3))
        return
    periodic = isinstance(k, kernels.Sin | kernels.Cos | kernels.Tan)
    limit, count = _LARGEST_ANGLE if periodic else 3e38, 20000 if make.full else 500
    yield from (Example(k, make.floats(*shape)) for shape in make.shapes())
    yield Example(k, SPECIAL_FLOATS[~np.isfinite(SPECIAL_FLOATS) | (abs(SPECIAL_FLOATS) <= limit)])
    yield Example(k, make.wide(count, limit=limit))
    yield Example(k, make.floats(PAST_TEXTURE_SIDE))
    reach = _LARGEST_ANGLE if periodic else 100
    yield Example(k, make.floats(count + 1, low=-reach, high=reach))
    yield Example(k, np.sign(make.floats(count + 2)) + make.floats(count + 2) ** 9 / 1000)
    yield Example(k, SPECIAL_INTS if "int32" in k.accepts else make.ints(2, 5))
    if "complex64" in k.accepts:
        yield Example(k, make.of("complex64", 3, 5), accuracy=Ulps(4))
    yield Invalid(k, make.of("string", 2))


def _plain(make: Maker, kind: type[Unary]) -> Iterator[Example]:
    return _examples(make, kind())


for _kind, (_, _accuracy) in _REFERENCES.items():
    entry(_kind, reference=lambda k, x: _REFERENCES[type(k)][0](x), accuracy=_accuracy)(_plain)


@entry(LeakyRelu, reference=lambda k, x: np.where(x > 0, x, k.alpha * x), accuracy=Ulps(2))
def leaky_relu(make: Maker, kind: type[LeakyRelu]) -> Iterator[Example]:
    for alpha in (0.2, -3.0):
        yield from _examples(make, kind(alpha))


def _step(k: Step, x: Array) -> Array:
    return np.where(np.isnan(x), x, np.where(x > 0, 1, nearest_held(x, k.alpha))).astype(x.dtype)


@entry(Step, reference=_step, accuracy=Exact())
def step(make: Maker, kind: type[Step]) -> Iterator[Example]:
    for alpha in (0.0, -2.5):
        yield from _examples(make, kind(alpha))


def _clip(k: ClipByValue, x: Array) -> Array:
    low, high = (nearest_held(x, end) for end in (k.clip_value_min, k.clip_value_max))
    return np.where(x < low, low, np.where(x > high, high, x)).astype(x.dtype)


@entry(ClipByValue, reference=_clip, accuracy=Exact())
def clip(make: Maker, kind: type[ClipByValue]) -> Iterator[Example]:
    for bounds in ((-1.5, 1.0), (-math.inf, 2**24 + 1), (0.0, math.inf)):
        yield from _examples(make, kind(*bounds))
    yield Invalid(kind(1.0, 0.0), make.floats(3))


@entry(RoundToHalf, reference=lambda k, x: x.astype(np.float16).astype(float), accuracy=Exact(True))
def round_to_half(make: Maker, kind: type[RoundToHalf]) -> Iterator[Example]:
    yield from (Example(kind(), make.floats(*shape)) for shape in make.shapes())
    yield from (Example(kind(), x) for x in (SPECIAL_FLOATS, make.wide(500, limit=1e6)))
    # Each float16 and the next, the tie between them, and its neighbours.
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    near = np.stack([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    yield Example(kind(), near * make.random.choice([-1, 1], near.shape))
    yield Invalid(kind(), make.of("string", 2))


def _cast(k: Cast, x: Array) -> Array:
    kind, whole = DTYPES[k.dtype].kind, x.dtype.kind in "biu"
    if kind == "bool" or whole:  # At once, since by way of float64 an integer would round twice.
        return widened(x.astype(k.dtype))
    if kind == "complex":
        return x.astype(complex)
    return saturated(x.real, k.dtype) if kind == "integer" else x.real


@entry(Cast, reference=_cast, accuracy=Exact())
def cast(make: Maker, kind: type[Cast]) -> Iterator[Example]:
    dtypes: tuple[DType, ...] = ("bool", "int32", "float32", "complex64")
    for dtype in dtypes:
        yield from (Example(kind(dtype), make.of(source, 3, 5)) for source in dtypes)
        yield from (Example(kind(dtype), x) for x in (SPECIAL_FLOATS, SPECIAL_INTS, [0j, 1j]))
    yield Invalid(kind("int32"), make.of("string", 2))


def operand(make: Maker, dtype: DType, shape: Shape, special: bool) -> Array:
    """Ordinary values, or with specials among them: in the last element too, which a tail takes."""
    if dtype == "bool":
        return make.bools(*shape)
    if dtype == "float32":
        x = make.floats(*shape, low=-7, high=7) * make.floats(*shape, low=0, high=1)
    else:
        x = make.ints(*shape)
    if special and x.size > 8:
        if dtype == "float32":  # A tail has values past the bounds of an activation too.
            x.reshape(-1)[-3:-1] = make.floats(2, low=6, high=9) * [1, -1]
        places = make.random.integers(x.size, size=min(x.size // 9, 512))
        # A tail that was merely copied would hide behind a NaN, so half of the shapes have none.
        places = np.append(places, [x.size - 1] * (sum(shape) % 2)).astype(int)
        x.reshape(-1)[places] = (
            make.random.choice(_MODEST_SPECIALS, len(places))
            if dtype == "float32"
            else make.of(dtype, len(places))
        )
    return x


#: A path for some sizes may be wrong only for some values, so nearly every call has specials.
SPECIAL = Choice([True], [False])
#: Past the sizes from which a backend may share the work among threads, and stream.
SHARED = {"rows": 513, "columns": 515}
HUGE = {"rows": 1025, "columns": 1027}
#: One short of whole blocks, so that many values meet the code for a tail.
LONGEST_TAIL = {"rows": 63, "columns": 65}
_MODEST_SPECIALS = SPECIAL_FLOATS[~np.isfinite(SPECIAL_FLOATS) | (abs(SPECIAL_FLOATS) <= 200)]
_SETTINGS: dict[type[Kernel], list[tuple[float, ...]]] = {
    LeakyRelu: [(0.2,), (0.0,), (1.5,), (-0.5,)],
    Step: [(0.0,), (0.5,), (-2.0,)],
    ClipByValue: [
        *((0.0, 6.0), (-1.0, 1.0), (-3.5, -1.5), (2.0, 2.0), (-math.inf, 0.5)),
        *((0.0, 1.0), (0.0, 127.0), (0.0, math.inf)),
    ],
}


_FACTORS: dict[str, Any] = {
    "rows": Size(),
    "columns": Size(),
    "rank": Choice(RANKS[:1], RANKS[1:]),
    "dtype": numeric_dtypes,
    "special": SPECIAL,
    "settings": lambda kind: _SETTINGS.get(kind, [()]),
}
_STREAMED = (kernels.Relu, kernels.Sigmoid, kernels.Exp, kernels.Neg)


@space(*_STREAMED, **_FACTORS, listed=[HUGE, LONGEST_TAIL])
@space(
    *(kind for kind in _REFERENCES if kind not in _STREAMED),
    *_SETTINGS,
    **_FACTORS,
    listed=[SHARED, LONGEST_TAIL],
)
def _unary_call(
    make: Maker,
    kind: Any,
    rows: int,
    columns: int,
    rank: int,
    dtype: DType,
    special: bool,
    settings: tuple[float, ...],
) -> Example:
    shape = of_rank(rank, 1 + rank % 3 if rank > 2 else 1, rows, columns)
    return Example(kind(*settings), operand(make, dtype, shape, special))


_LONG_CASTS = combined(
    *each_of(source=STORED, dtype=STORED),
    [LONGEST_TAIL, {"rows": 128, "columns": 128}, {"outer": (1, 75), "rows": 77, "columns": 3}],
)


@space(Cast, rows=Size(), columns=Size(), source=STORED, dtype=STORED, listed=_LONG_CASTS)
def _cast_call(
    make: Maker,
    kind: type[Cast],
    rows: int,
    columns: int,
    source: DType,
    dtype: DType,
    outer: Shape = (),
) -> Example:
    return Example(kind(dtype), operand(make, source, (*outer, rows, columns), special=True))


@space(RoundToHalf, rows=Size(), columns=Size(), special=SPECIAL)
def _round_to_half_call(
    make: Maker, kind: type[RoundToHalf], rows: int, columns: int, special: bool
) -> Example:
    return Example(kind(), operand(make, "float32", (rows, columns), special))
