import numpy as np

from texelflow.extend import Array
from texelflow.kernels.spectral import FFT, IFFT
from texelflow_cpu._table import cpu


@cpu.register(FFT)
def forward(k: FFT, z: Array) -> Array:
    return np.fft.fft(z)


@cpu.register(IFFT)
def inverse(k: IFFT, z: Array) -> Array:
    return np.fft.ifft(z)
