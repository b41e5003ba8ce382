import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Kernel, Shape, splice
from texelflow.kernels import shape as kernels
from texelflow_conformance._accuracy import Exact
from texelflow_conformance._entries.factors import (
    ALIGNMENTS,
    ALONG_MATRICES,
    AXES,
    DTYPES,
    EACH_SET_OF_AXES,
    GROWN_SIZE,
    IMAGE_AXES,
    MARGINS,
    NOT_FLOATS,
    PICTURES,
    RGBA_AXES,
    SEQUENCES,
    TALL,
    TENSOR,
    WIDE,
    chosen_axes,
    images,
    margins,
    on_roomy_tensors,
)
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import STORED, Choice, Size, combined, each_of, of_rank, space

MOVED = Exact(signed_zeros=True)
OTHER_DTYPES: tuple[DType, ...] = ("int32", "bool", "complex64", "string")
RANK_8 = (2, 1, 3, 2, 1, 2, 2, 3)


def moving(
    make: Maker, *calls: tuple[Kernel, Shape], dtypes: tuple[DType, ...] = OTHER_DTYPES
) -> Iterator[Example]:
    """Each kernel on floats of its shape, and the first on the other dtypes too."""
    yield from (Example(k, make.spiked(*shape)) for k, shape in calls)
    yield from (Example(calls[0][0], make.of(dtype, *calls[0][1])) for dtype in dtypes)


@entry(kernels.Identity, reference=lambda k, x: x, accuracy=MOVED)
def identity(make: Maker, kind: type[kernels.Identity]) -> Iterator[Example]:
    yield from moving(make, ((kind(), (3, 5))), (kind(), ()))
    yield Invalid(kind())


@entry(kernels.Reshape, reference=lambda k, x: x.reshape(k.shape), accuracy=MOVED)
def reshape(make: Maker, kind: type[kernels.Reshape]) -> Iterator[Example]:
    shapes: list[Shape] = [(5, 12), (60,), (15, 4), (4, 5, 3), (60, 1), (2, 15, 2), (12, 5)]
    pairs = itertools.permutations(shapes, 2) if make.full else itertools.pairwise(shapes)
    yield from moving(make, *((kind(new), old) for old, new in pairs), (kind(()), (1, 1)))
    yield Example(kind((-1, 2)), make.floats(2, PAST_TEXTURE_SIDE))
    yield Example(kind((3, -1)), make.floats(0, 6))
    yield from (
        Invalid(kind(shape), make.floats(6)) for shape in ((4,), (-1, 4), (-1, -1), (-2, -3))
    )


@entry(kernels.ExpandDims, reference=lambda k, x: np.expand_dims(x, k.dim), accuracy=MOVED)
def expand_dims(make: Maker, kind: type[kernels.ExpandDims]) -> Iterator[Example]:
    yield from moving(make, *((kind(dim), (3, 5)) for dim in (1, 0, -1, -3)), (kind(0), ()))
    yield Invalid(kind(-4), make.floats(3, 5))


@entry(kernels.Transpose, reference=lambda k, x: x.transpose(k.perm), accuracy=MOVED)
def transpose(make: Maker, kind: type[kernels.Transpose]) -> Iterator[Example]:
    orders = [(kind(order), (3, 6, 5)) for order in itertools.permutations((2, 0, 1))]
    high = kind((3, 7, 0, 2, 1, 6, 4, 5)), RANK_8
    yield from moving(
        make, *orders, (kind(), (7, 1)), (kind(), ()), (kind((0, -1, 1, 2)), (2, 3, 4, 2)), high
    )
    yield from (Invalid(kind(order), make.floats(2, 3)) for order in ((0, 0), (0,), (0, 2)))


@entry(kernels.BroadcastTo, reference=lambda k, x: np.broadcast_to(x, k.shape), accuracy=MOVED)
def broadcast_to(make: Maker, kind: type[kernels.BroadcastTo]) -> Iterator[Example]:
    shapes: list[Shape] = [(3, 1), (), (5,), (2, 1, 1, 5), (4, 3, 1)]
    yield from moving(make, *((kind((2, 4, 3, 5)), shape) for shape in shapes))
    yield from (Invalid(kind(shape), make.floats(2, 3)) for shape in ((3,), (2, 4), (2, 1)))


@entry(kernels.Tile, reference=lambda k, x: np.tile(x, k.reps), accuracy=MOVED)
def tile(make: Maker, kind: type[kernels.Tile]) -> Iterator[Example]:
    counts = [(kind(reps), (3, 5)) for reps in ((2, 3), (3, 1), (1, 1), (0, 2))]
    yield from moving(make, *counts, (kind((2, 3, 1, 2, 2, 1, 1, 2)), RANK_8))
    yield from (Invalid(kind(reps), make.floats(2, 3)) for reps in ((2,), (1, -1)))


def _pad(k: kernels.PadV2, x: Array) -> Any:
    return np.pad(x, k.paddings, constant_values=k.constant_value)


@entry(kernels.PadV2, reference=_pad, accuracy=MOVED)
def pad(make: Maker, kind: type[kernels.PadV2]) -> Iterator[Example]:
    shifts = [(kind(((1, 2), (before, 3)), 7.0), (2, 5)) for before in (1, 0, 2, 3, 4, 9)]
    others = (kind(((1, 2), (0, 0)), -math.inf), (0, 3)), (kind(((1, 0), (0, 1)) * 4), RANK_8)
    yield from moving(make, *shifts, *others, dtypes=OTHER_DTYPES[:3])
    yield Example(kind(((1, 1),), 2**24 + 1), make.ints(3))
    yield from (Invalid(kind(((1, 1),), value), make.ints(3)) for value in (2**31, math.nan))
    yield from (Invalid(kind(pairs), make.floats(3)) for pairs in (((-1, 0),), ((0, 0), (0, 0))))


@entry(kernels.MirrorPad, reference=lambda k, x: np.pad(x, k.paddings, k.mode), accuracy=MOVED)
def mirror_pad(make: Maker, kind: type[kernels.MirrorPad]) -> Iterator[Example]:
    yield from moving(
        make,
        (kind(((2, 1), (3, 4))), (3, 5)),
        (kind(((3, 1), (5, 2)), "symmetric"), (3, 5)),
        (kind(((0, 0), (1, 2), (2, 0), (0, 0))), (1, 3, 4, 6)),
    )
    yield Invalid(kind(((3, 0),)), make.floats(3))
    yield Invalid(kind(((0, 4),), "symmetric"), make.floats(3))


def _block_views(k: Any, x: Array) -> list[Array]:
    """What each position in a block sees of x, in row-major order."""
    return [
        x[(slice(None), *(slice(i, None, n) for i, n in zip(at, k.block_shape, strict=True)))]
        for at in np.ndindex(k.block_shape)
    ]


def _space_to_batch(k: kernels.SpaceToBatchND, x: Array) -> Any:
    widths = [(0, 0), *k.paddings, *[(0, 0)] * (x.ndim - len(k.paddings) - 1)]
    return np.concatenate(_block_views(k, np.pad(x, widths)))


def _batch_to_space(k: kernels.BatchToSpaceND, x: Array) -> Any:
    pieces = np.split(x, math.prod(k.block_shape))
    factors = [1, *k.block_shape, *[1] * (x.ndim - len(k.block_shape) - 1)]
    y = np.empty(np.multiply(pieces[0].shape, factors), x.dtype)
    for view, piece in zip(_block_views(k, y), pieces, strict=True):
        view[...] = piece
    return y[(slice(None), *(slice(before, -after or None) for before, after in k.crops))]


@entry(kernels.SpaceToBatchND, reference=_space_to_batch, accuracy=MOVED)
@entry(kernels.BatchToSpaceND, reference=_batch_to_space, accuracy=MOVED)
def blocks(make: Maker, kind: Any) -> Iterator[Example]:
    calls = (kind((2, 3), ((1, 0), (0, 2))), (12, 3, 4, 5)), (kind((3,), ((1, 1),)), (6, 4))
    yield from moving(make, *calls, dtypes=OTHER_DTYPES[:3])
    yield Invalid(kind((2,), ((0, 0),)), make.floats(3, 3))
    yield Invalid(kind((0,), ((0, 0),)), make.floats(2, 2))


def _depth_to_space(k: kernels.DepthToSpace, x: Array) -> Any:
    first, n = k.data_format == "NCHW", k.block_size
    pieces = np.split(np.moveaxis(x, 1, 3) if first else x, n * n, 3)
    y = np.empty(np.multiply(pieces[0].shape, (1, n, n, 1)), x.dtype)
    for (row, column), piece in zip(np.ndindex(n, n), pieces, strict=True):
        y[:, row::n, column::n] = piece
    return np.moveaxis(y, 3, 1) if first else y


@entry(kernels.DepthToSpace, reference=_depth_to_space, accuracy=MOVED)
def depth_to_space(make: Maker, kind: type[kernels.DepthToSpace]) -> Iterator[Example]:
    calls = (kind(2), (2, 3, 2, 12)), (kind(3), (1, 2, 3, 36)), (kind(2, "NCHW"), (2, 8, 3, 2))
    yield from moving(make, *calls)
    yield Invalid(kind(2), make.floats(1, 2, 2, 6))


_PLAIN: dict[str, Any] = {"rows": Size(), "columns": Size(), "dtype": DTYPES}


@space(kernels.Identity, **_PLAIN, rank=(2, OneOf(1, 3, 4, 6)))
def plain_call(make: Maker, kind: Any, rows: int, columns: int, dtype: DType, rank: int) -> Example:
    return Example(kind(), make.of(dtype, *of_rank(rank, 1, rows, columns)))


@space(kernels.ExpandDims, **_PLAIN, rank=(2, OneOf(1, 3, 4, 5)), dim=(OneOf(0, 1), OneOf(-1, -2)))
def _expand_dims_call(make: Maker, kind: Any, dim: int, **point: Any) -> Example:
    return Example(kind(dim), *plain_call(make, kind, **point).inputs)


@space(
    kernels.Reshape,
    **TENSOR,
    order=((0, 1, 2), (0, 2, 1), OneOf((1, 0, 2), (2, 0, 1), (1, 2, 0), (2, 1, 0))),
    new_rank=(2, 3, 1, OneOf(4, 4, 5, 6)),
    inferred=(False, True),
    networks=[
        *images((7, 512), new_rank=1),
        *images((14, 768), new_rank=2, inferred=True),
        {"planes": 197, "rows": 12, "columns": 64, "rank": 3, "new_rank": 4},
    ],
)
def _reshape_call(
    make: Maker,
    kind: Any,
    rank: int,
    dtype: DType,
    order: Shape,
    new_rank: int,
    inferred: bool,
    **sizes: int,
) -> Example:
    lengths = [sizes[name] for name in ("planes", "rows", "columns")]
    shape = of_rank(new_rank, *(lengths[i] for i in order))
    shape = splice(shape, sum(shape) % new_rank, -1) if inferred else shape
    return Example(kind(shape), make.of(dtype, *of_rank(rank, *lengths)))


_USUAL_ORDERS = [(1, 0), (0, 2, 1), (0, 2, 1, 3), (0, 3, 1, 2), (0, 2, 3, 1)]
_OTHER_ORDERS = [
    *itertools.permutations(range(4)),
    *((0, 1, 2, 4, 3), (0, 2, 1, 3, 4), (0, 4, 1, 2, 3), (0, 2, 3, 4, 1), (2, 0, 3, 1, 4)),
    *((0, 1, 3, 2, 4, 5), (0, 1, 4, 2, 5, 3)),
]


@space(
    kernels.Transpose,
    planes=Size(),
    rows=Size(),
    columns=Size(),
    perm=Choice(
        [
            *_USUAL_ORDERS,
            OneOf((1, 0, 2), (1, 0, 2), (2, 0, 1), (1, 2, 0), (2, 1, 0), None),
            OneOf((0, 1, 3, 2), (0, 1, 3, 2), (3, 2, 0, 1), (2, 3, 1, 0), (1, 0, 2, 3)),
        ],
        [order for order in _OTHER_ORDERS if order not in _USUAL_ORDERS],
    ),
    batch=(1, OneOf(2, 3)),
    dtype=DTYPES,
    most=2**15 + 2**12,
    tailed=[{"perm": order, "batch": 2} for order in _USUAL_ORDERS[1:]],
    listed=[
        *on_roomy_tensors({"perm": p, "batch": 2} for p in itertools.permutations(range(4))),
        *combined(NOT_FLOATS, [{"perm": (0, 2, 1)}]),
        # An axis of length 1 can be dropped, and some orders are then no more than a reshape.
        *combined(
            [{"perm": p, "unit": axis} for p in _OTHER_ORDERS for axis in range(4)],
            [{"batch": 2, "planes": 8, "rows": 9, "columns": 12}],
        ),
        # With equal lengths, the result has the shape of the input.
        *combined(
            *each_of(perm=_USUAL_ORDERS[1:], dtype=STORED),
            [{"batch": 2, **dict.fromkeys(("planes", "rows", "columns"), n)} for n in (16, 19)],
        ),
        *({"rows": n, "columns": n, "dtype": dtype} for n in (64, 67) for dtype in STORED),
    ],
    networks=[
        dict(zip(("perm", "planes", "rows", "columns"), layer, strict=True))
        for layer in (
            *(((0, 2, 1, 3), 197, 12, 64), ((0, 2, 1, 3), 12, 197, 64), ((0, 2, 3, 1), 128, 8, 64)),
            *(((0, 3, 1, 2), 224, 224, 3), ((0, 2, 3, 1), 3, 224, 224), ((0, 3, 1, 2), 7, 7, 1280)),
            *(((0, 2, 3, 1), 64, 56, 56), ((1, 0), 1, 256, 256), ((1, 0), 1, 257, 300)),
        )
    ],
)
def _transpose_call(
    make: Maker,
    kind: Any,
    planes: int,
    rows: int,
    columns: int,
    perm: Shape | None,
    batch: int,
    dtype: DType,
    unit: int | None = None,
) -> Example:
    rank = len(perm or range(3))
    outer = (batch, 2, 2)[: max(0, rank - 3)]
    shape = (*outer, *of_rank(min(rank, 3), planes, rows, columns))
    return Example(kind(perm), make.of(dtype, *(shape if unit is None else splice(shape, unit, 1))))


@space(
    kernels.BroadcastTo,
    **TENSOR,
    axes=AXES,
    leading_ones=(True, False),
    listed=EACH_SET_OF_AXES + RGBA_AXES + ALONG_MATRICES,
    networks=images((14, 672), axes=(1, 2)) + images((128, 128), axes=(1,)),
)
def _broadcast_call(
    make: Maker, kind: Any, dtype: DType, axes: Shape, leading_ones: bool, **point: int
) -> Example:
    shape = of_rank(**point)
    given = [1 if axis in chosen_axes(axes, len(shape)) else n for axis, n in enumerate(shape)]
    kept = given if leading_ones else itertools.dropwhile(lambda n: n == 1, given)
    return Example(kind(shape), make.of(dtype, *kept))


@space(
    kernels.Tile,
    **TENSOR,
    axes=AXES,
    count=(2, OneOf(3, 5, 7), OneOf(4, 8, 16), OneOf(9, 17, 33, 64, 257)),
    most=2**13 + 2**9,
    listed=combined(IMAGE_AXES + SEQUENCES, *each_of(count=(2, 3))) + ALONG_MATRICES,
    networks=[{"planes": 1, "rows": 1, "columns": 768, "axes": (2,), "count": 32}],
)
def _tile_call(
    make: Maker, kind: Any, dtype: DType, axes: Shape, count: int, **point: int
) -> Example:
    shape = of_rank(**point)
    reps = [1] * len(shape)
    for turn, axis in enumerate(reversed(chosen_axes(axes, len(shape)))):
        room = GROWN_SIZE // math.prod([*shape, *reps])
        reps[axis] = max(1, min(count + turn * sum(shape) % 2, room))
    return Example(kind(tuple(reps)), make.of(dtype, *shape))


BOXED: dict[str, Any] = TENSOR | {
    "axes": AXES,
    "before": MARGINS,
    "after": MARGINS,
    "crossed": ALIGNMENTS,
    "most": 2**14 + 2**9,
}
IN_MARGINS = combined(
    IMAGE_AXES + PICTURES + SEQUENCES,
    [{"before": a, "after": b} for a, b in ((0, 1), (1, 0), (1, 1), (4, 5))],
) + combined(ALONG_MATRICES, [{"before": 3, "after": 5}])
#: With wide margins along the long side of a matrix, as before a spectrogram.
_PADDED = IN_MARGINS + combined(
    combined(TALL, [{"axes": (1,)}]) + combined(WIDE, [{"axes": (0,)}]),
    [{"before": 64, "after": 67}],
)
#: Rows that are filled up to whole vectors.
_PADDED += [{"rank": 2, "rows": 67, "columns": n, "after": -n % 8} for n in (13, 30, 131)]
#: Zero, and one that a test for zero on whole numbers would take for it.
(_CONSTANTS,) = each_of(value=(0.0, 0.625))
_HALOS = [
    *images((224, 3), axes=(1, 2), before=3, after=3),
    *images((112, 32), axes=(1, 2), before=0, after=1),
    *images((14, 256), axes=(1, 2), before=1, after=1),
    *images((56, 56), axes=(0, 1), before=1, after=1),
    *images((32, 24), axes=(0,), before=0, after=24),
]


@space(
    kernels.PadV2,
    **BOXED,
    value=(0.0, OneOf(7.0, -1.0, -2.5, -math.inf)),
    networks=combined(_HALOS, _CONSTANTS),
    listed=combined(_PADDED, _CONSTANTS),
)
@space(
    kernels.MirrorPad,
    **BOXED,
    value=("reflect", "symmetric"),
    networks=_HALOS,
    listed=combined(_PADDED, *each_of(value=("reflect", "symmetric"))),
)
def _pad_call(
    make: Maker,
    kind: Any,
    dtype: DType,
    axes: Shape,
    before: int,
    after: int,
    value: Any,
    **point: int,
) -> Example:
    shape = of_rank(**point)
    pairs = margins(shape, axes, before, after)
    if kind is kernels.MirrorPad:
        limits = [n - (value == "reflect") for n in shape]
        pairs = tuple((min(a, n), min(b, n)) for (a, b), n in zip(pairs, limits, strict=True))
    elif dtype != "float32":
        value = math.ceil(max(value, -(2**31))) if dtype == "int32" else bool(value)
    return Example(kind(pairs, value), make.of(dtype, *shape))


@space(
    kernels.SpaceToBatchND,
    kernels.BatchToSpaceND,
    height=Size(),
    width=Size(),
    channels=Size(),
    batch=(1, OneOf(2, 3)),
    block=((2, 2), OneOf((3, 3), (4, 4), (2, 3), (4, 1), (1, 2), (2,), (3,), (8,))),
    before=(0, OneOf(1, 2, 4, 5)),
    after=(0, OneOf(1, 2, 3, 4)),
    dtype=Choice(["float32"], ["int32", "bool"]),
    most=2**13 + 2**9,
    networks=[{"height": 33, "width": 33, "channels": 256, "before": 2, "after": 2}],
)
def _blocks_call(
    make: Maker,
    kind: Any,
    height: int,
    width: int,
    channels: int,
    batch: int,
    block: Shape,
    before: int,
    after: int,
    dtype: DType,
) -> Example:
    """The sizes are those of the space, lengthened so that with its margins it fills the blocks."""
    pairs = ((before, after), (after, before))[: len(block)]
    counts = [-(-(n + before + after) // b) for n, b in zip((height, width), block, strict=False)]
    rest = (width, channels)[len(block) - 1 :]
    if kind is kernels.BatchToSpaceND:
        return Example(kind(block, pairs), make.of(dtype, batch * math.prod(block), *counts, *rest))
    lengths = [n * b - before - after for n, b in zip(counts, block, strict=True)]
    return Example(kind(block, pairs), make.of(dtype, batch, *lengths, *rest))


@space(
    kernels.DepthToSpace,
    height=Size(),
    width=Size(),
    channels=Size(longest=257),
    batch=(1, 2),
    block=Choice([2, OneOf(3, 4)], [1, 5, 8]),
    data_format=("NHWC", "NCHW"),
    dtype=Choice(["float32"], ["int32", "bool"]),
    most=2**12 + 2**8,
    networks=[
        {"height": side, "width": side, "channels": channels, "block": block, "data_format": layout}
        for side, channels, block in ((64, 3, 4), (48, 64, 2), (224, 1, 3))
        for layout in ("NHWC", "NCHW")
    ],
)
def _depth_to_space_call(
    make: Maker,
    kind: Any,
    height: int,
    width: int,
    channels: int,
    batch: int,
    block: int,
    data_format: str,
    dtype: DType,
) -> Example:
    x = make.of(dtype, batch, height, width, channels * block**2)
    return Example(kind(block, data_format), np.moveaxis(x, 3, 1) if data_format == "NCHW" else x)
