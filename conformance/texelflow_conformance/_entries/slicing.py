import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Shape, splice
from texelflow.kernels import slicing as kernels
from texelflow_conformance._entries.factors import (
    ALIGNMENTS,
    ALONG_MATRICES,
    AXES,
    EACH_AXIS,
    EACH_SET_OF_AXES,
    GROWN_SIZE,
    IMAGE_AXES,
    MARGINS,
    NOT_FLOATS,
    PICTURES,
    RGBA_AXES,
    SEQUENCES,
    TENSOR,
    chosen_axes,
    images,
    margins,
    spelled,
)
from texelflow_conformance._entries.shape import (
    BOXED,
    IN_MARGINS,
    MOVED,
    OTHER_DTYPES,
    RANK_8,
    moving,
)
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Choice, combined, each_of, of_rank, space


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


@space(
    kernels.Slice,
    **BOXED,
    open_ended=(False, True),
    listed=IN_MARGINS,
    networks=[
        {"planes": 1, "rows": 197, "columns": 64, "before": 64, "after": 64},
        {"planes": 4, "rows": 1, "columns": 768, "axes": (1,), "after": 196},
        *images((224, 3), (56, 64), axes=(1, 2), before=16, after=16),
    ],
)
def _slice_call(
    make: Maker,
    kind: Any,
    dtype: DType,
    axes: Shape,
    before: int,
    after: int,
    open_ended: bool,
    **point: int,
) -> Example:
    shape = of_rank(**point)
    boxed = list(zip(shape, margins(shape, axes, before, after), strict=True))
    begin = tuple(start for _, (start, _) in boxed)
    size = tuple(-1 if open_ended and not rest else n for n, (_, rest) in boxed)
    return Example(kind(begin, size), make.of(dtype, *(n + sum(pair) for n, pair in boxed)))


@space(
    kernels.Reverse,
    **TENSOR,
    axes=AXES,
    most=2**15 + 2**12,
    listed=EACH_SET_OF_AXES + RGBA_AXES + ALONG_MATRICES,
    networks=images((224, 3), (16, 256)),
)
def _reverse_call(make: Maker, kind: Any, dtype: DType, axes: Shape, **point: int) -> Example:
    shape = of_rank(**point)
    dims = tuple(spelled(axis, shape) for axis in chosen_axes(axes, len(shape)))
    return Example(kind(dims), make.of(dtype, *shape))


@space(
    kernels.StridedSlice,
    **TENSOR,
    axes=AXES,
    stride=(1, 2, -1, OneOf(3, 4, 8, 17, -2, -2, -3, -4)),
    before=MARGINS,
    after=(0, OneOf(1, 2, 3, 4, 9)),
    bounds=("plain", "negative", "masked", "beyond"),
    extra=(None, "ellipsis", "new axis", "shrink"),
    most=2**15 + 2**12,
    crossed=ALIGNMENTS,
    listed=combined(
        IMAGE_AXES + SEQUENCES,
        [{"stride": step, "before": n} for step, n in ((2, 0), (2, 1), (3, 1), (-1, 0), (-2, 0))],
    )
    + combined(PICTURES, *each_of(stride=(1, 2, (1, 2), (2, -1)), before=((0, 1), (1, 0))))
    + combined(NOT_FLOATS, *each_of(stride=(2, -1))),
    tailed=[{"stride": 2, "before": 1}],
    networks=[
        *images((224, 3), (56, 96), axes=(1, 2), stride=2, before=1, bounds="masked"),
        {"planes": 12, "rows": 128, "columns": 64, "stride": 2, "before": 1, "extra": "ellipsis"},
    ],
)
def _strided_slice_call(
    make: Maker,
    kind: Any,
    dtype: DType,
    axes: Shape,
    stride: int | Shape,
    before: int | Shape,
    after: int,
    bounds: str,
    extra: str | None,
    **point: int,
) -> Example:
    shape = of_rank(**point)
    chosen = chosen_axes(axes, len(shape))
    strides, starts = (np.resize(each, len(chosen)).tolist() for each in (stride, before))
    index: list[Any] = [slice(None)] * len(shape)
    for axis, step, start in zip(chosen, strides, starts, strict=True):
        index[axis] = _stretch(shape[axis], step, start, after, bounds)
    at = sum(shape) % len(shape)
    if extra == "ellipsis":
        index[: chosen[0]] = [...]
    elif extra == "new axis":
        index.insert(at, None)
    elif extra == "shrink":
        index[at] = starts[0] % shape[at] if bounds == "plain" else -1 - after % shape[at]
    return Example(_indexing(index), make.of(dtype, *shape))


def _stretch(length: int, stride: int, before: int, after: int, bounds: str) -> slice:
    """All but the margins, which shrink so that something is left."""
    before, after = (min(n, (length - 1) // 2) for n in (before, after))
    low, high = before, length - 1 - after
    ends = (low, high + 1) if stride > 0 else (high, low - 1)

    def written(at: int, outermost: bool, outwards: int) -> int | None:
        if outermost and bounds in ("masked", "beyond"):
            return None if bounds == "masked" else outwards * (2**31 - 1)
        return at - length if at < 0 or (bounds == "negative" and at < length) else at

    sign = 1 if stride > 0 else -1
    first, last = (not before, not after)[::sign]
    return slice(written(ends[0], first, -sign), written(ends[1], last, sign), stride)


def _indexing(index: list[Any]) -> kernels.StridedSlice:
    slices = [
        x if isinstance(x, slice) else slice(x if isinstance(x, int) else 0, 0) for x in index
    ]

    def mask(flags: Iterable[bool]) -> int:
        return sum(flag << i for i, flag in enumerate(flags))

    return kernels.StridedSlice(
        tuple(x.start or 0 for x in slices),
        tuple(x.stop or 0 for x in slices),
        tuple(x.step or 1 for x in slices),
        begin_mask=mask(x.start is None for x in slices),
        end_mask=mask(x.stop is None for x in slices),
        ellipsis_mask=mask(x is ... for x in index),
        new_axis_mask=mask(x is None for x in index),
        shrink_axis_mask=mask(isinstance(x, int) for x in index),
    )


#: The sizes are those of the first part.
_PARTS: dict[str, Any] = TENSOR | {
    "axis": (-1, -2, 0, 1),
    "count": Choice([2, 3, OneOf(4, 5), OneOf(6, 7, 8, 9)], [1, 16, 17, 32, 33, 65, 130]),
    "most": 2**14 + 2**9,
}
_LENGTHS = ("equal", "uneven", "aligned", OneOf("short", "gap"))


def _part_lengths(shape: Shape, axis: int, count: int, lengths: str | Shape) -> Shape:
    if not isinstance(lengths, str):
        return lengths
    first = shape[axis]
    others = {
        "equal": [first],
        "uneven": [first + 1, first // 2 + 2, first + 3],
        "aligned": [4 * (first // 8 + 1), 4, 8 * (first // 8 + 1)],
        "short": [1, 2, 3],
        "gap": [0, first + 2, first],
    }[lengths]
    room = max(3, GROWN_SIZE // math.prod(shape))
    return (first, *itertools.islice(itertools.cycle(others), min(count, room) - 1))


#: Planes and pairs that are interleaved, an alpha channel, parts that leave and rejoin whole
#: vectors, a row more for a cache, and a dozen heads. The last only seem equal, from their ends,
#: their start or their total.
_WIDTHS = (
    *((1, 1), (1, 1, 1), (1, 1, 1, 1), (2, 2), (3, 1), (1, 3), (3, 3), (4, 4, 4)),
    *((4, 3, 1), (8, 5, 3, 16), (16, 6, 2), (32, 1), (1, 32), (4,) * 12),
    *((4, 8, 4), (16, 16, 5), (8, 7, 9)),
)
#: More unequal parts than a backend takes in one pass, or in two.
_MANY_PARTS = combined(
    *each_of(count=(19, 35), axis=(-1, -2), lengths=["uneven"], planes=[2], rows=[5], columns=[6])
)
_NARROW_PARTS = combined(
    *each_of(lengths=_WIDTHS, axis=(-1, -2)),
    [{"planes": 8, "rows": 64, "columns": 16}, {"planes": 11, "rows": 27, "columns": 19}],
)


@space(
    kernels.Concat,
    kernels.SplitV,
    **_PARTS,
    listed=EACH_AXIS + _NARROW_PARTS + _MANY_PARTS + NOT_FLOATS,
    lengths=_LENGTHS,
    crossed=each_of(axis=(-1, -2, 0), count=(2, 3, 6), lengths=_LENGTHS[:3]),
    networks=[
        *images((28, 64), lengths=(64, 128, 32, 32)),
        *images((14, 256), lengths=(256, 32)),
        *images((20, 256), lengths=(256,) * 4),
        {"planes": 1, "rows": 197, "columns": 192, "count": 3},
        {"planes": 1, "rows": 1, "columns": 768, "axis": 1, "lengths": (1, 196)},
        {"planes": 12, "rows": 127, "columns": 64, "axis": 1, "lengths": (127, 1)},
    ],
)
def _parts_call(
    make: Maker, kind: Any, dtype: DType, axis: int, count: int, lengths: str | Shape, **point: int
) -> Example:
    shape = of_rank(**point)
    axis %= len(shape)
    sizes = _part_lengths(shape, axis, count, lengths)
    if kind is kernels.Concat:
        parts = (make.of(dtype, *splice(shape, axis, n)) for n in sizes)
        return Example(kind(spelled(axis, shape)), *parts)
    x = make.of(dtype, *splice(shape, axis, sum(sizes)))
    sizes = splice(sizes, count // 2 % len(sizes), -1) if lengths == "uneven" else sizes
    return Example(kind(len(sizes) if lengths == "equal" else sizes, spelled(axis, shape)), x)


_STACKS: dict[str, Any] = _PARTS | {
    "rank": (2, 3, OneOf(1, 4)),
    "axis": (-1, 0, OneOf(1, -2)),
    "count": Choice([2, OneOf(3, 4), OneOf(5, 8, 9)], [1, 16, 17, 33, 65]),
    "most": 2**13 + 2**9,
}


@space(
    kernels.Pack,
    kernels.Unpack,
    **_STACKS,
    listed=combined(EACH_AXIS, [{"count": OneOf(2, 3, 4)}]),
    networks=images((197, 64), axis=0, count=3),
)
def _stack_call(
    make: Maker, kind: Any, dtype: DType, axis: int, count: int, **point: int
) -> Example:
    shape = of_rank(**point)
    parts = [make.of(dtype, *shape) for _ in _part_lengths(shape, 0, count, "equal")]
    return Example(kind(axis), *(parts if kind is kernels.Pack else [np.stack(parts, axis)]))
