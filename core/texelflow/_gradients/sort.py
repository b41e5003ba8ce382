from texelflow._gradients.gather import added_back
from texelflow._tape import GRADIENTS, Pullback
from texelflow._tensor import Tensor
from texelflow.kernels.sort import Search, TopK


@GRADIENTS.register(TopK)
def topk(k: TopK, ys: tuple[Tensor, ...], x: Tensor) -> Pullback:
    shape, indices, last = x.shape, ys[1], x.ndim - 1
    return lambda dys: added_back(dys[0], indices, shape, last, last)


@GRADIENTS.register(Search)
def flat(k: Search, y: Tensor, sequence: Tensor, values: Tensor) -> None:
    return None
