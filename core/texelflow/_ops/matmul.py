"""Matrix products."""

from texelflow._ops._arguments import promoted
from texelflow._ops._fused import apply_fused
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels.fused import Activation
from texelflow.kernels.matmul import BatchMatMul, FusedMatMul

__all__ = ["matmul"]


def matmul(
    a: TensorLike,
    b: TensorLike,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    bias: TensorLike | None = None,
    activation: Activation = "linear",
    alpha: TensorLike | None = None,
) -> Tensor:
    """a @ b as in NumPy, then an optional bias and activation in the same kernel.

    `alpha` is the slope of "leakyrelu" (0.2 by default) or the tensor of slopes of "prelu".
    """
    a, b = promoted(a, b)
    row, column = a.ndim == 1, b.ndim == 1
    if column and (bias is not None or activation == "prelu"):
        raise ValueError("a bias or slopes run along the columns of b, which must be a matrix")
    factors = [a.reshape(1, a.size) if row else a, b.reshape(b.size, 1) if column else b]
    kernel = BatchMatMul(transpose_a and not row, transpose_b and not column)
    y = apply_fused(kernel, FusedMatMul, factors, bias, activation, alpha)
    if row or column:
        *batch, rows, columns = y.shape
        y = y.reshape([*batch, *([] if row else [rows]), *([] if column else [columns])])
    return y
