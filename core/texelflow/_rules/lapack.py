from texelflow._ops import every as ops
from texelflow._ops.linalg import adjoint
from texelflow._rules._broadcast import broadcasting
from texelflow._runtime.context import Tensors
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullbacks
from texelflow.kernels import lapack as kernels


def _halved_diagonal(x: Tensor) -> Tensor:
    """The lower triangle, with half of the diagonal."""
    return (ops.tril(x) + ops.tril(x, -1)) / 2


def _to_lower_triangle(dx: Tensor) -> Tensor:
    """Each element below the diagonal also stands for its mirror image, which is never read."""
    return _halved_diagonal(dx + adjoint(dx))


def _scaled_inverse(factors: Tensor, x: Tensor) -> Tensor:
    return ops.expand_dims(factors, (-2, -1)) * adjoint(ops.inv(x))


@GRADIENTS.register(kernels.MatrixSolve)
def solve(k: kernels.MatrixSolve, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    def to_b(dy: Tensor) -> Tensor:
        return ops.solve(adjoint(a), dy)

    return broadcasting((a, lambda dy: -to_b(dy) @ adjoint(y)), (b, to_b))


@GRADIENTS.register(kernels.MatrixInverse)
def inverse(k: kernels.MatrixInverse, y: Tensor, x: Tensor) -> Pullbacks:
    return lambda dy: -adjoint(y @ adjoint(dy) @ y)


@GRADIENTS.register(kernels.Cholesky)
def cholesky(k: kernels.Cholesky, y: Tensor, x: Tensor) -> Pullbacks:
    def to_x(dy: Tensor) -> Tensor:
        upper = adjoint(y)
        half = ops.solve(upper, _halved_diagonal(upper @ dy))
        return _to_lower_triangle(ops.solve(upper, adjoint(half)))

    return to_x


@GRADIENTS.register(kernels.MatrixDeterminant)
def determinant(k: kernels.MatrixDeterminant, y: Tensor, x: Tensor) -> Pullbacks:
    return lambda dy: _scaled_inverse(dy * ops.conj(y), x)


@GRADIENTS.register(kernels.LogMatrixDeterminant)
def log_determinant(k: kernels.LogMatrixDeterminant, outputs: Tensors, x: Tensor) -> Pullbacks:
    sign = outputs[0]

    def to_x(dys: Tensors) -> Tensor:
        if x.spec.kind != "complex":
            return _scaled_inverse(dys[1], x)
        return _scaled_inverse(ops.complex(dys[1], ops.imag(dys[0] * ops.conj(sign))), x)

    return to_x


@GRADIENTS.register(kernels.SvdValues)
def singular_values(k: kernels.SvdValues, y: Tensor, x: Tensor) -> Pullbacks:
    def to_x(dy: Tensor) -> Tensor:
        u, _, vh = ops.svd(x, full_matrices=False)
        return (u * ops.expand_dims(dy, -2)) @ vh

    return to_x


@GRADIENTS.register(kernels.EighValues)
def eigenvalues(k: kernels.EighValues, y: Tensor, x: Tensor) -> Pullbacks:
    def to_x(dy: Tensor) -> Tensor:
        vectors = ops.eigh(x).eigenvectors
        return _to_lower_triangle((vectors * ops.expand_dims(dy, -2)) @ adjoint(vectors))

    return to_x
