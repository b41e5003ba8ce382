import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import DType
from texelflow.kernels.create import Fill, FillLike, LinSpace, OnesLike, Range, ZerosLike
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entries.factors import DTYPES
from texelflow_conformance._entries.shape import MOVED, OTHER_DTYPES, moving, plain_call
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Size, combined, of_rank, space


def _fill(k: Fill) -> Any:
    return np.full(k.shape, k.value, object if k.dtype == "string" else k.dtype)


@entry(Fill, reference=_fill, accuracy=MOVED)
def fill(make: Maker, kind: type[Fill]) -> Iterator[Example]:
    yield from (Example(kind(shape, 2.5)) for shape in make.shapes())
    yield from (Example(kind((5,), value)) for value in (math.nan, -math.inf, -0.0, 0.0))
    values: tuple[complex | bytes, ...] = (2**31 - 1, True, 1 - 2j, b"ab")
    for value, dtype in zip(values, OTHER_DTYPES, strict=True):
        yield Example(kind((2, 3), value, dtype))
    yield from map(Invalid, (kind((-1,), 0), kind((2,), b"a"), kind((2,), 2**31, "int32")))


@entry(ZerosLike, reference=lambda k, x: np.zeros_like(x), accuracy=Exact())
@entry(OnesLike, reference=lambda k, x: np.ones_like(x), accuracy=Exact())
def fill_like(make: Maker, kind: type[FillLike]) -> Iterator[Example]:
    yield from moving(make, (kind(), (3, 5)), (kind(), ()), dtypes=OTHER_DTYPES[:3])
    yield Invalid(kind(), make.of("string", 2))


def _range(k: Range) -> Any:
    step = -1 if k.step == 1 and k.stop < k.start else k.step
    whole = np.issubdtype(k.dtype, np.integer)
    return np.arange(k.start, k.stop, step).astype(np.int64 if whole else float)


def _ends(k: Range | LinSpace) -> float:
    return abs(k.start) + abs(k.stop)


@entry(Range, reference=_range, accuracy=Scaled(4, _ends))
def arange(make: Maker, kind: type[Range]) -> Iterator[Example]:
    for bounds in (
        (0, 7, 1),
        (5, -4, -2),
        (3, -2, 1),
        (0, 5, -1),
        (2, 2, 1),
        (0, PAST_TEXTURE_SIDE, 1),
    ):
        yield from (Example(kind(*bounds, "int32")), Example(kind(*bounds, "float32")))
    yield Example(kind(-1, 1.05, 0.1))
    yield Example(kind(-(2**31), 2**31, 2**30 + 1, "int32"))
    yield from map(Invalid, (kind(0, 3, 0), kind(0, math.inf), kind(0, 3, 0.5, "int32")))


@entry(LinSpace, reference=lambda k: np.linspace(k.start, k.stop, k.num), accuracy=Scaled(4, _ends))
def linspace(make: Maker, kind: type[LinSpace]) -> Iterator[Example]:
    yield from (Example(kind(-1.5, 7.3, count)) for count in (0, 1, 2, 5, 1001))
    yield Example(kind(3, -3, 4))
    yield Invalid(kind(0, 1, -1))


space(ZerosLike, OnesLike, rows=Size(), columns=Size(), rank=(2, OneOf(1, 3, 4)), dtype=DTYPES)(
    plain_call
)


@space(
    Fill,
    rows=Size(),
    columns=Size(),
    rank=(2, OneOf(1, 3, 4, 6)),
    value=(0, OneOf(1, -1), OneOf(0.1, -2.7, 257, 2**24 + 1, -math.inf)),
    dtype=DTYPES,
)
def _fill_call(
    make: Maker, kind: Any, rows: int, columns: int, rank: int, value: float, dtype: DType
) -> Example:
    if dtype != "float32":
        value = int(max(value, -(2**31))) if dtype == "int32" else bool(value)
    return Example(kind(of_rank(rank, 1, rows, columns), value, dtype))


_LONG = [{"count": count} for count in (2048, 4097, 65537)]


@space(
    Range,
    count=Size(),
    start=(0, OneOf(1, 5, 100), OneOf(-3, -64)),
    step=(1, OneOf(2, 3, 4, 16), OneOf(-1, -1, -2, -7), OneOf(0.5, 0.1, -0.25)),
    ends_on_step=(True, False),
    dtype=("float32", "int32"),
    # Adding up an inexact step would drift.
    networks=combined(
        _LONG, [{}, {"start": 100, "step": 0.1}, {"start": 5, "step": -3, "dtype": "int32"}]
    ),
)
def _range_call(
    make: Maker, kind: Any, count: int, start: int, step: float, ends_on_step: bool, dtype: DType
) -> Example:
    if dtype == "int32" and step % 1:  # Steps that take it past the whole numbers of float32.
        step = int(step * 2**21) | 1
    # A tenth is inexact, so that rounding would decide whether the end is reached.
    stop = start + step * (count if ends_on_step and step != 0.1 else count - 0.5)
    return Example(kind(start, math.ceil(stop) if dtype == "int32" else stop, step, dtype))


@space(
    LinSpace,
    count=Size(),
    ends=(
        (0, 1),
        OneOf((-1, 1), (0, 255)),
        OneOf((0.3, 9.1), (-7.5, -2)),
        OneOf((1, 0), (5, -3.3), (2, 2)),
    ),
    networks=_LONG,
)
def _linspace_call(make: Maker, kind: Any, count: int, ends: tuple[float, float]) -> Example:
    return Example(kind(*ends, count))
