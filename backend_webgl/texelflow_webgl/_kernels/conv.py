import math

from texelflow.kernels.conv import Conv2D, Conv3D, Convolution, DepthwiseConv2dNative
from texelflow.kernels.window import Window
from texelflow_webgl._ir.target import texel_count
from texelflow_webgl._ir.values import Value, reshape, webgl
from texelflow_webgl._kernels.matmul import is_long, product, sum_of_products, tile_for
from texelflow_webgl._kernels.shape import broadcast
from texelflow_webgl._kernels.window import geometry, in_3d


def _taps_per_step(window: Window, tile: int, depthwise: bool, picture: bool) -> int:
    """Neighbouring taps share pixels, but each one lengthens the shader, a full one by far more."""
    width, stride = window.size[-1], window.strides[-1]
    if not is_long(tile) or window.dilations[-1] > 1:
        return 1
    if depthwise:
        return width if width in (3, 5) and stride <= 2 else 1
    return 3 if (width % 3 == 0 and stride == 1) or (picture and (width, stride) == (3, 2)) else 1


def convolved(x: Value, filter: Value, window: Window, depthwise: bool = False) -> Value:
    """A depthwise filter comes as (taps, channels)."""
    shape = (x.shape[0], *window.output, filter.shape[-1])
    tile, stride = tile_for(window.output[-1], 16), window.strides[-1]
    # A network's first layer reads an upload of a few channels, whose addresses are most of a step.
    picture = not depthwise and x.shape[-1] <= 4 and stride > 1
    taps = _taps_per_step(window, tile, depthwise, picture)
    depth, height, width = in_3d(window.size)
    bases = (depth, height, width // taps, 1 if depthwise else texel_count(x.shape[-1]))
    compiled_stride = stride if taps > 1 else 1
    return sum_of_products(
        "conv",
        shape,
        {"x": x, "b": filter},
        math.prod(bases),
        tile,
        untiled=("b", "x") if picture else ("b",),
        bases=bases,
        spacing=stride // compiled_stride,
        TAPS=taps,
        STRIDE=compiled_stride,
        SPAN=(tile - 1) * compiled_stride + taps,
        WHOLE_WIDTH=taps == width > 1,
        DEPTHWISE=depthwise,
        **geometry(window),
    )


@webgl.register(Conv2D, Conv3D)
def conv(k: Convolution, x: Value, filter: Value) -> Value:
    window = k.window(x.shape, filter.shape)
    if window.is_pointwise:
        return product(x, filter, (*x.shape[:-1], filter.shape[-1]))
    return convolved(x, filter, window)


def repeated_channels(x: Value, times: int) -> Value:
    if times == 1:
        return x
    repeated = broadcast(reshape(x, (*x.shape, 1)), (*x.shape, times))
    return reshape(repeated, (*x.shape[:-1], x.shape[-1] * times))


@webgl.register(DepthwiseConv2dNative)
def depthwise(k: DepthwiseConv2dNative, x: Value, filter: Value) -> Value:
    height, width, channels, multiplier = filter.shape
    x = repeated_channels(x, multiplier)
    weights = reshape(filter, (height * width, channels * multiplier))
    return convolved(x, weights, k.window(x.shape, filter.shape), depthwise=True)
