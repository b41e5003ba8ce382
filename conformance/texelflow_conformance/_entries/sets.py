import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Shape
from texelflow.kernels.sets import BroadcastArgs, Unique
from texelflow_conformance._entries.factors import HOST_DTYPES, picks
from texelflow_conformance._entries.shape import MOVED, OTHER_DTYPES
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Size, space


def _unique(k: Unique, x: Array) -> Any:
    slices = np.moveaxis(x, k.axis, 0).tolist()
    first = sorted({slices.index(item) for item in slices})
    codes = [first.index(slices.index(item)) for item in slices]
    return x.take(np.array(first, int), k.axis), np.array(codes, int)


@entry(Unique, reference=_unique, accuracy=MOVED)
def unique(make: Maker, kind: type[Unique]) -> Iterator[Example]:
    for shape, axis in (((20,), 0), ((0,), 0), ((20, 2), 0), ((2, 30, 1), 1), ((0, 3), -1)):
        yield Example(kind(axis), make.whole(*shape))
    yield Example(kind(), [-0.0, np.inf, 0.0, -np.inf, np.inf])
    for dtype in OTHER_DTYPES:
        yield Example(kind(), make.of(dtype, 4, 2)[[3, 0, 3, 1, 0]])
    yield Example(kind(), [2**24 + 1, 2**24, 2**24 + 1])
    yield Invalid(kind(), 1.0)
    yield Invalid(kind(1), [1.0])


def _broadcast(k: BroadcastArgs, s0: Array, s1: Array) -> Any:
    pairs = itertools.zip_longest(s0[::-1], s1[::-1], fillvalue=1)
    return np.array([b if a == 1 else a for a, b in pairs][::-1], int)


@entry(BroadcastArgs, reference=_broadcast, accuracy=MOVED)
def broadcast_args(make: Maker, kind: type[BroadcastArgs]) -> Iterator[Example]:
    for shapes in (
        ([], []),
        ([], [2, 3]),
        ([4, 1, 3], [5, 1]),
        ([1, 0], [0, 1]),
        ([6, -1], [3, 1, 1]),
    ):
        yield Example(kind(), *(np.array(shape, int) for shape in shapes))
    yield Invalid(kind(), [-2], [1])
    for bad in ([2], [-1], [[3]], [3.0]):
        yield Invalid(kind(), bad, [3])


@space(
    Unique,
    length=Size(longest=257),
    kinds=(OneOf(2, 5, 17), OneOf(100, 300)),
    others=((), OneOf((1,), (4,), (2, 3))),
    dtype=HOST_DTYPES,
)
def _unique_call(
    make: Maker, kind: Any, length: int, kinds: int, others: Shape, dtype: DType
) -> Example:
    table = make.floats(kinds, *others) if dtype == "float32" else make.of(dtype, kinds, *others)
    axis = length % table.ndim
    return Example(kind(axis), np.moveaxis(table[picks(make, "random", kinds, length)], 0, axis))


@space(BroadcastArgs, first=Size(longest=8), second=Size(longest=8))
def _broadcast_args_call(make: Maker, kind: Any, first: int, second: int) -> Example:
    lengths = make.ints(8, low=2, high=300)
    return Example(kind(), *(np.where(make.bools(n), lengths[-n:], 1) for n in (first, second)))
