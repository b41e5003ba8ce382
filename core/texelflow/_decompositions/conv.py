from texelflow._decompositions._patches import patches
from texelflow._dispatch import DECOMPOSITIONS
from texelflow._ops import every as ops
from texelflow._tensor import Tensor
from texelflow.kernels.conv import Convolution


@DECOMPOSITIONS.register(Convolution)
def conv(k: Convolution, x: Tensor, filter: Tensor) -> Tensor:
    window = k.window(x.shape, filter.shape)
    seen, positions = patches(x, window), (len(x), *window.output)
    *_, taps, channels = seen.shape
    if k.depthwise:
        products = ops.expand_dims(seen, -1) * filter.reshape(taps, *filter.shape[-2:])
        return ops.sum(products, -3).reshape(*positions, channels * filter.shape[-1])
    matrix = filter.reshape(taps * channels, filter.shape[-1])
    return seen.reshape(*positions, taps * channels) @ matrix
