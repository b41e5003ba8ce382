import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.spectral import FFT, IFFT, Fourier
from texelflow_conformance._accuracy import Scaled
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import Maker


@functools.lru_cache(maxsize=3)  # A gradient check evaluates one length many times.
def _powers(rows: int, columns: int, turn: int) -> Any:
    return np.exp(2j * np.pi / turn * (np.outer(range(rows), range(columns)) % turn))


def _dft(z: Array, sign: int) -> Any:
    """The defining sum, split once at the factor nearest the root so that long ones are quick."""
    n = z.shape[-1]
    p = max(factor for factor in range(1, math.isqrt(n) + 1) if n % factor == 0)
    q = n // p
    outer = _powers(p, p, sign * p) @ z.reshape(-1, p, q) * _powers(p, q, sign * n)
    return (outer @ _powers(q, q, sign * q)).swapaxes(1, 2).reshape(z.shape)


def _fourier(k: Fourier, z: Array) -> Any:
    if not z.size:
        return z
    return _dft(z, 1) / z.shape[-1] if isinstance(k, IFFT) else _dft(z, -1)


def _magnitude(k: Fourier, z: Array) -> Any:
    """Errors spread evenly over the frequencies, in proportion to the signal's Euclidean norm."""
    size = np.linalg.norm(z, axis=-1, keepdims=True)
    return size / z.shape[-1] if isinstance(k, IFFT) else size


@entry(FFT, IFFT, reference=_fourier, accuracy=Scaled(32, _magnitude))
def fourier(make: Maker, kind: type[Fourier]) -> Iterator[Example]:
    powers, mixed, awkward = (64, 128, 4096), (65, 360, 1001), (61, 67, 2 * 131, 1009)
    shapes = [*make.shapes(1), (3, 0), *((2, n) for n in (*powers, *mixed, *awkward))]
    shapes += make.more((2**18,), (67 * 1045,), (3, 67 * 71), (44100,))
    yield from (Example(kind(), make.of("complex64", *shape)) for shape in shapes)
    for n in (3, 67, 100):
        z = make.of("complex64", 3, n)
        z[1, 2] = complex(np.nan, np.nan)
        yield Example(kind(), z)
    yield Invalid(kind(), make.floats(4))
    yield Invalid(kind(), make.of("complex64"))
