"""Ops between complex numbers and their parts."""

from texelflow._base.spec import broadcast_shapes
from texelflow._ops._arguments import promoted, unhalved
from texelflow._ops.create import zeros_like
from texelflow._ops.shape import broadcast_to
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import complex as kernels

__all__ = ["complex", "conj", "imag", "real"]


def complex(real: TensorLike, imag: TensorLike) -> Tensor:
    """real + imag * 1j, as complex64 or, from float64, complex128."""
    real, imag = map(unhalved, promoted(real, imag, at_least="float32"))
    shape = broadcast_shapes(real.shape, imag.shape)
    return apply(kernels.Complex(), broadcast_to(real, shape), broadcast_to(imag, shape))


def real(x: TensorLike) -> Tensor:
    """The real part; a real tensor itself."""
    x = as_tensor(x)
    return apply(kernels.Real(), x) if x.spec.kind == "complex" else x


def imag(x: TensorLike) -> Tensor:
    """The imaginary part; zeros for a real tensor."""
    x = as_tensor(x)
    return apply(kernels.Imag(), x) if x.spec.kind == "complex" else zeros_like(x)


def conj(x: TensorLike) -> Tensor:
    """The complex conjugate."""
    x = as_tensor(x)
    return complex(real(x), -imag(x)) if x.spec.kind == "complex" else x
