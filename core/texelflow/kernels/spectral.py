"""Fourier transforms."""

from texelflow._base.dtypes import COMPLEXES
from texelflow._base.kernel import Kernel
from texelflow._base.spec import Spec


class Fourier(Kernel, abstract=True):
    inputs = ("input",)

    def infer(self, z: Spec) -> Spec:
        return z.require(*COMPLEXES, min_ndim=1)


class FFT(Fourier):
    """The discrete Fourier transform along the last axis, at any length."""


class IFFT(Fourier):
    """The inverse of FFT, which includes the division by the length."""
