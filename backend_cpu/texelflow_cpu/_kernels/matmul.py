import math

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.matmul import BatchMatMul
from texelflow_cpu._table import cpu

# Equal terms all round one way, and for a thin product BLAS adds up any number of them in float32.
LONGEST_PRODUCT = 4096
# With more rows and columns, it cuts the sum up by itself.
_THIN = 16


def product(a: Array, b: Array, out: Array | None = None) -> Array:
    """a @ b. A long and thin float32 one goes in pieces, which are added up in float64."""
    depth = a.shape[-1]
    if depth <= LONGEST_PRODUCT or a.dtype != np.float32 or min(a.shape[-2], b.shape[-1]) > _THIN:
        y: Array = np.matmul(a, b, out=out)
        return y
    first, *others = (slice(i, i + LONGEST_PRODUCT) for i in range(0, depth, LONGEST_PRODUCT))
    total = (a[..., first] @ b[..., first, :]).astype(np.float64)
    for piece in others:
        total += a[..., piece] @ b[..., piece, :]
    y = np.empty(total.shape, a.dtype) if out is None else out
    y[...] = total
    return y


@cpu.register(BatchMatMul)
def matmul(k: BatchMatMul, a: Array, b: Array) -> Array:
    a, b = a.mT if k.transpose_a else a, b.mT if k.transpose_b else b
    if b.ndim == 2:  # One large product beats a batch of small ones.
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return product(rows, b).reshape(*a.shape[:-1], b.shape[1])
    return product(a, b)
