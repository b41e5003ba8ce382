import functools

from texelflow._dispatch import DECOMPOSITIONS
from texelflow._ops import every as ops
from texelflow._tensor import Tensor
from texelflow.kernels.binary import AddN


@DECOMPOSITIONS.register(AddN)
def add_n(k: AddN, *tensors: Tensor) -> Tensor:
    return functools.reduce(ops.add, tensors)
