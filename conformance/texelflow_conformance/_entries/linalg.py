from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Shape
from texelflow.kernels.linalg import Diag, Einsum, MatrixBandPart
from texelflow_conformance._accuracy import Exact, Scaled
from texelflow_conformance._entries.shape import MOVED
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_LOOP_BUDGET, Maker
from texelflow_conformance._space import Choice, Size, of_rank, space

_OTHER_DTYPES: tuple[DType, ...] = ("int32", "bool", "complex64")

_EQUATIONS: dict[str, list[Shape]] = {
    ",->": [(), ()],
    "i,": [(3,), ()],
    "ijk->kij": [(2, 3, 4)],
    "ijk->j": [(2, 3, 5)],
    "ba": [(2, 3)],
    "aB,Bc": [(2, 3), (3, 1)],
    "ii": [(4, 4)],
    "iji->ji": [(3, 2, 3)],
    "ijiji->ij": [(2, 3, 2, 3, 2)],
    "i,i": [(5,), (5,)],
    "i,j->ji": [(5,), (3,)],
    "bi,bi->b": [(3, 4), (3, 4)],
    "ij, kj -> ki": [(2, 5), (3, 5)],
    "ji,jk": [(5, 2), (5, 4)],
    "ij,j->i": [(3, 2), (2,)],
    "iij,jkl->k": [(2, 2, 3), (3, 5, 2)],
    "bqhd,bkhd->bhqk": [(2, 3, 2, 4), (2, 5, 2, 4)],
    "ij,kl,jk,l->i": [(2, 3), (4, 5), (3, 4), (5,)],
    "i,i,i->": [(3,), (3,), (3,)],
    "...ij,...jk": [(2, 1, 3, 4), (5, 4, 2)],
    "i...j,j->...i": [(2, 3, 1, 4), (4,)],
    "...i->...": [(3,)],
    "ij,jk": [(2, 0), (0, 3)],
    "ij,jk->ki": [(0, 2), (2, 3)],
}
_MALFORMED: dict[str, list[Shape]] = {
    "": [(2, 2)],
    "ij->ji": [(2, 2), (2, 2)],
    "ij,jk": [(2, 3), (2, 2)],
    "ijk": [(2, 2)],
    "ii": [(2, 3)],
    "ij->ik": [(2, 2)],
    "ij->ii": [(2, 2)],
    "ij->i->j": [(2, 2)],
    "ij->i,j": [(2, 2)],
    "i1": [(2, 2)],
    "i..": [(2, 2)],
    "...i...": [(2, 2)],
    "...i->i": [(2, 2)],
    "...,...": [(2,), (3,)],
}


@entry(Einsum, reference=lambda k, *xs: np.einsum(k.equation, *xs), accuracy=Scaled(16))
def einsum(make: Maker, kind: type[Einsum]) -> Iterator[Example]:
    for equation, shapes in _EQUATIONS.items():
        yield Example(kind(equation), *(make.floats(*shape) for shape in shapes))
    product = kind("ij,kj->ik")
    yield Example(product, make.ints(2, 3, high=2**24), make.ints(5, 3))
    yield Example(product, make.of("complex64", 2, 3), make.of("complex64", 4, 3))
    yield Example(product, make.spiked(6, 3), make.floats(2, 3))
    yield Example(kind("ii->i"), make.spiked(3, 3))
    for n in make.more(PAST_LOOP_BUDGET):
        yield Example(product, make.whole(2, n), make.whole(1, n), accuracy=Exact())
    for equation, shapes in _MALFORMED.items():
        yield Invalid(kind(equation), *(make.floats(*shape) for shape in shapes))
    yield Invalid(product, make.floats(2, 2), make.ints(2, 2))


def _diag(k: Diag, x: Array) -> Any:
    return np.diag(x.ravel()).reshape(x.shape + x.shape)


@entry(Diag, reference=_diag, accuracy=MOVED)
def diag(make: Maker, kind: type[Diag]) -> Iterator[Example]:
    shapes = [(), (0,), (1,), (2,), (3,), (4,), (5,), (3, 2), (2, 1, 2, 3), *make.more((300,))]
    yield from (Example(kind(), make.spiked(*shape)) for shape in shapes)
    yield from (Example(kind(), make.of(dtype, 5)) for dtype in _OTHER_DTYPES)
    yield Invalid(kind(), make.of("string", 2))


def _band(k: MatrixBandPart, x: Array, lower: Array, upper: Array) -> Array:
    x = x if lower < 0 else np.triu(x, -int(lower))
    return x if upper < 0 else np.tril(x, int(upper))


@entry(MatrixBandPart, reference=_band, accuracy=MOVED)
def band_part(make: Maker, kind: type[MatrixBandPart]) -> Iterator[Example]:
    yield from (Example(kind(), make.spiked(*shape), 0, 1) for shape in [(3, 1), *make.shapes(2)])
    for lower, upper in [(0, 0), (-1, 0), (0, -1), (-1, -1), (2, 1), (4, 6), (-(2**31), 1)]:
        yield Example(kind(), make.spiked(2, 4, 6), lower, upper)
    yield from (Example(kind(), make.of(dtype, 5, 3), 1, 0) for dtype in _OTHER_DTYPES)
    yield Example(kind(), make.floats(3, 4), 9, 1, computed=(1, 2))
    yield Invalid(kind(), make.floats(3), 0, 0)
    yield Invalid(kind(), make.floats(3, 4), 4, 0)
    yield Invalid(kind(), make.floats(3, 4), 0, 5)
    yield Invalid(kind(), make.floats(3, 4), 0.5, 0)
    yield Invalid(kind(), make.floats(3, 4), 0, [1, 2])


@space(
    Einsum,
    i=Size(),
    j=Size(),
    k=Size(),
    equation=Choice(
        ["ij,jk->ik", "bij,bjk->bik", "bij,jk->bik", "bihj,bkhj->bhik"],
        [
            *("bhij,bjhk->bihk", "bij,jhk->bihk", "bihj,hjk->bik", "...ij,...jk->...ik", "ij,jk"),
            *("ij,j->i", "i,j->ij", "ij,ij->i", "ij,ij->", "ij,ij->ij", "ij,jk,kh->ih"),
            *("ij->ji", "ijk->kij", "ijk->j", "ii->i", "bii->b"),
        ],
    ),
    # The term whose last two letters change places.
    turned=(None, 0, 1, -1),
    dtype=Choice(["float32"], ["int32", "complex64"]),
    most=2**17,
    networks=[
        {"i": 197, "j": 64, "k": 197, "equation": "bihj,bkhj->bhik"},
        {"i": 197, "j": 197, "k": 64, "equation": "bhij,bjhk->bihk"},
        {"i": 128, "j": 192, "k": 64, "equation": "bij,jhk->bihk"},
        {"i": 128, "j": 64, "k": 192, "equation": "bihj,hjk->bik"},
    ],
)
def _einsum_call(
    make: Maker, kind: type[Einsum], equation: str, turned: int | None, dtype: DType, **sizes: int
) -> Example:
    left, arrow, right = equation.partition("->")
    terms, lengths = [*left.split(","), right], {"b": 2, "h": 3, **sizes}
    if turned is not None:
        terms[turned] = terms[turned][:-2] + terms[turned][-2:][::-1]
    *operands, output = terms
    shapes = [[lengths[letter] for letter in term.replace("...", "bh")] for term in operands]
    values = {"float32": make.floats, "int32": make.ints}.get(dtype, partial(make.of, dtype))
    return Example(kind(",".join(operands) + arrow + output), *(values(*shape) for shape in shapes))


_DTYPES = Choice(["float32"], _OTHER_DTYPES)


@space(
    Diag,
    rows=Size(longest=17),
    columns=Size(longest=257),
    rank=Choice((1, 2), (3,)),
    dtype=_DTYPES,
    most=257,
)
def _diag_call(
    make: Maker, kind: type[Diag], rows: int, columns: int, rank: int, dtype: DType
) -> Example:
    return Example(kind(), make.of(dtype, *of_rank(rank, 1, rows, columns)))


#: How many diagonals to keep. A float is a share of those that there are.
_DIAGONALS = Choice([0, -1, 0.5], [1, 2, 4, 1.0])


@space(
    MatrixBandPart,
    rows=Size(),
    columns=Size(),
    batch=Choice([(), (2,)], [(1,), (2, 3), (17,)]),
    lower=_DIAGONALS,
    upper=_DIAGONALS,
    dtype=_DTYPES,
    most=2**14,
    # The mask of causal attention.
    networks=[{"rows": 128, "columns": 128, "lower": -1, "upper": 0}],
)
def _band_part_call(
    make: Maker,
    kind: type[MatrixBandPart],
    rows: int,
    columns: int,
    batch: Shape,
    lower: float,
    upper: float,
    dtype: DType,
) -> Example:
    counts = (
        int(kept * n) if isinstance(kept, float) else min(kept, n)
        for kept, n in ((lower, rows), (upper, columns))
    )
    return Example(kind(), make.of(dtype, *batch, rows, columns), *counts)
