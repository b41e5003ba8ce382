import math

from texelflow.extend import Array
from texelflow.kernels.matmul import BatchMatMul
from texelflow_cpu._table import cpu


@cpu.register(BatchMatMul)
def matmul(k: BatchMatMul, a: Array, b: Array) -> Array:
    a, b = a.mT if k.transpose_a else a, b.mT if k.transpose_b else b
    if b.ndim == 2:  # One large product beats a batch of small ones.
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return (rows @ b).reshape(*a.shape[:-1], b.shape[1])
    return a @ b
