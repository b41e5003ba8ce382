import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Kernel, Shape
from texelflow.kernels import shape as kernels
from texelflow_conformance._accuracy import Exact
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker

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
