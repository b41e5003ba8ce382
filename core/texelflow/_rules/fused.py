from texelflow._runtime.dispatch import DECOMPOSITIONS, SIMPLIFICATIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow.kernels.conv import FusedConvolution
from texelflow.kernels.fused import Fused


@SIMPLIFICATIONS.register(FusedConvolution, when=lambda k, *specs: k.channels_first)
@DECOMPOSITIONS.register(Fused)
def unfused(k: Fused, a: Tensor, b: Tensor, *extras: Tensor) -> Tensor:
    y = apply(k.product, a, b)
    aligned = [extra.reshape(k._aligned(extra.spec).shape) for extra in extras]
    for step, operands in k.steps(aligned):
        y = apply(step, y, *operands)
    return y
