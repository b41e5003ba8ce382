"""Factors and values that the spaces of kernels which move or pick elements have in common."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Shape
from texelflow_conformance._maker import Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Choice, Crossed, Size, combined, each_of, factored

DTYPES = Choice(["float32", "int32"], ["bool"])
#: For a kernel that runs on the host, whose space is small.
HOST_DTYPES = ("float32", OneOf("int32", "bool", "complex64", "string"))
#: One input, whose shape `of_rank` makes.
TENSOR: dict[str, Any] = {
    "planes": Size(),
    "rows": Size(),
    "columns": Size(),
    "rank": Choice((3, 2, 4, 1), (5,)),
    "dtype": DTYPES,
}
#: Counted from the last axis back, and round again where the rank is lower.
AXES = ((0,), (1,), OneOf((1, 2), (1, 2), (0, 1)), OneOf((2,), (2,), (3,), (0, 2), (0, 1, 2, 3)))
#: How many elements lie before or after a box: none, few, whole vectors, and many.
MARGINS = (0, OneOf(1, 1, 2, 3), OneOf(4, 4, 8, 16), OneOf(5, 7, 9, 17, 32, 33, 64, 130))
#: On each of the last two axes: a box that starts on a whole vector or not, with margins that add
#: up to whole vectors or not.
ALIGNMENTS: Crossed = [
    *each_of(axes=((0,), (1,))),
    [{"before": before, "after": after} for before, after in ((8, 8), (3, 5), (8, 3), (5, 8))],
]
ORDERS = ("random", "sorted", OneOf("distinct", "descending"), OneOf("run", "ends", "same"))
#: For kernels that a backend is likely to build from many passes.
FEWER_ORDERS = (OneOf("random", "random", "distinct"), OneOf("sorted", "sorted", "run", "same"))
#: No repeat, margin or operand takes a small tensor past this size.
GROWN_SIZE = 2**16


def images(*layers: tuple[int, int], **others: Any) -> list[dict[str, Any]]:
    """Points of TENSOR for feature maps, each a side and a count of channels."""
    return [
        {"planes": side, "rows": side, "columns": channels, "rank": 4, **others}
        for side, channels in layers
    ]


def on_roomy_tensors(choices: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Points of TENSOR with no length of 1 up to rank 4: aligned, ragged, RGB, and a cube."""
    sizes = (8, 16, 32), (15, 19, 33), (32, 32, 3), (16, 16, 16)
    return combined(choices, [dict(zip(TENSOR, lengths, strict=False)) for lengths in sizes])


# Each layout of images and sequences has paths of its own, such as for channels in the middle.
EACH_AXIS = on_roomy_tensors(
    {"rank": rank, "axis": axis} for rank in (3, 4) for axis in range(rank)
)
EACH_SET_OF_AXES = on_roomy_tensors(
    {"rank": rank, "axes": axes}
    for rank in (3, 4)
    for count in range(rank)
    for axes in itertools.combinations(range(rank), count + 1)
)
_OF_AN_IMAGE = [{"rank": 4, "axes": axes} for axes in ((0,), (1,), (2,), (1, 2), (0, 1))]
RGBA_AXES = combined(_OF_AN_IMAGE, [{"planes": 18, "rows": 20, "columns": 4}])
#: An image's channels, its columns, its rows, both of those, and the same with channels first.
IMAGE_AXES = on_roomy_tensors(_OF_AN_IMAGE) + RGBA_AXES
#: Both sides of a picture at once, where each is past a tile.
PICTURES = [
    {"rank": 4, "axes": (1, 2), "planes": 2 * 35, "rows": 34, "columns": n} for n in (3, 16)
]
#: A batch of sequences, along time.
SEQUENCES = on_roomy_tensors([{"rank": 3, "axes": (1,)}])
#: A backend may move bools as bytes, several to a word, and integers as floats.
NOT_FLOATS = combined(
    *each_of(dtype=("bool", "int32"), planes=[2]),
    [{"rows": 16, "columns": 64}, {"rows": 19, "columns": 67}],
)
#: Matrices with one side past several large blocks, and the other ragged or of whole vectors.
TALL, WIDE = (
    [{"rank": 2, long: 613, short: n} for n in (19, 16)]
    for long, short in (("rows", "columns"), ("columns", "rows"))
)
TALL_AND_WIDE = TALL + WIDE
ALONG_MATRICES = combined(TALL_AND_WIDE + NOT_FLOATS, *each_of(axes=((0,), (1,))))
#: Indices in several rows and columns, as tokens are: of narrow, aligned and ragged slices.
INDEX_MATRICES = [{"count": 35, "index_rank": 2, "width": n} for n in (3, 128, 131)]
#: Indices that a backend may take for a slice, and those that look so from a sample. They pick
#: from a longer table, and from one that is as long as they are many.
INDEX_PATTERNS = combined(
    [
        {"order": f"{nearly}{order}"}
        for order in ("run", "every other", "same", "sorted")
        for nearly in ("", "nearly ")
    ],
    [{"count": 35, "length": 73, "width": 8}, {"count": 32, "length": 32, "width": 19}],
)


def chosen_axes(axes: Shape, rank: int) -> Shape:
    return tuple(sorted({(-1 - axis) % rank for axis in axes}))


def spelled(axis: int, shape: Shape) -> int:
    """Counted from the start for some shapes, and from the end for the others."""
    return axis % len(shape) - len(shape) * (sum(shape) % 2)


def margins(shape: Shape, axes: Shape, before: int, after: int) -> tuple[tuple[int, int], ...]:
    """A pair for each axis. Where there are several, every other one may have it turned round."""
    pairs, grown = [(0, 0)] * len(shape), list(shape)
    for turn, axis in enumerate(reversed(chosen_axes(axes, len(shape)))):
        room = max(4, GROWN_SIZE * grown[axis] // math.prod(grown) // 2)
        first, second = (after, before) if turn * sum(shape) % 2 else (before, after)
        pairs[axis] = min(first, room), min(second, room)
        grown[axis] += sum(pairs[axis])
    return tuple(pairs)


def index_shape(rank: int, count: int) -> Shape:
    """A shape of up to three axes for `count` elements. Rank 0 holds just one."""
    few, rest = factored(count)
    return ((), (count,), (few, rest), (rest, 1, few))[rank]


def picks(make: Maker, order: str, length: int, *shape: int) -> Array:
    """Indices below `length`. Those that should be distinct repeat once they have run out."""
    count = math.prod(shape)
    flat = make.ints(count, low=0, high=length)
    if order == "nearly same":
        flat[:] = flat[0]
        flat[count // 2] = (flat[0] + 1) % length
    elif order.startswith("nearly "):  # The ends, the extremes and the sum all stay.
        flat = picks(make, order.removeprefix("nearly "), length, count)
        flat[count // 3 : -count // 3] = flat[count // 3 : -count // 3][::-1]
    elif order in ("run", "every other"):
        steps = np.arange(count) * (1 if order == "run" else 2)
        flat = (make.random.integers(max(1, length - steps[-1])) + steps) % length
    elif order == "distinct":
        flat = np.resize(make.random.choice(length, min(length, count), replace=False), count)
    elif order == "same":
        flat[:] = flat[0]
    else:
        flat[flat.argmax()] = length - 1
        if order != "random":
            flat.sort()
        if order == "ends" and count <= length:  # Its ends alone make it look like a run.
            flat = np.concatenate([[length - count], flat[1:].clip(length - count)])
    return np.asarray(flat[:: -1 if order == "descending" else 1], np.int32).reshape(shape)


def coordinates(make: Maker, order: str, lengths: Shape, *entries: int) -> Array:
    flat = picks(make, order, math.prod(lengths), *entries)
    return np.stack(np.unravel_index(flat, lengths), -1)


def terms(make: Maker, dtype: DType, count: int, *shape: int) -> Array:
    """Any `count` of them add up exactly in any order, and none is so small that its loss hides."""
    if dtype != "float32":
        return make.of(dtype, *shape)
    largest = max(2, min(2**14, 2**24 // count))
    sizes = make.ints(*shape, low=largest // 2, high=largest)
    return np.where(make.bools(*shape), sizes, -sizes).astype(np.float32) / np.float32(1024)
