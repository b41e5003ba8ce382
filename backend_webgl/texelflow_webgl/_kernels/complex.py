"""A complex Value is its real and imaginary parts along a first axis."""

from texelflow.kernels.complex import Complex, FromComplex, Imag, Real
from texelflow_webgl._ir.values import Value, reshape, webgl
from texelflow_webgl._kernels.shape import remapped
from texelflow_webgl._kernels.slicing import joined


def part(z: Value, index: int) -> Value:
    """The real (0) or imaginary (1) part."""
    return reshape(remapped(z, [range(index, index + 1), *map(range, z.shape[1:])]), z.shape[1:])


def paired(real: Value, imag: Value) -> Value:
    return joined([reshape(x, (1, *x.shape)) for x in (real, imag)], 0)


@webgl.register(Complex)
def join(k: Complex, real: Value, imag: Value) -> Value:
    return paired(real, imag)


@webgl.register(Real, Imag)
def take_part(k: FromComplex, z: Value) -> Value:
    return part(z, int(isinstance(k, Imag)))
