from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Kernel, Shape
from texelflow.kernels.gather import GatherNd, GatherV2, OneHot
from texelflow_conformance._entries.factors import (
    DTYPES,
    INDEX_MATRICES,
    INDEX_PATTERNS,
    ORDERS,
    coordinates,
    index_shape,
    picks,
    spelled,
)
from texelflow_conformance._entries.shape import MOVED, OTHER_DTYPES
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Choice, Size, combined, each_of, space


def _take(x: Array, indices: Array, axis: int, batch: int) -> Any:
    if batch:
        return np.stack(
            [_take(*pair, axis - 1, batch - 1) for pair in zip(x, indices, strict=True)]
        )
    with_zeros = np.concatenate([x, np.zeros_like(x.take([0], axis))], axis)
    return with_zeros.take(np.where((indices < 0) | (indices >= x.shape[axis]), -1, indices), axis)


def _gathered(k: GatherV2, x: Array, indices: Array) -> Any:
    return _take(x, indices, k.axis % x.ndim, len(indices.shape[: k.batch_dims]))


@entry(GatherV2, reference=_gathered, accuracy=MOVED)
def gather(make: Maker, kind: type[GatherV2]) -> Iterator[Example]:
    calls: list[tuple[Shape, Shape, int, int]] = [
        *(((3, 4, 5), entries, axis, 0) for axis in (0, 1, -1) for entries in ((), (7,), (2, 3))),
        ((2, 3, 4, 5), (2, 6), 2, 1),
        ((2, 3, 4), (2, 3, 2), 2, 2),
        ((2, 5), (2,), 1, 1),
        ((4, 3), (0,), 0, 0),
        ((PAST_TEXTURE_SIDE, 3), (9,), 0, 0),
    ]
    for shape, entries, axis, batch in calls:
        yield Example(
            kind(axis, batch), make.spiked(*shape), make.ints(*entries, low=0, high=shape[axis])
        )
    yield from (Example(kind(1), make.of(dtype, 2, 5), [4, 0, 4]) for dtype in OTHER_DTYPES)
    for axis in (0, 1):
        yield Example(kind(axis), make.floats(5, 5), [2, 5, -1, 2**31 - 1, 0], computed=(1,))
    yield from (Invalid(kind(), make.floats(3), indices) for indices in ([3], [-1], [0.0]))
    yield Invalid(kind(1, 1), make.floats(2, 3), [[0], [1], [2]])


def _gather_nd(k: GatherNd, params: Array, indices: Array) -> Any:
    depth = indices.shape[-1]
    y = np.zeros(indices.shape[:-1] + params.shape[depth:], params.dtype)
    for at in np.ndindex(indices.shape[:-1]):
        if all(0 <= i < n for i, n in zip(indices[at], params.shape, strict=False)):
            y[at] = params[tuple(indices[at])]
    return y


@entry(GatherNd, reference=_gather_nd, accuracy=MOVED)
def gather_nd(make: Maker, kind: type[GatherNd]) -> Iterator[Example]:
    for entries in ((1,), (5, 1), (2, 3, 2), (6, 3), (2, 0)):
        yield Example(kind(), make.spiked(3, 4, 5), make.ints(*entries, low=0, high=3))
    yield from (Example(kind(), make.of(dtype, 2, 5), [[1, 4], [0, 2]]) for dtype in OTHER_DTYPES)
    yield Example(kind(), make.floats(3, 5), [[1, 1], [0, 5], [3, 0], [1, -1]], computed=(1,))
    yield from (
        Invalid(kind(), make.floats(3, 5), indices) for indices in ([[0, 5]], [[0, 0, 0]], 0)
    )


def _one_hot(k: OneHot, indices: Array) -> Any:
    on, off = (np.array(value).astype(k.dtype) for value in (k.on_value, k.off_value))
    return np.where(indices[..., None] == np.arange(k.depth), on, off)


@entry(OneHot, reference=_one_hot, accuracy=MOVED)
def one_hot(make: Maker, kind: Any) -> Iterator[Example]:
    for depth, shape in enumerate(((), (6,), (2, 3), (0,), (9,)), 1):
        yield Example(kind(depth, 2.5, -1, "float32"), make.ints(*shape, low=-1, high=depth + 1))
    dtypes: tuple[DType, ...] = ("int32", "bool")
    yield from (Example(kind(3, 2**24 + 1, 0, dtype), [2, 0, 7]) for dtype in dtypes)
    yield Invalid(kind(-1), [0])
    yield Invalid(kind(2), [0.0])


_INDEX_RANKS = (1, 2, OneOf(0, 3))


def _straying(make: Maker, k: Kernel, x: Array, indices: Array, length: int) -> Example:
    """For a third of the lengths some indices are out of range, and so come from the backend."""
    if length % 3 or x.dtype == object:
        return Example(k, x, indices)
    outside = make.random.choice([-1, -length, length, length + 1, 2**31 - 1], indices.shape)
    indices = np.where(make.random.random(indices.shape) < 0.2, outside, indices)
    return Example(k, x, indices, computed=(1,))


@space(
    GatherV2,
    count=Size(),
    length=Size(),
    width=Size(),
    # The axes before and after the one that is indexed, of which one has the width.
    layout=("rows", "columns", "middle", OneOf("vector", "planes", "last of three")),
    batch_dims=Choice([0, 1], [2, -1]),
    index_rank=_INDEX_RANKS,
    order=ORDERS,
    dtype=DTYPES,
    most=2**19,
    tailed=[{"layout": "columns"}, {"layout": "middle"}],
    listed=[
        *combined(
            *each_of(layout=("channels first", "channels last")),
            [{"count": n, "length": n + 8, "width": 2 * n + 8} for n in (16, 17)],
        ),
        # Tables that fit a register, and those past 8 and 16 bits, signed and not.
        *combined(
            *each_of(layout=("rows", "columns"), batch_dims=(0, 1)),
            [{"count": 35, "length": n, "width": 19} for n in (8, 13, 16, 203, 301)],
        ),
        *combined(
            *each_of(layout=("rows", "vector"), length=(60000, 100003)),
            [{"count": 259, "width": 4}],
        ),
        *combined(
            *each_of(layout=("rows", "columns", "middle"), batch_dims=(0, 1), length=[37]),
            INDEX_MATRICES,
        ),
        *combined(*each_of(layout=("rows", "columns")), INDEX_PATTERNS),
    ],
    networks=[
        {"count": 128, "length": 30522, "width": 8, "index_rank": 2},
        {"count": 16, "length": 50257, "width": 16},
        {"count": 64, "length": 512, "width": 768, "order": "run", "index_rank": 2},
        {"count": 1, "length": 197, "width": 192, "layout": "middle", "index_rank": 0},
        {"count": 2401, "length": 169, "width": 3},
        {"count": 100, "length": 8400, "width": 4, "batch_dims": 1},
    ],
)
def _gather_call(
    make: Maker,
    kind: Any,
    count: int,
    length: int,
    width: int,
    layout: str,
    batch_dims: int,
    index_rank: int,
    order: str,
    dtype: DType,
) -> Example:
    layouts: dict[str, tuple[Shape, Shape]] = {
        "rows": ((), (width,)),
        "columns": ((width,), ()),
        "middle": ((2,), (width,)),
        "vector": ((), ()),
        "planes": ((), index_shape(2, width)),
        "last of three": (index_shape(2, width), ()),
        "channels first": ((2,), index_shape(2, width)),
        "channels last": ((2, *index_shape(2, width)), ()),
    }
    outer, inner = layouts[layout]
    batch, entries = (2, 3)[: abs(batch_dims)], index_shape(index_rank, count)
    # Each row has indices of its own, as after a sort. For half of the widths they are the batch.
    by_row = bool(batch) and layout == "columns"
    x = make.of(dtype, *batch[by_row * width % 2 :], *outer, length, *inner)
    if batch_dims < 0:
        batch_dims = -len(entries) or 1
    if by_row:
        batch, batch_dims = x.shape[:-1], x.ndim - 1
    k = kind(spelled(-1 - len(inner), x.shape), batch_dims)
    return _straying(make, k, x, picks(make, order, length, *batch, *entries), length)


#: A table of `length` slices, and `count` coordinates in it.
ADDRESSED: dict[str, Any] = {
    "count": Size(),
    "length": Size(),
    "width": Size(),
    "depth": (1, OneOf(2, 2, 3, 4)),
    "slice_rank": (OneOf(1, 1, 2), 0),
    "dtype": DTYPES,
    "most": 2**18,
    "tailed": [{"depth": 2, "slice_rank": 1}],
    "listed": combined(*each_of(depth=(1, 2), length=[37]), INDEX_MATRICES) + INDEX_PATTERNS,
}


def addressed(length: int, width: int, depth: int, slice_rank: int) -> tuple[Shape, Shape]:
    """The axes that coordinates run over, and those of a slice."""
    lengths = (length, min(width, 64) if slice_rank == 0 else 2, 3, 2)[:depth]
    return lengths[:: 1 if width % 2 else -1], index_shape(slice_rank, width)


@space(
    GatherNd,
    **ADDRESSED,
    order=ORDERS,
    index_rank=_INDEX_RANKS,
    networks=[{"count": 100, "length": 8400, "width": 4, "depth": 2, "index_rank": 2}],
)
def _gather_nd_call(
    make: Maker, kind: Any, count: int, index_rank: int, order: str, dtype: DType, **point: int
) -> Example:
    lengths, inner = addressed(**point)
    indices = coordinates(make, order, lengths, *index_shape(index_rank, count))
    return _straying(make, kind(), make.of(dtype, *lengths, *inner), indices, point["length"])


@space(
    OneHot,
    count=Size(),
    depth=Size(),
    index_rank=_INDEX_RANKS,
    values=((1, 0), OneOf((5, 0), (1, -1), (0, 1), (2.5, 0.125))),
    strays=(False, True),
    dtype=DTYPES,
    networks=[{"count": 32, "depth": 1000}, {"count": 4, "depth": 30522}],
)
def _one_hot_call(
    make: Maker,
    kind: Any,
    count: int,
    depth: int,
    index_rank: int,
    values: tuple[float, float],
    strays: bool,
    dtype: DType,
) -> Example:
    indices = picks(make, "random", depth, *index_shape(index_rank, count))
    if strays:
        outside = make.random.choice([-1, -depth, depth, depth + 256], indices.shape)
        indices = np.where(make.random.random(indices.shape) < 0.25, outside, indices)
    on, off = values if dtype == "float32" else map(int, values)
    return Example(kind(depth, on, off, dtype), indices)
