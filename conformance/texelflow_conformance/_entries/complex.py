from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Kernel
from texelflow.kernels.complex import Complex, ComplexAbs, FromComplex, Imag, Real
from texelflow_conformance._accuracy import Ulps
from texelflow_conformance._entries.shape import MOVED
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import SPECIAL_FLOATS, Maker
from texelflow_conformance._space import RANKS, Choice, Size, of_rank, space


def _joined(real: Array, imag: Array) -> Array:
    """Without arithmetic, which would mix an infinity or NaN into the other part."""
    return np.stack(np.broadcast_arrays(real, imag), -1, dtype=float).view(complex)[..., 0]


def _complex(k: Complex, real: Array, imag: Array) -> Any:
    return _joined(real, imag)


@entry(Complex, reference=_complex, accuracy=MOVED)
def join(make: Maker, kind: type[Complex]) -> Iterator[Example]:
    yield from (
        Example(kind(), make.spiked(*shape), make.spiked(*shape)) for shape in make.shapes()
    )
    yield Invalid(kind(), make.floats(2), make.floats(3))


@entry(Real, reference=lambda k, z: z.real, accuracy=MOVED)
@entry(Imag, reference=lambda k, z: z.imag, accuracy=MOVED)
@entry(ComplexAbs, reference=lambda k, z: np.hypot(z.real, z.imag), accuracy=Ulps(8))
def from_complex(make: Maker, kind: type[FromComplex]) -> Iterator[Example]:
    yield from (Example(kind(), make.of("complex64", *shape)) for shape in make.shapes())
    yield Example(kind(), _joined(SPECIAL_FLOATS[:, None], SPECIAL_FLOATS))
    yield Invalid(kind(), make.floats(2))


_SHAPES: dict[str, Any] = {
    "rows": Size(longest=257),
    "columns": Size(),
    "rank": Choice(RANKS[:1], RANKS[1:]),
    "most": 2**14,
}


@space(Complex, Real, Imag, **_SHAPES)
@space(ComplexAbs, **_SHAPES, wide=(False, True))
def _complex_call(
    make: Maker, kind: type[Kernel], rows: int, columns: int, rank: int, wide: bool = False
) -> Example:
    shape = of_rank(rank, 2 if rank > 2 else 1, rows, columns)
    if wide:  # The squares of these overflow or vanish.
        size = make.wide(*shape, limit=1e37)
        parts = [size * make.floats(*shape, low=1) for _ in range(2)]
    else:
        parts = [make.spiked(*shape) for _ in range(2)]
    return Example(kind(), *(parts if kind is Complex else [_joined(*parts)]))
