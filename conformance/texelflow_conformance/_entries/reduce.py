import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Kernel, Shape
from texelflow.kernels import reduce as kernels
from texelflow.kernels.reduce import ArgMax, ArgMin, ArgReduction, Axes, Reduction
from texelflow_conformance._accuracy import Accuracy, Exact, Scaled, Ulps
from texelflow_conformance._entries.factors import (
    EACH_AXIS,
    EACH_SET_OF_AXES,
    TALL_AND_WIDE,
    on_roomy_tensors,
)
from texelflow_conformance._entries.patterns import close_together
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_LOOP_BUDGET, Maker
from texelflow_conformance._space import (
    RANKS,
    Choice,
    Size,
    combined,
    each_of,
    numeric_dtypes,
    of_rank,
    space,
)

_AXES: list[tuple[Shape, Axes]] = [
    ((), None),
    *(((3, columns), -1) for columns in range(1, 6)),
    ((7, 5), 0),
    ((2, 3), ()),
    ((3, 2, 9, 6), (0, 2)),
    ((2, 5, 3, 7), (1, 2)),
    ((2, 3, 2, 3, 5), None),
    ((2, 128, 3), 1),
    ((2, 129, 3), 1),
    ((2, 515), 1),
    ((0, 3), 1),
]
_MORE_AXES: list[tuple[Shape, Axes]] = [
    ((2, 3, 1, 2, 3, 2, 2, 3), (0, 1, 4, 7)),
    ((300, 2, 2, 5), 0),
]


def _mean(x: Array, axis: Any, keepdims: bool) -> Any:
    return (x * 1.0).sum(axis, keepdims=keepdims) / np.ones(x.shape).sum(axis, keepdims=keepdims)


_REFERENCES: dict[type[Kernel], tuple[Callable[..., Any], Accuracy]] = {
    kernels.Sum: (np.sum, Scaled(16)),
    kernels.Mean: (_mean, Scaled(16)),
    kernels.Prod: (np.prod, Ulps(128)),
    kernels.Max: (np.max, Exact()),
    kernels.Min: (np.min, Exact()),
    kernels.All: (np.all, Exact()),
    kernels.Any: (np.any, Exact()),
}


def _reference(k: Reduction, x: Array) -> Any:
    axes = k.attributes.get("axis", k.attributes.get("reduction_indices"))
    return _REFERENCES[type(k)][0](x, axis=axes, keepdims=k.keep_dims)


def _reduction(make: Maker, kind: Any) -> Iterator[Example]:
    def values(*shape: int) -> Array:
        if kind.accepts == ("bool",):  # Mostly the identity, so that one element decides.
            return np.asarray((make.random.random(shape) < 0.1) ^ (kind is kernels.All))
        if kind is kernels.Prod:
            return make.floats(*shape, low=0.8, high=1.22) * np.sign(make.floats(*shape))
        return make.floats(*shape) + {kernels.Max: -3, kernels.Min: 3}.get(kind, 0)

    for turn, (shape, axes) in enumerate([*_AXES, *make.more(*_MORE_AXES)]):
        yield Example(kind(turn % 2 == 0, axes), values(*shape))
    yield (Example if kind.has_identity else Invalid)(kind(False, 0), values(0, 5))
    yield from (Invalid(kind(False, axes), values(2, 3)) for axes in (2, -3, (0, -2)))
    if kind.accepts == ("bool",):
        yield Example(
            kind(), (np.arange(PAST_LOOP_BUDGET) < PAST_LOOP_BUDGET - 1) ^ (kind is kernels.Any)
        )
        return
    for axis in (0, 1):
        yield Example(kind(False, axis), make.spiked(6, 7))
        yield Example(
            kind(False, axis), make.ints(5, 9) if kind is kernels.Mean else make.of("int32", 5, 9)
        )
    for shape in ((PAST_LOOP_BUDGET,), (PAST_LOOP_BUDGET // 3, 2)):
        long = np.ones(shape, np.float32) if kind is kernels.Prod else make.whole(*shape)
        long[-1] = -5 if kind is kernels.Min else 5
        yield Example(kind(False, 0), long, accuracy=Ulps(3 * (kind is kernels.Mean)))
    if "complex64" in kind.accepts:
        yield Example(kind(False, 0), make.of("complex64", 5, 3))


for _kind, (_, _accuracy) in _REFERENCES.items():
    entry(_kind, reference=_reference, accuracy=_accuracy)(_reduction)


def _first_extreme(k: ArgReduction, x: Array) -> Any:
    if x.dtype.kind in "iu":
        key = ~x if isinstance(k, ArgMax) else x
    else:
        sign = -1.0 if isinstance(k, ArgMax) else 1.0
        key = np.where(np.isnan(x), -np.inf, (x * sign).clip(-1e300))
    return np.argsort(key, k.axis, kind="stable").take(0, k.axis)


@entry(ArgMax, ArgMin, reference=_first_extreme, accuracy=Exact())
def arg_reduction(make: Maker, kind: type[ArgReduction]) -> Iterator[Example]:
    for shape, axis in _AXES:
        if isinstance(axis, int):  # Few distinct values, so that there are ties.
            yield Example(kind(axis), make.whole(*shape))
    yield Example(kind(0), make.floats(4, 3, 2, 5))
    yield Example(kind(1), make.spiked(5, 6))
    yield Example(kind(1), np.full((2, 7), np.inf) * [[1], [-1]])
    yield Example(kind(1), make.ints(3, 6) + 2**30)
    yield Example(kind(0), make.bools(5, 3))
    yield Example(kind(0), np.arange(PAST_LOOP_BUDGET) * (1.0 if kind is ArgMax else -1.0))
    yield Invalid(kind(2), make.floats(2, 3))
    yield Invalid(kind(0), make.floats(0, 3))


def _reduced_values(
    make: Maker, kind: Any, shape: Shape, axes: Shape, dtype: DType, flipped: bool = False
) -> Array:
    """Any element may decide a result, and the last along the axes decides some."""
    length = math.prod(shape[axis] for axis in axes)
    telling = make.random.random(shape) < 0.7 / length
    last = tuple(-1 if axis in axes else slice(None, None, 3) for axis in range(len(shape)))
    telling[last] = True
    # The terms of one result, if there are others, are of another sort.
    apart = tuple(slice(None) if i in axes else n // 2 for i, n in enumerate(shape))
    several = telling.size > 2 * length
    if dtype == "bool":
        telling[apart] |= several
        return np.asarray(telling ^ (kind is kernels.All))
    x = make.floats(*shape) if dtype == "float32" else make.ints(*shape)
    if kind is kernels.Prod:
        return np.where(telling | (length < 20), x, np.sign(make.floats(*shape))).astype(x.dtype)
    lowest = kind in (kernels.Min, ArgMin)
    # All on one side of 0: unless flipped, that on which padding taken for zeros would win.
    x += (telling * 20 + (40 if flipped else -40)) * (-1 if lowest else 1) * (kind not in _SUMS)
    if several and dtype == "float32":
        at = tuple(make.random.integers(n) if i in axes else n // 2 for i, n in enumerate(shape))
        x[at] = (np.nan, np.inf, np.nan, -np.inf, np.nan)[sum(shape) % 5]
    elif dtype == "int32" and (kind is kernels.Sum or (several and kind is not kernels.Mean)):
        x[apart] = make.of(dtype, *np.shape(x[apart]))
    return x


_SUMS = (kernels.Sum, kernels.Mean)


_FACTORS: dict[str, Any] = {
    "most": 2 * 257**2,
    "planes": Size(),
    "rows": Size(),
    "columns": Size(),
    "rank": Choice((3, 2, 4), (1, 5, 6)),
    # From the last axis back, or None for all.
    "axes": Choice([(0,), (1,), (2,), (1, 2), None], [(0, 1), (0, 2), (0, 3)]),
    "keep_dims": (False, True),
    "dtype": numeric_dtypes,
    "usual": [{"rank": 3, "axes": (0,)}],
    # An odd number of planes, so that the count of terms is ragged too.
    "tailed": [{"axes": (1,)}, {"axes": (1, 2), "planes": 3}],
    "networks": [
        {"planes": 1, "rows": 197, "columns": 768, "keep_dims": True},
        *(
            {"planes": side, "rows": side, "columns": channels, "rank": 4, "axes": (1, 2)}
            for side, channels in ((7, 1280), (7, 2048), (14, 672), (56, 96))
        ),
    ],
}
_LOGICAL = (kernels.All, kernels.Any)
_NUMERIC = [kind for kind in _REFERENCES if kind not in _LOGICAL]
#: Rows, columns and all, of integers and of floats with the other sign.
_OF_OTHER_VALUES = combined(
    [{"dtype": "int32"}, {"dtype": "float32", "flipped": True}],
    [
        {"axes": (0,), "planes": 2, "rows": 3, "columns": 2053},
        {"axes": (1,), "planes": 3, "rows": 131, "columns": 35},
        {"axes": None, "planes": 3, "rows": 131, "columns": 171},
    ],
)
_EACH_LAYOUT = [
    *EACH_SET_OF_AXES,
    *on_roomy_tensors(combined(*each_of(rank=[4], axes=((0,), (1, 2), (0, 1)), keep_dims=[True]))),
    *combined(TALL_AND_WIDE, *each_of(axes=((0,), (1,)))),
    # Groups of channels, last and first, and axes of which no two can be merged.
    *combined(
        *each_of(axes=((0, 2, 3), (0, 1, 2), (0, 2, 4), (1, 3))),
        [{"rank": 5, "planes": 12, "rows": 6, "columns": 16}],
    ),
    # Many pixels with few channels, and a batch of images with many.
    *({"axes": (1, 2), "planes": 75, "rows": 77, "columns": n} for n in (3, 4)),
    *combined(
        *each_of(columns=(131, 136), keep_dims=(False, True)),
        [{"rank": 4, "axes": (1, 2), "planes": 14, "rows": 7}],
    ),
]


@space(*_NUMERIC, **_FACTORS, listed=_EACH_LAYOUT + _OF_OTHER_VALUES)
@space(*_LOGICAL, **_FACTORS, listed=_EACH_LAYOUT)
def _reduction_call(
    make: Maker,
    kind: Any,
    planes: int,
    rows: int,
    columns: int,
    rank: int,
    axes: Shape | None,
    keep_dims: bool,
    dtype: DType,
    flipped: bool = False,
) -> Example:
    shape = of_rank(rank, planes, rows, columns)
    chosen = tuple(sorted({(-1 - axis) % rank for axis in axes or range(rank)}))
    k = kind(keep_dims, axes and chosen)
    return Example(k, _reduced_values(make, kind, shape, chosen, dtype, flipped))


@space(
    ArgMax,
    ArgMin,
    planes=Size(),
    rows=Size(),
    columns=Size(),
    rank=Choice((3, 2), RANKS[1:2] + RANKS[3:]),
    axis=(-1, -2, 0),
    tailed=[{"axis": -2}],
    listed=[
        *EACH_AXIS,
        *combined(TALL_AND_WIDE, *each_of(axis=(-1, -2))),
        # Indices past 8 bits for each of many pixels, and past 16 bits.
        {"planes": 17, "rows": 17, "columns": 301},
        {"planes": 301, "rows": 17, "columns": 17, "axis": 0},
        {"planes": 1, "rows": 2, "columns": 70001},
        *combined(
            *each_of(axis=(-1, -2), dtype=("float32", "int32")),
            [{"rows": 67, "columns": 131, "close": True}],
        ),
    ],
    dtype=("float32", "int32"),
    networks=[{"planes": 1, "rows": 8, "columns": classes} for classes in (1000, 30522)],
)
def _arg_reduction_call(
    make: Maker, kind: Any, rank: int, axis: int, dtype: DType, close: bool = False, **sizes: int
) -> Example:
    shape, axis = of_rank(rank, **sizes), max(axis, -rank)
    if close:
        return Example(kind(axis), close_together(make.ints(*shape), dtype))
    # Rounded, so that there are ties.
    return Example(kind(axis), _reduced_values(make, kind, shape, (axis % rank,), dtype).round())
