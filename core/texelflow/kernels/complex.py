"""Kernels between complex numbers and their parts. Core writes complex arithmetic in these."""

from texelflow._base.dtypes import COMPLEXES, FLOATS, promote, real_part
from texelflow._base.kernel import Kernel
from texelflow._base.spec import Spec


class Complex(Kernel):
    """real + imag * 1j, with both parts kept as they are, even infinite ones."""

    inputs = ("real", "imag")
    widen = {"real": "float32", "imag": "float32"}

    def infer(self, real: Spec, imag: Spec) -> Spec:
        if real.require(*FLOATS) != imag:
            raise ValueError("the two parts must have one shape and dtype")
        return real.with_dtype(promote(real.dtype, "complex64"))


class FromComplex(Kernel, abstract=True):
    inputs = ("input",)

    def infer(self, z: Spec) -> Spec:
        return z.require(*COMPLEXES).with_dtype(real_part(z.dtype))


class Real(FromComplex):
    """The real part."""


class Imag(FromComplex):
    """The imaginary part."""


class ComplexAbs(FromComplex):
    """The magnitude."""

    inputs = ("x",)
