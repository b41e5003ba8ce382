from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Shape
from texelflow.kernels.gather import GatherNd, GatherV2, OneHot
from texelflow_conformance._entries.shape import MOVED, OTHER_DTYPES
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker


def _take(x: Array, indices: Array, axis: int, batch: int) -> Any:
    if batch:
        return np.stack(
            [_take(*pair, axis - 1, batch - 1) for pair in zip(x, indices, strict=True)]
        )
    with_zeros = np.concatenate([x, np.zeros_like(x.take([0], axis))], axis)
    return with_zeros.take(np.where((indices < 0) | (indices >= x.shape[axis]), -1, indices), axis)


@entry(
    GatherV2, reference=lambda k, x, i: _take(x, i, k.axis % x.ndim, k.batch_dims), accuracy=MOVED
)
def gather(make: Maker, kind: type[GatherV2]) -> Iterator[Example]:
    calls: list[tuple[Shape, Shape, int, int]] = [
        *(((3, 4, 5), picks, axis, 0) for axis in (0, 1, -1) for picks in ((), (7,), (2, 3))),
        ((2, 3, 4, 5), (2, 6), 2, 1),
        ((2, 3, 4), (2, 3, 2), 2, 2),
        ((2, 5), (2,), 1, 1),
        ((4, 3), (0,), 0, 0),
        ((PAST_TEXTURE_SIDE, 3), (9,), 0, 0),
    ]
    for shape, picks, axis, batch in calls:
        yield Example(
            kind(axis, batch), make.spiked(*shape), make.ints(*picks, low=0, high=shape[axis])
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
    for picks in ((1,), (5, 1), (2, 3, 2), (6, 3), (2, 0)):
        yield Example(kind(), make.spiked(3, 4, 5), make.ints(*picks, low=0, high=3))
    yield from (Example(kind(), make.of(dtype, 2, 5), [[1, 4], [0, 2]]) for dtype in OTHER_DTYPES)
    yield Example(kind(), make.floats(3, 5), [[1, 1], [0, 5], [3, 0], [1, -1]], computed=(1,))
    yield from (
        Invalid(kind(), make.floats(3, 5), indices) for indices in ([[0, 5]], [[0, 0, 0]], 0)
    )


def _one_hot(k: OneHot, indices: Array) -> Any:
    return np.where(indices[..., None] == np.arange(k.depth), k.on_value, k.off_value).astype(
        k.dtype
    )


@entry(OneHot, reference=_one_hot, accuracy=MOVED)
def one_hot(make: Maker, kind: Any) -> Iterator[Example]:
    for depth, shape in enumerate(((), (6,), (2, 3), (0,), (9,)), 1):
        yield Example(kind(depth, 2.5, -1, "float32"), make.ints(*shape, low=-1, high=depth + 1))
    dtypes: tuple[DType, ...] = ("int32", "bool")
    yield from (Example(kind(3, 2**24 + 1, 0, dtype), [2, 0, 7]) for dtype in dtypes)
    yield Invalid(kind(-1), [0])
    yield Invalid(kind(2), [0.0])
