import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Shape
from texelflow.kernels.scan import Cumprod, Cumsum, Scan
from texelflow_conformance._accuracy import Exact, Scaled, Ulps
from texelflow_conformance._entries.factors import (
    DTYPES,
    EACH_AXIS,
    TALL_AND_WIDE,
    WIDE,
    spelled,
    terms,
)
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_LOOP_BUDGET, PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Choice, Size, combined, each_of, of_rank, space

#: (exclusive, reverse)
_MODES = list(itertools.product((False, True), repeat=2))
_AXES: list[tuple[Shape, int]] = [
    *(((3, columns), -1) for columns in (1, 2, 3, 4, 5, 128, 129)),
    *(((rows, 5), 0) for rows in (1, 4, 5, 8, 9, 64, 65)),
    ((2100, 16), 1),
    ((2100, 17), 1),
    ((2, 11, 3, 4), 1),
    ((9, 2, 3), 0),
    ((2, 7, 1, 1), -3),
    ((2, 0, 3), 1),
    ((2, 0, 3), 2),
    ((2, 1, 3, 2, 1, 2, 2, 3), 2),
]


def _running(k: Scan, x: Array) -> Any:
    product = isinstance(k, Cumprod)
    x = x.astype(np.int64) if x.dtype == bool else x
    x = np.flip(x, k.axis) if k.reverse else x
    totals = (np.cumprod if product else np.cumsum)(np.insert(x, 0, int(product), k.axis), k.axis)
    totals = np.delete(totals, -1 if k.exclusive else 0, k.axis)
    return np.flip(totals, k.axis) if k.reverse else totals


def _scans(make: Maker, kind: type[Scan]) -> Iterator[Example]:
    def values(*shape: int) -> Array:
        return make.floats(*shape, low=0.8, high=1.22) * np.sign(make.floats(*shape))

    # Shaders scan both kinds alike, and a product costs several programs for each way to scan.
    step = 5 if kind is Cumprod and not make.full else 1
    for turn, (shape, axis) in enumerate(_AXES[step - 1 :: step]):
        for mode in _MODES if make.full else [_MODES[turn % 4]]:
            yield Example(kind(axis, *mode), values(*shape))
    for axis, mode in list(itertools.product((0, 1), _MODES))[::step]:
        yield Example(kind(axis, *mode), make.spiked(10, 7))
    for axis, mode in list(zip((0, 1, 1), _MODES[1:], strict=True))[::step]:
        yield Example(kind(axis, *mode), make.of("int32", 10, 133) | 1)
        yield Example(kind(axis, *mode), make.of("complex64", 3, 5))
    yield Example(kind(), make.bools(9))
    yield from (Invalid(kind(axis), values(2, 3)) for axis in (2, -3))
    yield Invalid(kind(), 1.0)
    yield Invalid(kind(), make.of("string", 2))


@entry(Cumsum, reference=_running, accuracy=Scaled(16))
def cumsum(make: Maker, kind: type[Cumsum]) -> Iterator[Example]:
    yield from _scans(make, kind)
    # Subtracting an element from its inclusive sum would lose all that came before it.
    yield Example(kind(0, True), [1.0, 2.0, 1e30, 3.0, np.inf])
    yield Example(kind(), make.whole(PAST_LOOP_BUDGET), accuracy=Exact())
    yield Example(kind(0, True, True), make.whole(PAST_TEXTURE_SIDE, 2), accuracy=Exact())


@entry(Cumprod, reference=_running, accuracy=Ulps(64))
def cumprod(make: Maker, kind: type[Cumprod]) -> Iterator[Example]:
    yield from _scans(make, kind)
    # All zeros, although the product of any later stretch overflows.
    yield Example(kind(), np.arange(300.0))
    yield Example(kind(0, True), [2.0, 3.0, 0.0, 5.0, np.inf, 1.0])
    for shape in ((PAST_LOOP_BUDGET,), *make.more((PAST_TEXTURE_SIDE, 2))):
        yield Example(kind(), np.where(make.bools(*shape), 1.0, -1.0), accuracy=Exact())


def _factors(make: Maker, shape: Shape, axis: int) -> Array:
    """Mostly powers of two, so that the product of any stretch is moderate and barely rounded."""
    exponents = np.diff(make.ints(*shape, low=-4, high=5), axis=axis, prepend=0)
    rounding = make.random.random(shape) < 12 / shape[axis]
    signs = np.where(make.bools(*shape), 1, -1)
    return np.asarray(
        np.ldexp(np.where(rounding, make.floats(*shape, low=0.7, high=1.4), 1), exponents) * signs
    )


_FACTORS: dict[str, Any] = {
    "planes": Size(),
    "rows": Size(),
    "columns": Size(),
    "rank": (3, 2, OneOf(1, 4)),
    "axis": (-1, -2, 0),
    "most": 2**14 + 2**9,
    "networks": [
        {"planes": 1, "rows": 4, "columns": length, "rank": 2} for length in (512, 4097, 50257)
    ],
}


@space(
    Cumsum,
    **_FACTORS,
    mode=_MODES,
    dtype=DTYPES,
    tailed=[{"axis": -2}],
    listed=EACH_AXIS + combined(TALL_AND_WIDE, *each_of(axis=(-1, -2), mode=_MODES)),
)
@space(
    Cumprod,
    **_FACTORS,
    # Each way to scan a product costs several shaders.
    mode=Choice(_MODES[:1], _MODES[1:]),
    dtype=Choice(["float32"], ["int32", "bool"]),
    listed=combined(
        [WIDE[0], {"rank": 2, "rows": 131, "columns": 32}], *each_of(axis=[-2], mode=_MODES)
    ),
)
def _scan_call(
    make: Maker, kind: Any, axis: int, mode: tuple[bool, bool], dtype: DType, **point: int
) -> Example:
    shape = of_rank(**point)
    axis = spelled(axis, shape)
    x = terms(make, dtype, shape[axis], *shape)
    if kind is Cumprod and dtype != "bool":
        x = _factors(make, shape, axis) if dtype == "float32" else x | 1
    if dtype == "float32" and x.size > 2 * shape[axis]:
        # Midway along one line of several is a value that no subtraction or division takes back.
        x[tuple(n // 2 for n in shape)] = 0 if kind is Cumprod else np.inf
    return Example(kind(axis, *mode), x)
