from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, splice
from texelflow.kernels import slicing as kernels
from texelflow_conformance._entries.shape import MOVED, OTHER_DTYPES, RANK_8, moving
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker


def _slice(k: kernels.Slice, x: Array) -> Any:
    x = x[tuple(slice(start, None) for start in np.atleast_1d(k.begin))]
    return x[
        tuple(
            slice(None if n == -1 else n) for n in np.atleast_1d(-1 if k.size is None else k.size)
        )
    ]


@entry(kernels.Slice, reference=_slice, accuracy=MOVED)
def box(make: Maker, kind: type[kernels.Slice]) -> Iterator[Example]:
    yield from moving(
        make,
        *((kind((1, start), (2, 6 - start)), (4, 11)) for start in (1, 0, 2, 3, 4, 5)),
        (kind(1), (3, 2, 5)),
        (kind((0, 1), (2, -1, 2)), (3, 2, 5, 3)),
        (kind((1, 0), (0, 5)), (3, 5)),
        (kind((1, 0, 1, 0, 0, 1, 0, 1)), RANK_8),
        (kind(PAST_TEXTURE_SIDE - 9, 7), (PAST_TEXTURE_SIDE,)),
    )
    yield from (Invalid(kind(*box), make.floats(3)) for box in ((-1, 1), (2, 2), ((0, 0), None)))


@entry(kernels.Reverse, reference=lambda k, x: np.flip(x, k.dims), accuracy=MOVED)
def reverse(make: Maker, kind: type[kernels.Reverse]) -> Iterator[Example]:
    axes = [(kind(dims), (2, 3, 5)) for dims in (-1, 0, (0, 1), None, ())]
    yield from moving(make, *axes, (kind((2, 7)), RANK_8))
    yield Invalid(kind(2), make.floats(2, 3))


def _strided_slice(k: kernels.StridedSlice, x: Array) -> Any:
    def item(i: int) -> Any:
        bit = 1 << i
        start, stop = (
            None if k.begin_mask & bit else k.begin[i],
            None if k.end_mask & bit else k.end[i],
        )
        plain = (
            k.begin[i]
            if k.shrink_axis_mask & bit
            else slice(start, stop, k.strides and k.strides[i])
        )
        return ... if k.ellipsis_mask & bit else None if k.new_axis_mask & bit else plain

    return x[tuple(map(item, range(len(k.begin))))]


@entry(kernels.StridedSlice, reference=_strided_slice, accuracy=MOVED)
def strided_slice(make: Maker, kind: type[kernels.StridedSlice]) -> Iterator[Example]:
    indexings = [
        kind((1, -1, 0), (4, 0, 9), (2, -2, 3)),
        kind((0, 2), (0, -9), (-1, -1), begin_mask=1, end_mask=1),
        kind((0, -2), (0, 0), ellipsis_mask=1, shrink_axis_mask=2),
        kind((-1, 0, 1), (0, 0, 99), (-1, 1, 1), new_axis_mask=2, shrink_axis_mask=1),
        kind((3, 4, 6), (0, 0, 0), shrink_axis_mask=7),
        kind((2,), (1,)),
    ]
    yield from moving(make, *((k, (4, 5, 7)) for k in indexings))
    yield Invalid(kind((0,), (3,), (0,)), make.floats(3))
    yield Invalid(kind((3,), (4,), shrink_axis_mask=1), make.floats(3))
    yield Invalid(kind((0, 0), (1, 1)), make.floats(3))


@entry(kernels.Concat, reference=lambda k, *xs: np.concatenate(xs, k.axis), accuracy=MOVED)
def concat(make: Maker, kind: type[kernels.Concat]) -> Iterator[Example]:
    for axis in range(4):
        for lengths in ((3, 2), (4, 8, 1), (1, 0, 2, 5, 3)):
            yield Example(
                kind(axis), *(make.spiked(*splice((2, 3, 2, 5), axis, n)) for n in lengths)
            )
    yield from (Example(kind(-1), *(make.floats(3) for _ in range(count))) for count in (1, 17, 65))
    yield from (
        Example(kind(1), make.of(dtype, 2, 3), make.of(dtype, 2, 2)) for dtype in OTHER_DTYPES
    )
    yield Example(kind(2), make.floats(*RANK_8), make.floats(*RANK_8))
    yield Invalid(kind(1), make.floats(2, 2), make.floats(1, 2))
    yield Invalid(kind(0), make.floats(2), make.ints(2))


@entry(kernels.Pack, reference=lambda k, *xs: np.stack(xs, k.axis), accuracy=MOVED)
def pack(make: Maker, kind: type[kernels.Pack]) -> Iterator[Example]:
    yield from (Example(kind(axis), *(make.spiked(2, 5) for _ in range(3))) for axis in (0, 1, -1))
    yield from (Example(kind(0), make.of(dtype), make.of(dtype)) for dtype in OTHER_DTYPES)
    yield Invalid(kind(0), make.floats(), make.floats(1))
    yield Invalid(kind(0), make.floats(), make.bools())


@entry(kernels.Unpack, reference=lambda k, x: list(np.moveaxis(x, k.axis, 0)), accuracy=MOVED)
def unpack(make: Maker, kind: type[kernels.Unpack]) -> Iterator[Example]:
    yield from moving(make, *((kind(axis), (2, 3, 5)) for axis in (1, 0, -1)), (kind(0), (1,)))
    yield Invalid(kind(0), make.floats())


def _split(k: kernels.SplitV, x: Array) -> Any:
    sizes = k.num_or_size_splits
    if isinstance(sizes, int):
        return np.split(x, sizes, k.axis)
    rest = x.shape[k.axis] - sum(n for n in sizes if n >= 0)
    return np.split(x, np.cumsum([rest if n < 0 else n for n in sizes])[:-1], k.axis)


@entry(kernels.SplitV, reference=_split, accuracy=MOVED)
def split(make: Maker, kind: type[kernels.SplitV]) -> Iterator[Example]:
    splits = kind((1, -1, 5), -1), kind(3, 1), kind((2, 0, 2), 0), kind(1)
    yield from moving(make, *((k, (4, 9)) for k in splits))
    yield from (Invalid(kind(sizes), make.floats(4)) for sizes in (3, (1, 2), (1, -1, -1), (5, -1)))
