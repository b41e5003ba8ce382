"""Complex arithmetic and data movement in terms of the two parts, so that no backend needs them.

A complex cotangent holds the gradients of the real and the imaginary part, as in TensorFlow.
"""

from collections.abc import Callable
from typing import Any

from texelflow._base.dtypes import COMPLEXES, KEPT_DTYPES, real_part
from texelflow._base.kernel import Kernel
from texelflow._base.spec import Spec
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS, apply, apply_many
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.autodiff import stop_gradient
from texelflow._transforms.tape import GRADIENTS, Pullback, Pullbacks
from texelflow.kernels import binary, gather, reduce, shape, slicing, unary
from texelflow.kernels.complex import Complex, ComplexAbs, FromComplex, Imag, Real
from texelflow.kernels.create import Fill
from texelflow.kernels.matmul import BatchMatMul
from texelflow.kernels.spectral import Fourier


def on_complex(k: Kernel, *specs: Spec) -> bool:
    return any(spec.kind == "complex" for spec in specs)


def _only_built_from_others(k: Kernel, *specs: Spec) -> bool:
    composite = on_complex(k, *specs) and not isinstance(k, FromComplex | Fourier)
    return composite and DECOMPOSITIONS.find(k, specs) is not None


@SIMPLIFICATIONS.register(Kernel, when=_only_built_from_others)
def decomposed(k: Kernel, *inputs: Tensor) -> Any:
    """What no rule below covers is decomposed, even where the backend has the kernel."""
    decomposition: Any = DECOMPOSITIONS.find(k, [x.spec for x in inputs])
    return decomposition(k, *inputs)


def _parts(z: Tensor) -> tuple[Tensor, Tensor]:
    return ops.real(z), ops.imag(z)


@SIMPLIFICATIONS.register(
    *(unary.Neg, binary.Add, binary.Sub, binary.Select, reduce.Sum, reduce.Mean, gather.GatherV2),
    *(shape.Reshape, shape.Transpose, shape.BroadcastTo, shape.Tile, shape.Padded),
    *(slicing.Slicing, slicing.Concat),
    when=on_complex,
)
def part_by_part(k: Kernel, *inputs: Tensor) -> list[Tensor]:
    """For kernels that are linear in their complex inputs."""

    def run(kernel: Kernel, part: Callable[[Tensor], Tensor]) -> tuple[Tensor, ...]:
        return apply_many(kernel, *(part(x) if on_complex(k, x.spec) else x for x in inputs))

    imaginary = k.replace(constant_value=0) if isinstance(k, shape.PadV2) else k
    return list(map(ops.complex, run(k, ops.real), run(imaginary, ops.imag)))


@SIMPLIFICATIONS.register(binary.Multiply, BatchMatMul, when=on_complex)
def product(k: Kernel, z: Tensor, w: Tensor) -> Tensor:
    (a, b), (c, d) = _parts(z), _parts(w)
    return ops.complex(apply(k, a, c) - apply(k, b, d), apply(k, a, d) + apply(k, b, c))


@SIMPLIFICATIONS.register(unary.Square, when=on_complex)
def square(k: unary.Square, z: Tensor) -> Tensor:
    return z * z


@SIMPLIFICATIONS.register(binary.RealDiv, when=on_complex)
def quotient(k: binary.RealDiv, z: Tensor, w: Tensor) -> Tensor:
    # The divisor's larger part is scaled to 1, which keeps the squares from overflowing.
    (a, b), parts = _parts(z), _parts(w)
    size = stop_gradient(ops.maximum(*map(ops.abs, parts)))
    c, d = (ops.where(ops.isinf(part), ops.sign(part), part / size) for part in parts)
    square = c * c + d * d
    c, d = c / square, d / square
    return ops.complex((a * c + b * d) / size, (b * c - a * d) / size)


@SIMPLIFICATIONS.register(binary.Equality, when=on_complex)
def equality(k: binary.Equality, z: Tensor, w: Tensor) -> Tensor:
    join = ops.logical_and if isinstance(k, binary.Equal) else ops.logical_or
    return join(apply(k, ops.real(z), ops.real(w)), apply(k, ops.imag(z), ops.imag(w)))


@SIMPLIFICATIONS.register(
    unary.Cast,
    when=lambda k, x: x.dtype != k.dtype and (x.kind == "complex" or k.dtype in COMPLEXES),
)
def cast(k: unary.Cast, x: Tensor) -> Tensor:
    part = KEPT_DTYPES[real_part(k.dtype)]
    if k.dtype in COMPLEXES:
        return ops.complex(ops.real(x).astype(part), ops.imag(x).astype(part))
    return x != 0 if k.dtype == "bool" else ops.real(x).astype(part)


@SIMPLIFICATIONS.register(Fill, when=lambda k: k.dtype in COMPLEXES)
def fill(k: Fill) -> Tensor:
    value: Any = k.value
    part = KEPT_DTYPES[real_part(k.dtype)]
    return ops.complex(ops.full(k.shape, value.real, part), ops.full(k.shape, value.imag, part))


@DECOMPOSITIONS.register(ComplexAbs)
def magnitude(k: ComplexAbs, z: Tensor) -> Tensor:
    a, b = map(ops.abs, _parts(z))
    larger = ops.maximum(a, b)
    scaled = larger * ops.sqrt(1 + ops.square(ops.divide_no_nan(ops.minimum(a, b), larger)))
    return ops.where(ops.isinf(a) | ops.isinf(b), float("inf"), scaled)


@GRADIENTS.register(Complex)
def join_gradient(k: Complex, z: Tensor, real: Tensor, imag: Tensor) -> Pullbacks:
    return ops.real, ops.imag


@GRADIENTS.register(Real)
def real_gradient(k: Real, y: Tensor, z: Tensor) -> Pullback:
    return lambda dy: ops.complex(dy, 0.0)


@GRADIENTS.register(Imag)
def imag_gradient(k: Imag, y: Tensor, z: Tensor) -> Pullback:
    return lambda dy: ops.complex(0.0, dy)


@GRADIENTS.register(ComplexAbs)
def magnitude_gradient(k: ComplexAbs, y: Tensor, z: Tensor) -> Pullback:
    return lambda dy: ops.complex(
        *(dy * ops.divide_no_nan(part(z), y) for part in (ops.real, ops.imag))
    )
