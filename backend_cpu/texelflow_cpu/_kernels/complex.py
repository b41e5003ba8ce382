import numpy as np

from texelflow.extend import Array
from texelflow.kernels.complex import Complex, ComplexAbs, Imag, Real
from texelflow_cpu._table import cpu


@cpu.register(Complex)
def join(k: Complex, real: Array, imag: Array) -> Array:
    z = np.empty(real.shape, np.result_type(real, np.complex64))
    z.real, z.imag = real, imag  # Not real + 1j * imag, which turns an infinity into NaN.
    return z


@cpu.register(Real)
def real(k: Real, z: Array) -> Array:
    return z.real


@cpu.register(Imag)
def imag(k: Imag, z: Array) -> Array:
    return z.imag


@cpu.register(ComplexAbs)
def magnitude(k: ComplexAbs, z: Array) -> Array:
    return np.abs(z)
