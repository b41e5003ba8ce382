"""The standard's Fourier transform extension."""

from texelflow._base.dtypes import KEPT_DTYPES
from texelflow._ops import every as ops
from texelflow._ops.spectral import fft, fftshift, hfft, ifft, ifftshift, ihfft, irfft, rfft
from texelflow._ops.spectral_nd import fftn, ifftn, irfftn, rfftn
from texelflow._runtime.tensor import Tensor
from texelflow.array_api._create import made_on
from texelflow.array_api._dtypes import DataType, kept

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]


def fftfreq(
    n: int, /, *, d: float = 1.0, dtype: DataType | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each result of `fft`, for n samples that lie `d` apart."""
    return made_on(device, ops.fftfreq, n, d, dtype=kept(dtype, KEPT_DTYPES["float32"]))


def rfftfreq(
    n: int, /, *, d: float = 1.0, dtype: DataType | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each result of `rfft`, for n samples that lie `d` apart."""
    return made_on(device, ops.rfftfreq, n, d, dtype=kept(dtype, KEPT_DTYPES["float32"]))
