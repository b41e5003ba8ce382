from texelflow._ops import every as ops
from texelflow._runtime.dispatch import DECOMPOSITIONS
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS
from texelflow.kernels.create import FillLike, LinSpace, OnesLike


@DECOMPOSITIONS.register(FillLike)
def fill_like(k: FillLike, x: Tensor) -> Tensor:
    return ops.full(x.shape, int(isinstance(k, OnesLike)), x.dtype)


@DECOMPOSITIONS.register(LinSpace)
def linspace(k: LinSpace) -> Tensor:
    # A blend of the two ends, so that both come out exactly.
    share = ops.arange(k.num) / max(k.num - 1, 1)
    return (1 - share) * k.start + share * k.stop


@GRADIENTS.register(FillLike)
def flat_gradient(k: FillLike, y: Tensor, x: Tensor) -> None:
    return None
