from texelflow._dispatch import apply
from texelflow._tape import GRADIENTS, Pullbacks
from texelflow._tensor import Tensor
from texelflow.kernels.morphology import (
    Dilation2D,
    Dilation2DBackpropFilter,
    Dilation2DBackpropInput,
)


@GRADIENTS.register(Dilation2D)
def dilation(k: Dilation2D, y: Tensor, x: Tensor, filter: Tensor) -> Pullbacks:
    return (
        lambda dy: apply(Dilation2DBackpropInput(**k.attributes), x, filter, dy),
        lambda dy: apply(Dilation2DBackpropFilter(**k.attributes), x, filter, dy),
    )
