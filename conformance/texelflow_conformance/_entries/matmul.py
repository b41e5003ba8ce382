import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Shape
from texelflow.kernels.matmul import BatchMatMul, FusedMatMul
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entries.fused import (
    ENDINGS,
    each_ending,
    each_spread,
    fused_accuracy,
    fused_examples,
    fused_reference,
    with_ending,
)
from texelflow_conformance._entries.patterns import STRUCTURES, structured
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_LOOP_BUDGET, Maker
from texelflow_conformance._space import Choice, Size, combined, each_of, space

_SHAPES: list[tuple[Shape, Shape]] = [
    *(
        ((rows, inner), (inner, 6 - inner))
        for rows, inner in zip((1, 4, 5, 8, 9), range(1, 6), strict=True)
    ),
    ((3, 17, 10), (3, 10, 9)),
    ((2, 3, 7, 6), (6, 5)),
    ((2, 1, 5, 3), (3, 3, 2)),
    ((1, 1100), (1100, 7)),
    ((5, 0), (0, 3)),
    ((0, 2), (2, 3)),
]


def _product(k: BatchMatMul | FusedMatMul, a: Array, b: Array) -> Any:
    left, right = "ki" if k.transpose_a else "ik", "jk" if k.transpose_b else "kj"
    return np.einsum(f"...{left},...{right}->...ij", a, b, optimize=a.size + b.size > 4096)


@entry(BatchMatMul, reference=_product, accuracy=Scaled(16))
def matmul(make: Maker, kind: type[BatchMatMul]) -> Iterator[Example]:
    flags = list(itertools.product((False, True), repeat=2))
    for turn, (left, right) in enumerate([*_SHAPES, *make.more(((67, 130), (130, 259)))]):
        for flip_a, flip_b in flags if make.full else {flags[0]: 0, flags[turn % 4]: 0}:
            a, b = make.floats(*left), make.floats(*right)
            yield Example(kind(flip_a, flip_b), a.mT if flip_a else a, b.mT if flip_b else b)
    yield Example(kind(), make.spiked(9, 7), make.floats(7, 5))
    yield Example(kind(), make.floats(2, 9, 7), make.spiked(2, 7, 6))
    yield Example(kind(), make.ints(6, 5, low=-9999, high=9999), make.ints(5, 3, high=9999))
    yield Example(kind(), make.of("complex64", 5, 3), make.of("complex64", 3, 2))
    long = make.whole(1, PAST_LOOP_BUDGET), make.whole(2, PAST_LOOP_BUDGET)
    yield Example(kind(transpose_b=True), *long, accuracy=Exact())
    # Padded to tiles, its rows are too many to number in float32. It still fits any GPU's texture.
    tall = make.whole(2**17 + 3, 5, 1), make.whole(2**17 + 3, 1, 1)
    yield Example(kind(), *tall, accuracy=Exact())
    for left, right in (((2, 3), (2, 3)), ((2, 2), (2,)), ((2, 2, 3), (3, 3, 2))):
        yield Invalid(kind(), make.floats(*left), make.floats(*right))


@entry(FusedMatMul, reference=fused_reference(_product), accuracy=fused_accuracy(_product))
def fused_matmul(make: Maker, kind: type[FusedMatMul]) -> Iterator[Example]:
    yield from fused_examples(make, kind(), (2, 9, 6), (6, 5), channels=5)
    transposed = kind("relu", transpose_a=True, transpose_b=True)
    yield Example(transposed, make.floats(6, 3), make.floats(7, 6), make.floats(3, 1))


_SIZES: dict[str, Any] = {"rows": Size(), "inner": Size(), "columns": Size()}
_BOTH = (False, True)
#: As attention has them, in every way that they can broadcast.
_TWO_BATCH_AXES = [
    {"batches": pair, **sizes}
    # A few products of moderate size, and many small ones.
    for m, n, sizes in ((2, 3, {}), (6, 12, {"rows": 4, "inner": 3, "columns": 4}))
    for pair in itertools.product([(m, n), (m, 1), (1, n), (n,), ()], repeat=2)
]
#: Shapes that libraries have routines for, each of which meets every transpose.
_ROUTINES = combined(
    [
        {"rows": rows, "inner": inner, "columns": columns, "batches": (batch, batch)}
        for batch, rows, inner, columns in (
            *(((), 64, 96, 64), ((), 67, 69, 71), ((), 36, 44, 20), ((3,), 32, 64, 32)),
            # Sums of several panels, as in the gradient of a weight.
            *(((), 67, 259, 69), ((), 24, 1030, 32), ((), 48, 288, 48)),
            # A vector on either side, an outer product, and a few rows or columns.
            *(((), 1, k, n) for k in (128, 133) for n in (64, 67)),
            *(((), n, k, 1) for k in (128, 133) for n in (64, 67)),
            *(((5,), 1, 67, 35), ((), 67, 1, 35), ((), 3, 131, 129), ((), 129, 131, 3)),
            # The heads of attention, on a ragged count of tokens.
            *(((2, 3), 19, 32, 19), ((2, 3), 19, 19, 32)),
            # Where lengths are equal, they do not tell which axis is summed.
            *(((), 64, 64, 1), ((), 1, 64, 64), ((), 64, 64, 64), ((16,), 16, 16, 16)),
            *(((count,), n, n, n) for n in (2, 3, 4, 8) for count in (64, 67)),
        )
    ],
    *each_of(transpose_a=_BOTH, transpose_b=_BOTH),
)
#: Large, and odd on each set of axes, for a method that halves them.
_PARITIES = combined(*each_of(rows=(130, 131), inner=(136, 137), columns=(144, 145)))
#: One length past several blocks beside a length of 1 or a few, and one past 16 bits.
_SLENDER = [
    dict(zip(_SIZES, lengths, strict=True))
    for each in ((1, 19, 1030), (4, 40, 1030), (3, 4, 2**16 + 5))
    for lengths in itertools.permutations(each)
    if lengths[1] < 2**16  # The examples have a sum that long, of terms that add up exactly.
]
_OF_INTEGERS = [
    {"rows": rows, "inner": inner, "columns": columns, "values": "integers"}
    for rows, inner, columns in ((64, 64, 64), (35, 67, 33), (1, 259, 67))
]
_STRUCTURED = combined(
    STRUCTURES, *each_of(side=(0, 1)), [{"rows": 67, "inner": 67, "columns": 67}]
)
_DENSE = [
    {"rows": rows, "inner": inner, "columns": columns}
    for rows, inner, columns in (
        *((1, 1280, 1000), (1, 2048, 1000), (32, 784, 128), (64, 128, 10)),
        *((128, 384, 1536), (128, 768, 768), (197, 192, 576), (1, 768, 2304)),
    )
]


@space(
    BatchMatMul,
    **_SIZES,
    most=2 * 257**3,
    batch=Size(2, 33),
    # "n" stands for the batch.
    batches=Choice(
        [((), ()), (("n",), ("n",)), (("n",), ())],
        [
            ((), ("n",)),
            ((1,), ("n",)),
            (("n", 1), (3,)),
            ((2, 1, "n"), (2, 1)),
            ((2, "n"), (2, "n")),
        ],
    ),
    transpose_a=(False, True),
    transpose_b=(False, True),
    values=Choice(["floats"], ["small integers", "integers"]),
    usual=[{}, {"transpose_b": True}, {"batches": (("n",), ("n",))}],
    crossed=[_TWO_BATCH_AXES, *each_of(transpose_a=_BOTH, transpose_b=_BOTH)],
    listed=_ROUTINES + _PARITIES + _SLENDER + _OF_INTEGERS + _STRUCTURED,
    networks=[
        *_DENSE,
        {"rows": 197, "inner": 64, "columns": 197, "batches": ((3,), (3,)), "transpose_b": True},
        {"rows": 128, "inner": 128, "columns": 64, "batches": ((1, 12), (1, 12))},
    ],
)
def _matmul_call(
    make: Maker,
    kind: type[BatchMatMul],
    rows: int,
    inner: int,
    columns: int,
    batches: tuple[tuple[Any, ...], ...],
    batch: int = 2,
    values: str = "floats",
    structure: str | None = None,
    side: int = 0,
    **flips: bool,
) -> Example:
    k = kind(**flips)
    makers: dict[str, Callable[..., Array]] = {
        "floats": make.floats,
        "small integers": make.ints,
        "integers": functools.partial(make.of, "int32"),
    }
    left, right = ([batch if n == "n" else n for n in outer] for outer in batches)
    a, b = makers[values](*left, rows, inner), makers[values](*right, inner, columns)
    a, b = (a, structured(make, structure, b)) if side else (structured(make, structure, a), b)
    return Example(k, a.mT if k.transpose_a else a, b.mT if k.transpose_b else b)


_ALIGNED: dict[str, Any] = {"rows": 32, "inner": 32, "columns": 64}
_RAGGED: dict[str, Any] = {"rows": 33, "inner": 35, "columns": 67}


@space(
    FusedMatMul,
    **_SIZES,
    most=257**3,
    batches=Choice([((), ())], [((2,), ()), ((2,), (2,))]),
    transpose_a=Choice([False], [True]),
    transpose_b=(False, True),
    ending=ENDINGS,
    listed=each_spread(_ALIGNED, _RAGGED | {"batches": ((3,), ())})
    + each_ending(_ALIGNED, _RAGGED),
    networks=_DENSE,
)
def _fused_matmul_call(
    make: Maker,
    kind: type[FusedMatMul],
    ending: tuple[str, bool],
    spread: str | None = None,
    **point: Any,
) -> Example:
    return with_ending(make, kind, _matmul_call(make, BatchMatMul, **point), ending, spread)
