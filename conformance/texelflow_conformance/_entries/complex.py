from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.complex import Complex, ComplexAbs, FromComplex, Imag, Real
from texelflow_conformance._accuracy import Ulps
from texelflow_conformance._entries.shape import MOVED
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import SPECIAL_FLOATS, Maker

_joined = np.vectorize(complex, otypes=[complex])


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
