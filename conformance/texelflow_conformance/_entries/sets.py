import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.sets import BroadcastArgs, Unique
from texelflow_conformance._entries.shape import MOVED, OTHER_DTYPES
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import Maker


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
