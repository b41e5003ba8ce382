from texelflow._tape import GRADIENTS
from texelflow._tensor import Tensor
from texelflow.kernels.create import FillLike


@GRADIENTS.register(FillLike)
def flat(k: FillLike, y: Tensor, x: Tensor) -> None:
    return None
