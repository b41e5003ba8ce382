from texelflow._ops import every as ops
from texelflow._runtime.dispatch import DECOMPOSITIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullback
from texelflow.kernels.lrn import LRN, LocalResponse, LRNGrad


def _local_sums(k: LocalResponse, x: Tensor) -> Tensor:
    """Each channel's sum with its neighbours, put together from runs of 1, 2, 4, ... channels."""
    channels = x.shape[-1]
    radius = k.radius(channels)
    runs = ops.pad(x, [(0, 0)] * 3 + [(radius, radius)])
    total, length = runs[..., :channels], 1
    for bit in range(radius.bit_length()):
        runs = runs[..., : -(1 << bit)] + runs[..., 1 << bit :]
        if radius >> bit & 1:
            total, length = total + runs[..., length : length + channels], length + (2 << bit)
    return total


@DECOMPOSITIONS.register(LRN)
def lrn(k: LRN, x: Tensor) -> Tensor:
    return x * (k.bias + k.alpha * _local_sums(k, x * x)) ** -k.beta


@DECOMPOSITIONS.register(LRNGrad)
def lrn_grad(k: LRNGrad, x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
    norm = k.bias + k.alpha * _local_sums(k, x * x)
    direct = dy * norm**-k.beta
    return direct - 2 * k.alpha * k.beta * x * _local_sums(k, direct * x / norm)


@GRADIENTS.register(LRN)
def lrn_gradient(k: LRN, y: Tensor, x: Tensor) -> Pullback:
    return lambda dy: apply(LRNGrad(**k.attributes), x, y, dy)
