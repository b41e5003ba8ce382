import numpy as np

from texelflow._ops import every as ops
from texelflow._runtime.context import Tensors
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullbacks
from texelflow.kernels._values import first_places
from texelflow.kernels.sets import Unique


@GRADIENTS.register(Unique)
def unique(k: Unique, outputs: Tensors, x: Tensor) -> Pullbacks:
    codes = outputs[1]

    def to_first_places(dys: Tensors) -> Tensor:
        first = np.zeros(codes.shape + (1,) * (x.ndim - 1 - k.axis % x.ndim), bool)
        first[first_places(codes.numpy())] = True
        return ops.where(first, ops.gather(dys[0], codes, k.axis), 0)

    return to_first_places
