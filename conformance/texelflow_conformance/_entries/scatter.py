import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Shape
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
from texelflow_conformance._entries.factors import (
    DTYPES,
    FEWER_ORDERS,
    INDEX_MATRICES,
    ORDERS,
    coordinates,
    index_shape,
    picks,
    terms,
)
from texelflow_conformance._entries.gather import ADDRESSED, addressed
from texelflow_conformance._entries.shape import MOVED, OTHER_DTYPES
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_LOOP_BUDGET, PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Size, combined, each_of, of_rank, space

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
    binary = k.attributes.get("binary_output")
    added = weights if weights.size and not binary else np.ones(x.shape, weights.dtype)
    batch = x.shape[:-1] if isinstance(k, DenseBincount) else ()
    y = np.zeros((*batch, k.size), weights.dtype)
    for row in np.ndindex(batch):
        bins = y[row].tolist()
        for i, weight in zip(x[row].ravel().tolist(), added[row].ravel().tolist(), strict=True):
            if 0 <= i < k.size:
                bins[i] += weight
        y[row] = bins if y.dtype.kind == "f" else np.array([n % 2**64 for n in bins], np.uint64)
    return y.clip(0, 1) if binary else y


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


@space(
    ScatterNd,
    TensorScatterUpdate,
    **ADDRESSED,
    order=("random", "distinct", OneOf("sorted", "sorted", "run", "same")),
    index_rank=(1, 2),
    networks=[{"count": 12, "length": 1536, "width": 64, "order": "distinct"}],
)
def _scatter_call(
    make: Maker, kind: Any, count: int, index_rank: int, order: str, dtype: DType, **point: int
) -> Example:
    (lengths, inner), entries = addressed(**point), index_shape(index_rank, count)
    indices = coordinates(make, order, lengths, *entries)
    if kind is ScatterNd:
        return Example(kind(lengths + inner), indices, terms(make, dtype, count, *entries, *inner))
    tensor, updates = (make.of(dtype, *outer, *inner) for outer in (lengths, entries))
    return Example(kind(), tensor, indices, updates)


@space(
    SparseToDense,
    count=Size(),
    rows=Size(),
    columns=(OneOf(1, 3, 4, 8), OneOf(17, 32, 64, 129)),
    rank=(2, OneOf(1, 1, 3, 4)),
    order=FEWER_ORDERS,
    one_value=(False, True),
    zero_default=(True, False),
    dtype=DTYPES,
    most=2**16,
)
def _sparse_to_dense_call(
    make: Maker,
    kind: Any,
    count: int,
    rows: int,
    columns: int,
    rank: int,
    order: str,
    one_value: bool,
    zero_default: bool,
    dtype: DType,
) -> Example:
    shape = of_rank(rank, 1 + (rank > 2), rows, columns)
    indices = coordinates(make, order, shape, count)
    values = terms(make, dtype, 1) if one_value else make.of(dtype, count)
    default = np.zeros((), dtype) if zero_default else terms(make, dtype, 1)
    if dtype == "bool" and one_value:
        values = ~default
    return Example(
        kind(shape), indices[:, 0] if rank == 1 and count % 2 else indices, values, default
    )


@space(
    UnsortedSegmentSum,
    count=Size(),
    segments=Size(),
    width=Size(),
    slice_rank=(1, 0, 2),
    index_rank=(1, OneOf(2, 2, 3)),
    order=ORDERS,
    skipped=(False, True),
    dtype=("float32", "int32"),
    most=2**19,
    tailed=[{"slice_rank": 0}],
    listed=[
        *combined(
            *each_of(slice_rank=(0, 1), order=("random", "sorted"), segments=(7, 35, 300)),
            *each_of(skipped=(False, True)),
            [{"count": 259, "width": 35}, {"count": 2048, "width": 4}],
        ),
        *combined([{"segments": 37}], INDEX_MATRICES),
        {"count": 259, "segments": 35, "width": 8, "order": "nearly sorted"},
        # Few segments are used, and yet one is used many times.
        {"count": 67, "segments": 2053, "width": 16, "order": "nearly same"},
    ],
    networks=[
        {"count": 128, "segments": 30522, "width": 4, "index_rank": 2},
        {"count": 512, "segments": 2, "width": 128, "order": "sorted"},
        {"count": 10556, "segments": 2708, "width": 16},
        {"count": 1500, "segments": 300, "width": 1},
    ],
)
def _segment_sum_call(
    make: Maker,
    kind: Any,
    count: int,
    segments: int,
    width: int,
    slice_rank: int,
    index_rank: int,
    order: str,
    skipped: bool,
    dtype: DType,
) -> Example:
    ids = picks(make, order, segments, *index_shape(index_rank, count))
    if skipped:
        ids[make.random.random(ids.shape) < 0.2] = -1
        ids = np.sort(ids, None).reshape(ids.shape) if order == "sorted" else ids
    x = terms(make, dtype, count, *ids.shape, *index_shape(slice_rank, width))
    return Example(kind(segments), x, ids)


@space(
    Bincount,
    DenseBincount,
    count=Size(),
    size=Size(),
    rows=(0, OneOf(1, 2, 3, 4, 5, 8, 17)),
    order=FEWER_ORDERS,
    beyond=(False, True),
    weighted=(False, True),
    binary=lambda kind: (False, True) if kind is DenseBincount else [False],
    dtype=("float32", "int32"),
    most=2**19,
    networks=[{"count": 2048, "size": 256}, {"count": 70000, "size": 2, "order": "same"}],
)
def _bincount_call(
    make: Maker,
    kind: Any,
    count: int,
    size: int,
    rows: int,
    order: str,
    beyond: bool,
    weighted: bool,
    binary: bool,
    dtype: DType,
) -> Example:
    shape = (rows, count) if rows else (count,)
    x = picks(make, order, size + beyond * (1 + size // 4), *shape)
    weights = terms(make, dtype, x.size, *shape) if weighted else make.of(dtype, 0)
    return Example(kind(size, True) if binary else kind(size), x, weights)
