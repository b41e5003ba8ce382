"""The fast Fourier transform, with each radix pass as a product with a small matrix.

A matmul reuses what it fetches, which a shader of butterflies cannot. Signals are real tensors of
shape (batch, 2, length), holding the real and the imaginary part. The constant factors depend on
the length alone, and are worked out in float64 from angles that were reduced in integers.
"""

import functools
import math

import numpy as np

from texelflow._base.spec import Array
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import DECOMPOSITIONS
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow._transforms.tape import GRADIENTS, Pullback
from texelflow.kernels.spectral import FFT, IFFT, Fourier

# A pass costs its radix in products per element, and a fixed amount for moving the data.
_USUAL_RADIX = 32
_LARGEST_RADIX = 64


def _roots(powers: Array, n: int) -> Array:
    """exp(-2 pi i * powers / n), with the parts along a new axis before the last."""
    angles = powers % n * (-2 * np.pi / n)
    parts = np.stack([np.cos(angles), np.sin(angles)], -2)
    return np.where(np.abs(parts) < 1e-15, 0, parts)


@functools.lru_cache(maxsize=8)
def _twiddles(rows: int, columns: int, n: int) -> Array:
    return _roots(np.outer(np.arange(rows), np.arange(columns)), n)


@functools.cache
def _dft_matrix(n: int) -> Array:
    """By output part, frequency, input part and time."""
    roots = _twiddles(n, n, n)
    return np.stack([roots * [[1], [-1]], roots[:, ::-1]])


def _like(z: Tensor, factors: Array) -> Tensor:
    return as_tensor(factors, z.spec.dtype)


def _times(z: Tensor, w: Tensor) -> Tensor:
    return z * w[..., :1, :] + ops.flip(z, -2) * (w[..., 1:, :] * [[-1.0], [1.0]])


def _radix(n: int) -> int | None:
    """A factor that splits n into few passes of about equal cost."""
    passes = math.ceil(math.log2(n) / math.log2(_USUAL_RADIX))
    factors = [factor for factor in range(2, _LARGEST_RADIX + 1) if n % factor == 0]
    return min(factors, key=lambda f: abs(math.log(f) - math.log(n) / passes), default=None)


def _transform(z: Tensor) -> Tensor:
    batch, _, n = z.shape
    if n <= _LARGEST_RADIX:
        matrix = _like(z, _dft_matrix(n).reshape(2 * n, 2 * n).T)
        return ops.matmul(z.reshape(batch, 2 * n), matrix).reshape(z.shape)
    radix = _radix(n)
    if radix is None:
        return _bluestein(z)
    rest = n // radix
    matrix = _like(z, _dft_matrix(radix).swapaxes(0, 1).reshape(2 * radix, 2 * radix))
    y = ops.matmul(matrix, z.reshape(batch, 2 * radix, rest)).reshape(batch, radix, 2, rest)
    y = _times(y, _like(z, _twiddles(radix, rest, n)))
    y = _transform(y.reshape(batch * radix, 2, rest))
    return y.reshape(batch, radix, 2, rest).transpose(0, 2, 3, 1).reshape(z.shape)


def _inverse(z: Tensor) -> Tensor:
    # Swapping the parts before and after turns the angles the other way.
    return ops.flip(_transform(ops.flip(z, 1)), 1) / float(z.shape[-1])


def _bluestein(z: Tensor) -> Tensor:
    """For a length without small factors: a convolution with a chirp, at a power of two."""
    n = z.shape[-1]
    size = 1 << (2 * n - 2).bit_length()
    chirp = _roots(np.arange(n, dtype=np.int64) ** 2, 2 * n)
    taps = np.zeros((1, 2, size))
    taps[..., :n] = chirp * [[1], [-1]]
    taps[..., :-n:-1] = taps[..., 1:n]
    padded = ops.pad(_times(z, _like(z, chirp)), [(0, 0), (0, 0), (0, size - n)])
    convolved = _inverse(_times(_transform(padded), _transform(_like(z, taps))))
    return _times(convolved[..., :n], _like(z, chirp))


@DECOMPOSITIONS.register(Fourier)
def fourier(k: Fourier, z: Tensor) -> Tensor:
    if z.shape[-1] == 1:
        return z
    signals = ops.stack([ops.real(z), ops.imag(z)], -2).reshape(-1, 2, z.shape[-1])
    y = _inverse(signals) if isinstance(k, IFFT) else _transform(signals)
    return ops.complex(*(part.reshape(z.shape) for part in ops.unstack(y, 1)))


@GRADIENTS.register(FFT)
def forward_gradient(k: FFT, y: Tensor, z: Tensor) -> Pullback:
    return lambda dy: ops.ifft(dy) * dy.shape[-1] if dy.size else dy


@GRADIENTS.register(IFFT)
def inverse_gradient(k: IFFT, y: Tensor, z: Tensor) -> Pullback:
    return lambda dy: ops.fft(dy) * (1 / dy.shape[-1]) if dy.size else dy
