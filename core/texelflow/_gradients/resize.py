from texelflow._dispatch import apply
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels.resize import Resize
from texelflow.kernels.resize_backprop import (
    ResizeBilinearGrad,
    ResizeNearestNeighborGrad,
)


@GRADIENTS.register(Resize)
def resize(k: Resize, y: Tensor, images: Tensor) -> Pullback:
    kind = ResizeNearestNeighborGrad if k.nearest else ResizeBilinearGrad
    return lambda dy: apply(kind(**k.attributes), dy, images)
