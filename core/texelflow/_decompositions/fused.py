from texelflow._dispatch import DECOMPOSITIONS, SIMPLIFICATIONS, apply
from texelflow._tensor import Tensor
from texelflow.kernels.conv import FusedConvolution
from texelflow.kernels.fused import Fused


@SIMPLIFICATIONS.register(FusedConvolution, when=lambda k, *specs: k.channels_first)
@DECOMPOSITIONS.register(Fused)
def unfused(k: Fused, a: Tensor, b: Tensor, *extras: Tensor) -> Tensor:
    y = apply(k.product, a, b)
    for step, operands in k.steps([extra.reshape(k.aligned(extra.spec).shape) for extra in extras]):
        y = apply(step, y, *operands)
    return y
