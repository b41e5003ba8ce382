import bisect
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Shape
from texelflow.kernels.sort import LowerBound, Search, SearchSorted, TopK, UpperBound
from texelflow_conformance._accuracy import Exact
from texelflow_conformance._entries.shape import MOVED
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import (
    PAST_LOOP_BUDGET,
    PAST_TEXTURE_SIDE,
    SPECIAL_FLOATS,
    SPECIAL_INTS,
    Maker,
)


def _keys(row: Array) -> list[tuple[bool, float]]:
    return [(True, 0) if math.isnan(value) else (False, value) for value in row.tolist()]


def _largest(k: TopK, x: Array) -> Any:
    indices = np.zeros((*x.shape[:-1], k.k), np.int64)
    for at in np.ndindex(x.shape[:-1]):
        keys = _keys(x[at])
        indices[at] = sorted(range(len(keys)), key=keys.__getitem__, reverse=True)[: k.k]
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
    yield from (Invalid(kind(k), make.floats(2, 3)) for k in (-1, 4))
    yield Invalid(kind(1), 1.0)
    yield Invalid(kind(1), make.of("complex64", 3))


def _bisected(k: Search, sequence: Array, values: Array) -> Any:
    right = isinstance(k, UpperBound) or k.attributes.get("side") == "right"
    find, y = bisect.bisect_right if right else bisect.bisect_left, np.zeros(values.shape, np.int64)
    for at in np.ndindex(values.shape[:-1]):
        keys = _keys(sequence[at])
        y[at] = [find(keys, key) for key in _keys(values[at])]
    return y


@entry(SearchSorted, LowerBound, UpperBound, reference=_bisected, accuracy=Exact())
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
