import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.spectral import FFT, IFFT, Fourier
from texelflow_conformance._accuracy import Scaled
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import Maker
from texelflow_conformance._space import Choice, Size, combined, each_of, of_rank, space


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


def _prime_from(n: int) -> int:
    return next(p for p in itertools.count(n) if all(p % f for f in range(2, p)))


#: The length of a signal, from a size.
_LENGTHS: dict[str, Callable[[int], int]] = {
    "any": lambda n: n,
    "power of two": lambda n: 8 << n.bit_length(),
    "prime": lambda n: _prime_from(257 + min(n, 256)),
    "three times": lambda n: 3 * n,
    "ten times": lambda n: 10 * n,
}


@space(
    FFT,
    IFFT,
    signals=Size(longest=257),
    size=Size(),
    length=Choice(["any", "power of two"], ["prime", "three times", "ten times"]),
    rank=Choice((2, 1), (3, 4, 6)),
    real=(False, True),
    most=5000,
    listed=combined(
        *each_of(signals=[3], size=(64, 67, 400, 512), symmetric=[True], real=(False, True))
    ),
    # The frames of spectrograms.
    networks=[{"signals": 100, "size": n, "real": True} for n in (400, 480, 512, 1024, 2048)],
)
def _fourier_call(
    make: Maker,
    kind: type[Fourier],
    signals: int,
    size: int,
    length: str,
    rank: int,
    real: bool,
    symmetric: bool = False,
) -> Example:
    n = _LENGTHS[length](size)
    shape = of_rank(rank, signals, 1, n) if rank > 1 else (n,)
    z = make.floats(*shape).astype(np.complex64) if real else make.of("complex64", *shape)
    if symmetric:  # As the spectrum of a real signal is.
        z += z[..., -np.arange(n)].conj()
    return Example(kind(), z)
