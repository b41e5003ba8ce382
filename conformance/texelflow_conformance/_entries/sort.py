import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Shape
from texelflow.kernels.sort import LowerBound, Search, SearchSorted, TopK, UpperBound
from texelflow_conformance._accuracy import Exact, Statistical
from texelflow_conformance._entries.factors import index_shape
from texelflow_conformance._entries.patterns import close_together
from texelflow_conformance._entries.shape import MOVED
from texelflow_conformance._entry import Example, Invalid, entry, widened
from texelflow_conformance._maker import (
    PAST_LOOP_BUDGET,
    PAST_TEXTURE_SIDE,
    SPECIAL_FLOATS,
    SPECIAL_INTS,
    Maker,
)
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Size, combined, each_of, space


def _keys(x: Array) -> Array:
    """In the order of the elements. Widened values leave room for NaN above infinity."""
    return np.nan_to_num(x, nan=2e300, posinf=1e300, neginf=-1e300)


def _largest(k: TopK, x: Array) -> Any:
    indices = np.argsort(~x if x.dtype.kind in "iu" else -_keys(x), kind="stable")[..., : k.k]
    return np.take_along_axis(x, indices, -1), indices


@entry(TopK, reference=_largest, accuracy=MOVED)
def topk(make: Maker, kind: type[TopK]) -> Iterator[Example]:
    calls: list[tuple[Shape, int]] = [
        *(((3, length), length) for length in (1, 2, 3, 4, 5, 16, 17, 32, 33, 130)),
        *(((2, 3, 100), k) for k in (0, 1, 3, 4, 5, 16, 17, 40)),
        ((0, 4), 2),
        ((0,), 0),
        ((2, 1, 3, 2, 1, 2, 2, 3), 2),
        *make.more(((PAST_TEXTURE_SIDE,), PAST_TEXTURE_SIDE), ((PAST_TEXTURE_SIDE, 3), 2)),
    ]
    for shape, k in calls:  # Few distinct values, so that there are ties.
        yield Example(kind(k), make.ints(*shape) / 2)
    for specials in (np.append(SPECIAL_FLOATS, -SPECIAL_FLOATS[:1]), SPECIAL_INTS):
        twice = make.random.permutation(np.tile(specials, 2))
        yield from (Example(kind(k), twice) for k in (1, 6, twice.size))
    yield Example(kind(19), np.full(19, -(2**31)))
    yield Example(kind(7), make.ints(3, 40) + 2**30)
    yield Example(kind(5), make.floats(PAST_LOOP_BUDGET))
    yield Example(kind(4100), make.ints(4100))
    yield from (Invalid(kind(k), make.floats(2, 3)) for k in (-1, 4))
    yield Invalid(kind(1), 1.0)
    yield Invalid(kind(1), make.of("complex64", 3))


def _count_before(k: Search, sequence: Array, values: Array) -> Any:
    right = isinstance(k, UpperBound) or k.attributes.get("side") == "right"
    before = np.less_equal if right else np.less
    return before(_keys(sequence)[..., None, :], _keys(values)[..., None]).sum(-1)


@entry(SearchSorted, LowerBound, UpperBound, reference=_count_before, accuracy=Exact())
def search(make: Maker, kind: Any) -> Iterator[Example]:
    calls: list[tuple[Shape, int, int]] = [
        *(((3,), length, 6 - length) for length in range(7)),
        *(((), length, 30) for length in (15, 16, 17)),
        ((0,), 3, 2),
        ((2, 1, 3, 2, 1, 2, 2), 5, 3),
    ]
    for k in [kind("left"), kind("right")] if kind is SearchSorted else [kind()]:
        for batch, length, count in calls:
            yield Example(k, np.sort(make.ints(*batch, length) / 2), make.ints(*batch, count) / 2)
        for specials in (SPECIAL_FLOATS, SPECIAL_INTS):
            rows = np.tile(specials, (2, 2))
            yield from (Example(k, np.sort(x), x) for x in (rows, rows[0]))
        yield Example(k, np.sort(make.ints(2, 9)) + 2**30, make.ints(2, 9) + 2**30)
        yield Example(k, np.sort(make.floats(PAST_TEXTURE_SIDE)), make.spiked(9))
    yield Invalid(kind(), make.floats(2, 3), make.floats(3, 3))
    yield Invalid(kind(), make.floats(1, 3), make.ints(1, 3))
    yield Invalid(kind(), 1.0, 1.0)


class _AnyOrder(Statistical):
    """TopK without `sorted`: the right elements, each beside its index."""

    def objection(self, k: Any, inputs: Sequence[Array], outputs: Sequence[Array]) -> str | None:
        x, (values, indices) = inputs[0], outputs
        if not np.array_equal(np.sort(indices), np.sort(_largest(k, widened(x))[1])):
            return f"the indices are not those of the {k.k} largest elements, in any order"
        if not np.array_equal(values, np.take_along_axis(x, indices, -1), equal_nan=True):
            return "the values are not those at the indices"
        return None


def _ranked(make: Maker, dtype: DType, values: str, *shape: int) -> Array:
    if values == "special":
        return make.of(dtype, *shape)
    spread = max(2, shape[-1] // 6) if values == "tied" else 2**13
    x = make.ints(*shape, low=-spread, high=0 if values == "negative" else spread)
    if values in ("rising", "falling"):
        x = np.sort(x)[..., :: 1 if values == "rising" else -1]
    if values == "spread" and x.size > shape[-1]:  # In one row, the largest are neighbours.
        x.reshape(-1, shape[-1])[-1].sort()
    if values == "close":
        return close_together(x, dtype)
    return x if dtype == "int32" else x / 64


@space(
    TopK,
    rows=Size(),
    length=Size(),
    # A negative k counts back from the length, and a fraction is a share of it.
    k=(
        1,
        OneOf(2, 3, 4, 5),
        OneOf(7, 8, 10, 16, 17, 32, 33, 64, 100),
        OneOf(0.25, 0.5, 0.75, -1),
        1.0,
    ),
    values=("spread", "tied", OneOf("special", "close"), OneOf("negative", "rising", "falling")),
    rank=(2, OneOf(1, 3, 4)),
    in_order=(True, False),
    dtype=("float32", "int32"),
    most=2**14 + 2**9,
    crossed=[
        *each_of(k=(2, 5, 8, 9, 16, 17, 32, 33, 64, 65), length=(129, 257, 1025)),
        [{"rows": 3, "values": "spread"}, {"rows": 2, "values": "rising"}],
    ],
    # A selection by digits, or by a threshold, depends on the values.
    listed=combined(
        *each_of(values=("negative", "tied", "special", "close"), dtype=("float32", "int32")),
        [{"rows": 2, "length": n, "k": k} for n, k in ((4099, 5), (1025, 65))],
    ),
    networks=[
        {"rows": rows, "length": length, "k": k, "values": values}
        for rows, length, k in (
            *((8, 1000, 5), (1, 50257, 50), (1, 8400, 300), (512, 8, 2)),
            (2, 50257, 1),
        )
        for values in ("spread", "tied", "rising")
    ],
)
def _topk_call(
    make: Maker,
    kind: Any,
    rows: int,
    length: int,
    k: float,
    values: str,
    rank: int,
    in_order: bool,
    dtype: DType,
) -> Example:
    count = math.ceil(k * length) if isinstance(k, float) else length + k if k < 0 else k
    x = _ranked(make, dtype, values, *index_shape(rank - 1, rows), length)
    accuracy = None if in_order else _AnyOrder()
    return Example(kind(min(max(count, 1), length), in_order), x, accuracy=accuracy)


@space(
    SearchSorted,
    LowerBound,
    UpperBound,
    rows=Size(longest=257),
    length=Size(),
    count=Size(),
    rank=(2, OneOf(1, 3)),
    values=("spread", "tied", OneOf("special", "close")),
    sorted_values=(False, True),
    side=lambda kind: [("left",), ("right",)] if kind is SearchSorted else [()],
    dtype=("float32", "int32"),
    most=2**17,
    # Many searches of a table in blocks, whose ends fall among equal values.
    listed=combined(*each_of(rows=[2], length=(300, 2053), count=[515], values=("tied", "close"))),
)
def _search_call(
    make: Maker,
    kind: Any,
    rows: int,
    length: int,
    count: int,
    rank: int,
    values: str,
    sorted_values: bool,
    side: tuple[str, ...],
    dtype: DType,
) -> Example:
    batch = index_shape(rank - 1, rows)
    sequence, others = np.split(_ranked(make, dtype, values, *batch, length + count), [length], -1)
    members = np.take_along_axis(sequence, make.ints(*batch, count, low=0, high=length), -1)
    sought = np.where(make.bools(*batch, count), members, others)
    return Example(kind(*side), np.sort(sequence), np.sort(sought) if sorted_values else sought)
