import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Shape
from texelflow.kernels.ragged import RaggedGather, RaggedRange, RaggedTensorToTensor
from texelflow_conformance._entries.factors import HOST_DTYPES, index_shape, picks
from texelflow_conformance._entries.shape import MOVED, OTHER_DTYPES
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Size, space

NONE = np.zeros(0, int)
_OUTER, _INNER = [0, 2, 2, 5], [0, 3, 4, 4, 6, 7]
_BAD_SPLITS = ([1, 7], [0, 5, 3, 7], [0, 9], [0, 6], NONE, [[0, 7]], [0.0, 7.0])


def as_splits(rows: list[Any]) -> Array:
    return np.array([0, *itertools.accumulate(map(len, rows))])


def cut(items: Any, splits: Array) -> list[Any]:
    return [items[start:end] for start, end in itertools.pairwise(splits)]


def _gathered(k: RaggedGather, *inputs: Array) -> Any:
    *nested, values, indices = inputs
    tree: list[Any] = list(range(len(values)))
    for splits in reversed(nested):
        tree = cut(tree, splits)

    def pick(index: Any) -> Any:
        return list(map(pick, index)) if isinstance(index, list) else tree[index]

    level, outputs = pick(indices.tolist()), []
    for _ in range(len(nested) + indices.ndim - 1):
        outputs.append(as_splits(level))
        level = [item for row in level for item in row]
    return *outputs, values[level]


@entry(RaggedGather, reference=_gathered, accuracy=MOVED)
def gather(make: Maker, kind: type[RaggedGather]) -> Iterator[Example]:
    for indices in (2, [2, 1, 0, 2], NONE, [[0, 1], [2, 2], [1, 0]], np.zeros((2, 0, 3), int)):
        yield Example(kind(), _INNER, make.spiked(7), indices)
        yield Example(kind(np.ndim(indices) + 1), _OUTER, _INNER, make.spiked(7, 2), indices)
    yield from (Example(kind(1), _INNER, make.of(dtype, 7), [4, 0]) for dtype in OTHER_DTYPES)
    yield from (Invalid(kind(), splits, make.floats(7), [0]) for splits in _BAD_SPLITS)
    yield from (Invalid(kind(), _INNER, make.floats(7), bad) for bad in ([5], [-1], [0.0]))
    yield Invalid(kind(2), _INNER, make.floats(7), [0])
    yield Invalid(kind(), [0], 1.0, NONE)


def _ranges(k: RaggedRange, *bounds: Array) -> Any:
    rows = [np.arange(*row) for row in np.broadcast(*bounds)]
    return as_splits(rows), np.array([value for row in rows for value in row], bounds[0].dtype)


@entry(RaggedRange, reference=_ranges, accuracy=MOVED)
def ranges(make: Maker, kind: type[RaggedRange]) -> Iterator[Example]:
    yield Example(kind(), make.ints(6), make.ints(6), [1, -1, 2, -3, 20, 1])
    yield Example(kind(), make.ints(4) / 4, 2.5, [0.75, -0.5, 1.0, 0.25])
    yield Example(kind(), 2, 9, 3)
    yield Example(kind(), NONE, 1, 1)
    yield Example(kind(), [-(2**31), 2**31 - 4], 2**31 - 1, [2**30 + 1, 1])
    for bad in ((0, 5, 0), ([0], [1, 2], 1), ([[0]], 1, 1), (0, 1.0, 1), (0.0, np.nan, 1.0)):
        yield Invalid(kind(), *bad)
    yield Invalid(kind(), 0.0, 1e30, 1e-30)


def _dense(k: RaggedTensorToTensor, shape: Array, values: Array, fill: Array, *parts: Array) -> Any:
    places: list[tuple[int, ...]] = []
    fitting: list[int] = []
    for kind, part in zip(k.row_partition_types, parts, strict=True):
        if not fitting:
            fitting.append(int(part) if kind == "FIRST_DIM_SIZE" else len(part) - 1)
            places = [(row,) for row in range(fitting[0])]
        if kind != "FIRST_DIM_SIZE":
            counts = Counter(part.tolist())
            by_ids = [counts[row] for row in range(len(places))]
            lengths = by_ids if kind == "VALUE_ROWIDS" else list(np.diff(part))
            places = [(*at, i) for at, n in zip(places, lengths, strict=True) for i in range(n)]
            fitting.append(max(lengths, default=0))
    wanted = [n if n >= 0 else fit for n, fit in np.broadcast(shape, [*fitting, *values.shape[1:]])]
    y = np.full(wanted, fill, values.dtype)
    for at, value in zip(places, values, strict=True):
        if all(i < n for i, n in zip(at, wanted, strict=False)):
            y[at] = value
    return y


@entry(RaggedTensorToTensor, reference=_dense, accuracy=MOVED)
def to_tensor(make: Maker, kind: Any) -> Iterator[Example]:
    one, two = kind(["ROW_SPLITS"]), kind(["ROW_SPLITS"] * 2)
    by_ids = kind(["FIRST_DIM_SIZE", "VALUE_ROWIDS", "VALUE_ROWIDS"])
    for shape in (-1, [2, -1, 2, 3], [5, 2, 4, -1], [3, 0, 1, 3]):
        values, fill = make.spiked(7, 3), make.floats(3)
        yield Example(two, shape, values, fill, _OUTER, _INNER)
        yield Example(by_ids, shape, values, fill[0], 4, [0, 0, 2, 2, 2], [0, 0, 0, 1, 3, 3, 4])
    for dtype in OTHER_DTYPES:
        yield Example(one, [6, 2], make.of(dtype, 7), make.of(dtype), _INNER)
    yield Example(one, [2, -1], make.floats(0), 1.0, [0])
    yield from (Invalid(one, -1, make.floats(7), 0.0, splits) for splits in _BAD_SPLITS)
    for shape in (3, [2, 2], [2, 2, 4], [2, -2, 3]):
        yield Invalid(one, shape, make.floats(7, 3), 0.0, _INNER)
    yield from (Invalid(one, -1, make.floats(7), bad, _INNER) for bad in (0, [0.0, 1.0]))
    yield from (Invalid(by_ids, -1, [1.0, 2.0], 0.0, 1, [0, 0], ids) for ids in ([1, 0], [0, 2]))
    yield Invalid(kind(["VALUE_ROWIDS"]), -1, [1.0], 0.0, [0])
    yield Invalid(two, -1, make.floats(7), 0.0, _INNER)


#: The longest row.
ROW_LENGTHS = (OneOf(1, 3, 4), OneOf(9, 17, 33))
_NESTED: dict[str, Any] = {
    "rows": Size(longest=257),
    "longest": ROW_LENGTHS,
    "levels": (1, 2),
    "inner": ((), OneOf((1,), (4,), (2, 3))),
    "dtype": HOST_DTYPES,
}


def nested_splits(rows: int, longest: int, levels: int = 1) -> list[Array]:
    """Rows of mixed lengths, some empty. They decide shapes, so no seed changes them."""
    nested = []
    for _ in range(levels):
        lengths = (longest + np.arange(rows) ** 2 * 7 // 3) % (longest + 1)
        nested.append(np.concatenate([[0], lengths.cumsum()]))
        rows, longest = int(lengths.sum()), 2
    return nested


@space(RaggedGather, **_NESTED, count=(OneOf(1, 4, 9), OneOf(32, 130)), index_rank=(1, OneOf(0, 2)))
def _ragged_gather_call(
    make: Maker, kind: Any, inner: Shape, dtype: DType, count: int, index_rank: int, **point: int
) -> Example:
    nested = nested_splits(**point)
    indices = picks(make, "random", point["rows"], *index_shape(index_rank, count))
    return Example(kind(), *nested, make.of(dtype, nested[-1][-1], *inner), indices)


@space(
    RaggedRange,
    rows=Size(longest=257),
    longest=ROW_LENGTHS,
    scalars=((), OneOf((0,), (1,), (2,), (0, 2))),
    dtype=("float32", "int32"),
)
def _ragged_range_call(
    make: Maker, kind: Any, rows: int, longest: int, scalars: Shape, dtype: DType
) -> Example:
    starts, deltas = make.ints(rows), make.random.choice([1, 1, 2, 3, -1, -2], rows)
    limits = (
        starts + deltas * make.ints(rows, low=-1, high=longest + 1) + make.ints(rows, low=0, high=2)
    )
    bounds = [x if dtype == "int32" else x / 4 for x in (starts, limits, deltas)]
    return Example(kind(), *(x[0] if i in scalars else x for i, x in enumerate(bounds)))


@space(RaggedTensorToTensor, **_NESTED, by_ids=(False, True), spare=(None, OneOf(-1, 0, 3)))
def _to_tensor_call(
    make: Maker,
    kind: Any,
    inner: Shape,
    dtype: DType,
    by_ids: bool,
    spare: int | None,
    **point: int,
) -> Example:
    parts, types = nested_splits(**point), ["ROW_SPLITS"] * point["levels"]
    values = make.of(dtype, parts[-1][-1], *inner)
    fitting = [point["rows"], *(np.diff(splits).max() for splits in parts)]
    shape = -1 if spare is None else [*(max(1, n + spare) for n in fitting), *inner]
    if by_ids:
        ids = [np.repeat(np.arange(len(splits) - 1), np.diff(splits)) for splits in parts]
        parts, types = (
            [np.array(point["rows"]), *ids],
            ["FIRST_DIM_SIZE", *["VALUE_ROWIDS"] * len(ids)],
        )
    return Example(kind(types), shape, values, make.of(dtype, *inner), *parts)
