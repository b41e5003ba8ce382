import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Shape
from texelflow.kernels.matmul import BatchMatMul, FusedMatMul
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entries.fused import fused_accuracy, fused_examples, fused_reference
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_LOOP_BUDGET, Maker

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
    return np.einsum(f"...{left},...{right}->...ij", a, b)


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
    for left, right in (((2, 3), (2, 3)), ((2, 2), (2,)), ((2, 2, 3), (3, 3, 2))):
        yield Invalid(kind(), make.floats(*left), make.floats(*right))


@entry(FusedMatMul, reference=fused_reference(_product), accuracy=fused_accuracy(_product))
def fused_matmul(make: Maker, kind: type[FusedMatMul]) -> Iterator[Example]:
    yield from fused_examples(make, kind(), (2, 9, 6), (6, 5), channels=5)
    transposed = kind("relu", transpose_a=True, transpose_b=True)
    yield Example(transposed, make.floats(6, 3), make.floats(7, 6), make.floats(3, 1))
