"""A complex cotangent holds the gradients of the real and the imaginary part, as in TensorFlow."""

from texelflow._ops import every as ops
from texelflow._tape import GRADIENTS, Pullback, Pullbacks
from texelflow._tensor import Tensor
from texelflow.kernels.complex import Complex, ComplexAbs, Imag, Real


@GRADIENTS.register(Complex)
def join(k: Complex, z: Tensor, real: Tensor, imag: Tensor) -> Pullbacks:
    return ops.real, ops.imag


@GRADIENTS.register(Real)
def real(k: Real, y: Tensor, z: Tensor) -> Pullback:
    return lambda dy: ops.complex(dy, 0.0)


@GRADIENTS.register(Imag)
def imag(k: Imag, y: Tensor, z: Tensor) -> Pullback:
    return lambda dy: ops.complex(0.0, dy)


@GRADIENTS.register(ComplexAbs)
def magnitude(k: ComplexAbs, y: Tensor, z: Tensor) -> Pullback:
    return lambda dy: ops.complex(
        *(dy * ops.divide_no_nan(part(z), y) for part in (ops.real, ops.imag))
    )
