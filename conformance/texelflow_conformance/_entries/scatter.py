import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Shape
from texelflow.kernels.scatter import (
    Bincount,
    Counting,
    DenseBincount,
    ScatterNd,
    SparseToDense,
    TensorScatterUpdate,
    UnsortedSegmentSum,
)
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entries.shape import MOVED, OTHER_DTYPES
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_LOOP_BUDGET, PAST_TEXTURE_SIDE, Maker

#: The output's shape, the shape of the entries, and the coordinates in each.
_PLACES: list[tuple[Shape, Shape, int]] = [
    *(((4, columns), (6,), 1) for columns in range(1, 6)),
    ((7,), (20,), 1),
    ((3, 4, 5), (2, 3), 2),
    ((3, 4, 5), (70,), 3),
    ((2, 3), (2,), 0),
    ((4, 3), (0,), 1),
    ((4, 0), (2,), 1),
    ((2, 1, 3, 2, 1, 2, 2, 3), (5,), 4),
    ((PAST_TEXTURE_SIDE, 2), (9,), 1),
]
#: For a shape of (3, 5). Some would land inside it, were they flattened unchecked.
_STRAYS = [[1, 1], [0, 5], [3, 0], [1, -1], [-(2**31), 0], [2**31 - 1, 2], [2, 4]]
_STRAY_ROWS = [3, 1, -1, -(2**31), 2**31 - 1, 2]


def _coordinates(make: Maker, lengths: Shape, entries: Shape) -> Array:
    return (make.random.random((*entries, len(lengths))) * lengths).astype(np.int32)


def _scattered(y: Array, indices: Array, updates: Array, add: bool) -> Array:
    indices = indices.reshape(-1, 1) if indices.ndim < 2 else indices
    for at in np.ndindex(indices.shape[:-1]):
        place = tuple(indices[at])
        if all(0 <= i < n for i, n in zip(place, y.shape, strict=False)):
            y[place] = y[place] + updates[at] if add else updates[at]
    return y


@entry(
    ScatterNd,
    reference=lambda k, i, updates: _scattered(np.zeros(k.shape, updates.dtype), i, updates, True),
    accuracy=Scaled(16),
)
def scatter_nd(make: Maker, kind: type[ScatterNd]) -> Iterator[Example]:
    for shape, entries, depth in _PLACES:
        indices = _coordinates(make, shape[:depth], entries)
        yield Example(kind(shape), indices, make.spiked(*entries, *shape[depth:]))
    for dtype in OTHER_DTYPES[:3]:
        yield Example(kind((5, 3)), [4, 0, 4], make.of(dtype, 3, 3))
    yield Example(kind((3, 5)), _STRAYS, make.floats(7), computed=(0,))
    yield Example(kind((3, 5)), _STRAY_ROWS, make.floats(6, 5), computed=(0,))
    for stray in ([[0, 5]], [[-1, 0]], [[0, 0, 0]], [[0.0, 0.0]], [0], 0):
        yield Invalid(kind((3, 5)), stray, [1.0])
    yield Invalid(kind((-1,)), [0], [1.0])


@entry(
    TensorScatterUpdate,
    reference=lambda k, tensor, i, updates: _scattered(tensor.copy(), i, updates, False),
    accuracy=MOVED,
)
def tensor_scatter_update(make: Maker, kind: type[TensorScatterUpdate]) -> Iterator[Example]:
    for shape, entries, depth in _PLACES:
        indices = _coordinates(make, shape[:depth], entries)
        yield Example(kind(), make.spiked(*shape), indices, make.spiked(*entries, *shape[depth:]))
    for dtype in OTHER_DTYPES:
        yield Example(kind(), make.of(dtype, 5, 3), [4, 1, 4], make.of(dtype, 3, 3))
    x = make.floats(3, 5)
    yield Example(kind(), x, _STRAYS, make.floats(7), computed=(1,))
    yield Example(kind(), x, _STRAY_ROWS, make.floats(6, 5), computed=(1,))
    yield from (Invalid(kind(), x, stray, [1.0]) for stray in ([[0, 5]], [[0, 0, 0]], [0]))
    yield Invalid(kind(), x, [[0, 0]], [1])


def _dense(k: SparseToDense, indices: Array, values: Array, default: Array) -> Any:
    y = np.broadcast_to(default, k.output_shape).copy()
    return _scattered(y, indices, np.broadcast_to(values, indices.shape[:1] or 1), False)


@entry(SparseToDense, reference=_dense, accuracy=MOVED)
def sparse_to_dense(make: Maker, kind: type[SparseToDense]) -> Iterator[Example]:
    for shape, entries, _ in _PLACES:
        count = math.prod(entries) if all(shape) else 0
        yield Example(kind(shape), _coordinates(make, shape, (count,)), make.spiked(count), -1.5)
    for dtype in OTHER_DTYPES:
        yield Example(kind((2, 3)), [[1, 2], [0, 1]], make.of(dtype, 2), make.of(dtype))
        yield Example(kind((5,)), [3, 0], make.of(dtype), make.of(dtype))
    yield Example(kind((4,)), 2, 7.0, np.nan)
    yield Example(kind((3, 5)), _STRAYS, make.floats(7), 9.0, computed=(0,))
    for stray in ([[0, 5]], [[-1, 0]], [0], [[[0, 0]]]):
        yield Invalid(kind((3, 5)), stray, 1.0, 0.0)
    yield Invalid(kind((3,)), 3, 1.0, 0.0)
    yield Invalid(kind((3,)), [0, 1], [1.0], 0.0)
    yield from (Invalid(kind((3,)), [0], [1.0], default) for default in (0, [0.0]))


def _segment_sums(k: UnsortedSegmentSum, x: Array, ids: Array) -> Any:
    y = np.zeros((k.num_segments, *x.shape[ids.ndim :]), x.dtype)
    for segment in set(ids.ravel().tolist()) & set(range(k.num_segments)):
        y[segment] = x[ids == segment].sum(0)
    return y


@entry(UnsortedSegmentSum, reference=_segment_sums, accuracy=Scaled(16))
def unsorted_segment_sum(make: Maker, kind: type[UnsortedSegmentSum]) -> Iterator[Example]:
    calls: list[tuple[Shape, Shape, int]] = [
        *(((9,), (columns,), 4) for columns in range(1, 6)),
        *(((count,), (), 2) for count in (1, 16, 17, 63, 64, 65, 128, 300)),
        ((), (3,), 2),
        ((5, 3), (), 7),
        ((20, 7), (2, 3, 5), 3),
        ((2, 1, 3), (2, 1, 2, 2, 3), 4),
        ((0,), (3,), 2),
        ((3,), (0,), 2),
        ((3,), (2,), 0),
        ((40,), (2,), PAST_TEXTURE_SIDE),
    ]
    for entries, inner, count in calls:
        ids = make.ints(*entries, low=-1, high=count)
        yield Example(kind(count), make.floats(*entries, *inner), ids)
    # What one segment holds must not show in its neighbours.
    ids = make.ints(600, low=-1, high=7)
    poison = np.array([1, np.nan, 1, 1e30, 1, np.inf, 1, np.nan])[ids]
    yield Example(kind(7), make.floats(600) * poison, ids)
    for shape in ((150,), (150, 3)):
        yield Example(kind(2), make.of("int32", *shape), make.ints(150, low=0, high=2))
    yield Example(kind(2), make.of("complex64", 5, 3), [1, 0, 1, -1, 1])
    yield Example(kind(3), make.floats(76, 2), _STRAY_ROWS + [3] * 70, computed=(1,))
    for count in (4159, 4160):
        yield Example(kind(2), make.whole(count, 5), np.ones(count, np.int32), accuracy=Exact())
    for count in (PAST_TEXTURE_SIDE, *make.more(PAST_LOOP_BUDGET, 2**20)):
        ids = np.where(make.random.random(count) < 0.01, make.ints(count, low=0, high=3), 1)
        yield Example(kind(3), make.whole(count), ids, accuracy=Exact())
    yield from (Invalid(kind(2), [1.0, 2.0], ids) for ids in ([0, 2], [0], [0.0, 1.0], [[0, 1]]))
    yield Invalid(kind(-1), [1.0], [-2])


def _counts(k: Counting, x: Array, weights: Array) -> Any:
    terms = weights if weights.size else np.ones(x.shape, weights.dtype)
    hits = x[..., None] == np.arange(k.size)
    axes = x.ndim - 1 if isinstance(k, DenseBincount) else tuple(range(x.ndim))
    if k.attributes.get("binary_output"):
        return hits.any(axes).astype(weights.dtype)
    return np.where(hits, terms[..., None], 0).sum(axes)


@entry(Bincount, DenseBincount, reference=_counts, accuracy=Scaled(16))
def bincount(make: Maker, kind: Any) -> Iterator[Example]:
    no_floats, no_ints = make.floats(0), make.ints(0)
    for size, shape in enumerate(((3,), (9,), (3, 7), (0,), (2, 0), (2, 70), (0, 3))):
        x = make.ints(*shape, low=0, high=size + 2)
        for weights in (no_floats, no_ints, make.spiked(*shape), make.of("int32", *shape)):
            yield Example(kind(size), x, weights)
        if kind is DenseBincount:
            yield Example(kind(size, True), x, make.floats(*shape) if size % 2 else no_ints)
    yield Example(kind(3), [_STRAY_ROWS] * 2, no_ints, computed=(0,))
    for count in (5000, *make.more(PAST_LOOP_BUDGET)):
        yield Example(kind(2), make.ints(count, low=0, high=3), no_floats, accuracy=Exact())
    yield (Example if kind is Bincount else Invalid)(kind(3), np.ones((2, 2, 2), int), no_ints)
    yield from (Invalid(kind(3), x, no_floats) for x in ([-1], [1.0]))
    yield Invalid(kind(3), [0, 1], [1.0])
    yield Invalid(kind(-1), [0], no_floats)
