import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Kernel, Shape, splice
from texelflow.kernels import sparse as kernels
from texelflow_conformance._accuracy import Scaled
from texelflow_conformance._entries.factors import HOST_DTYPES, coordinates, picks, terms
from texelflow_conformance._entries.ragged import NONE
from texelflow_conformance._entries.shape import MOVED, OTHER_DTYPES
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Size, of_rank, space


def _filled(k: Kernel, indices: Array, values: Array, shape: Array, default: Array) -> Any:
    cells: list[Any] = []
    contents: list[Any] = []
    went = np.zeros(len(values), int)
    empty = [row not in indices[:, 0] for row in range(shape[0])]
    for row in range(shape[0]):
        if empty[row]:
            cells.append([row] + [0] * (len(shape) - 1))
            contents.append(default.item())
        for i in np.flatnonzero(indices[:, 0] == row):
            went[i] = len(cells)
            cells.append(indices[i])
            contents.append(values[i])
    coordinates = np.array(cells, int).reshape(-1, len(shape))
    return coordinates, np.array(contents, values.dtype), np.array(empty, bool), went


@entry(kernels.SparseFillEmptyRows, reference=_filled, accuracy=MOVED)
def fill_empty_rows(make: Maker, kind: type[Kernel]) -> Iterator[Example]:
    for count, shape in ((6, [9, 4]), (40, [4, 4, 5]), (3, [5]), (0, [3, 2]), (0, [0, 2])):
        indices = make.ints(count, len(shape), low=0, high=4)
        yield Example(kind(), indices, make.spiked(count), shape, -1.5)
    for dtype in OTHER_DTYPES:
        yield Example(kind(), [[2, 1], [0, 1]], make.of(dtype, 2), [4, 2], make.of(dtype))
    for bad in ([[-1, 0]], [[3, 0]], [[0, 2]], [[0]], [0, 0], [[0, 0], [1, 1]]):
        yield Invalid(kind(), bad, [1.0], [3, 2], 0.0)
    yield from (Invalid(kind(), [[0, 0]], [1.0], [3, 2], default) for default in (0, [0.0]))


def _reshaped(k: Kernel, indices: Array, shape: Array, new_shape: Array) -> Any:
    old, new = shape.tolist(), new_shape.tolist()
    new = [math.prod(old) // -math.prod(new) if n == -1 else n for n in new]
    moved = np.zeros((len(indices), len(new)), int)
    for at, target in zip(indices.tolist(), moved, strict=True):
        position = sum(i * math.prod(old[axis + 1 :]) for axis, i in enumerate(at))
        target[:] = [position // math.prod(new[axis + 1 :]) % n for axis, n in enumerate(new)]
    return moved, np.array(new, int)


@entry(kernels.SparseReshape, reference=_reshaped, accuracy=MOVED)
def reshape(make: Maker, kind: type[Kernel]) -> Iterator[Example]:
    for new in ([-1], [6, 10], [2, -1, 1, 5]):
        yield Example(kind(), make.ints(7, 3, low=0, high=3), [3, 4, 5], new)
    yield Example(kind(), [[2**30 - 1, 2**20 - 3]], [2**30, 2**20], [-1, 2**25])
    yield Example(kind(), np.zeros((0, 2), int), [0, 4], [2, -1])
    yield Example(kind(), [[0, 0]], [1, 1], NONE)
    for new in ([5], [-1, -1], [-1, 4], [-1, 0], [-2, -3]):
        yield Invalid(kind(), [[0, 0]], [2, 3], new)
    yield from (Invalid(kind(), bad, [2, 3], [6]) for bad in ([[0, 3]], [[0]]))


def _reduced(k: Kernel, data: Array, indices: Array, ids: Array) -> Any:
    mean = isinstance(k, kernels.SparseSegmentMean)
    y = np.zeros((max(ids, default=-1) + 1, *data.shape[1:]), data.dtype)
    for segment in set(ids):
        rows = data[indices[ids == segment]]
        y[segment] = rows.mean(0) if mean else rows.sum(0)
    return y


@entry(kernels.SparseSegmentSum, kernels.SparseSegmentMean, reference=_reduced, accuracy=Scaled(2))
def segments(make: Maker, kind: type[Kernel]) -> Iterator[Example]:
    ids = [1, 1, 1, 2, 5, 5]
    for data in (make.floats(4), make.spiked(4, 3), make.floats(4, 2, 0), make.ints(4, 2, 5)):
        yield Example(kind(), data, make.ints(6, low=0, high=4), ids)
    yield Example(kind(), make.floats(2, 3), NONE, NONE)
    yield from (Invalid(kind(), make.floats(2), [0, 1], bad) for bad in ([1, 0], [-1, 0], [0]))
    yield from (Invalid(kind(), make.floats(2), bad, [0]) for bad in ([2], [-1], [0.0]))
    yield Invalid(kind(), 1.0, [0], [0])


_EXTENTS = (OneOf(1, 3, 8, 17), OneOf(64, 129, 300))


@space(
    kernels.SparseFillEmptyRows,
    count=Size(),
    rows=_EXTENTS,
    others=((5,), OneOf((), (300,), (4, 3))),
    order=("random", "sorted"),
    dtype=HOST_DTYPES,
)
def _fill_empty_rows_call(
    make: Maker, kind: Any, count: int, rows: int, others: Shape, order: str, dtype: DType
) -> Example:
    shape = (rows, *others)
    indices = coordinates(make, order, shape, count)
    return Example(kind(), indices, make.of(dtype, count), shape, make.of(dtype))


@space(
    kernels.SparseReshape,
    count=Size(longest=257),
    columns=_EXTENTS,
    rank=(2, OneOf(1, 3, 4)),
    new_rank=(OneOf(1, 2), OneOf(3, 4)),
    inferred=(False, True),
)
def _sparse_reshape_call(
    make: Maker, kind: Any, count: int, columns: int, rank: int, new_rank: int, inferred: bool
) -> Example:
    old, new = of_rank(rank, 6, 7, columns), of_rank(new_rank, columns, 6, 7)
    new = splice(new, count % new_rank, -1) if inferred else new
    return Example(kind(), coordinates(make, "random", old, count), old, new)


@space(
    kernels.SparseSegmentSum,
    kernels.SparseSegmentMean,
    count=Size(),
    rows=_EXTENTS,
    segments=_EXTENTS,
    inner=(OneOf((), (3,), (2, 5)), OneOf((8,), (33,), (64,))),
)
def _segments_call(
    make: Maker, kind: Any, count: int, rows: int, segments: int, inner: Shape
) -> Example:
    indices, ids = picks(make, "random", rows, count), picks(make, "sorted", segments, count)
    return Example(kind(), terms(make, "float32", count, rows, *inner), indices, ids)
