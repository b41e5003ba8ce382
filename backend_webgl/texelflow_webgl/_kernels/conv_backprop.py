import math

from texelflow.extend import Shape, Spec
from texelflow.kernels.conv_backprop import (
    Conv2DBackpropFilter,
    Conv3DBackpropFilterV2,
    ConvBackpropFilter,
    ConvBackpropInput,
    DepthwiseConv2dNativeBackpropFilter,
)
from texelflow.kernels.window import Window
from texelflow_webgl._ir.layout import ceil_div
from texelflow_webgl._ir.target import lanes, texel_count
from texelflow_webgl._ir.values import Value, reshape, shader, webgl
from texelflow_webgl._kernels.conv import repeated_channels
from texelflow_webgl._kernels.matmul import is_long, product, sum_of_products, tile_for
from texelflow_webgl._kernels.reduce import SUM, reduced
from texelflow_webgl._kernels.window import geometry, in_3d
from texelflow_webgl._kernels.window_backprop import is_reversible, most_windows, reverse_geometry

# The pixels of dy that one step of a filter's gradient takes.
_RUN = 4
# The most in one part of its sum, whose terms are equal where an image is flat. Each part has a
# whole filter of its own, so only a depthwise one affords runs as short as a Sum's.
_PIXELS = 1024


def _deconvolved(dy: Value, filter: Value, window: Window, channels: int, depthwise: bool) -> Value:
    """A depthwise filter comes as (taps, channels)."""
    *outer, width = dy.shape[0], *window.input
    phases = min(window.strides[-1], width)
    rows, taps = ceil_div(width, phases), window.size[-1]
    tile, inner_texels = tile_for(rows), 1 if depthwise else texel_count(dy.shape[-1])
    if not is_long(tile) or taps not in (3, 5) or max(window.strides[-1], window.dilations[-1]) > 1:
        taps = 1
    *above, along = most_windows(window, tile)
    by_phase = sum_of_products(
        "conv_backprop_input",
        (*outer, rows, channels) if phases == 1 else (*outer, phases, rows, channels),
        {"dy": dy, "b": filter},
        math.prod(above) * (along if taps == 1 else 1) * inner_texels,
        tile,
        phases=phases,
        inner_texels=inner_texels,
        TAPS=taps,
        SPAN=tile + taps - 1,
        DEPTHWISE=depthwise,
        **reverse_geometry(window),
    )
    if phases == 1:
        return by_phase
    shape = (*outer, width, channels)
    return shader("interleave_phases", shape, "float32", {"x": by_phase}, phases=phases)


def _reversible(k: ConvBackpropInput, dy: Spec, filter: Spec) -> bool:
    return is_reversible(k.window(k.input_shape, filter.shape))


@webgl.register(ConvBackpropInput, when=_reversible)
def backprop_input(k: ConvBackpropInput, dy: Value, filter: Value) -> Value:
    shape = k.input_shape
    window = k.window(shape, filter.shape)
    if k.forward.depthwise:
        weights = reshape(filter, (math.prod(window.size), dy.shape[-1]))
        shares = _deconvolved(dy, weights, window, dy.shape[-1], depthwise=True)
        grouped = reshape(shares, (*shape, filter.shape[-1]))
        return reshape(reduced(grouped, (len(shape),), SUM), shape)
    if window.is_pointwise:
        return product(dy, filter, shape, transpose_b=True)
    return _deconvolved(dy, filter, window, shape[-1], depthwise=False)


def _runs(dy: Value, run: int) -> Shape:
    return (dy.shape[0], *in_3d((*dy.shape[1:-2], ceil_div(dy.shape[-2], run))))


def _taps_as_channels(x: Value, window: Window) -> tuple[Value, Window]:
    """The same convolution with a window of width 1, and more channels for it."""
    width = window.output[-1]
    widened = shader(
        "taps_as_channels",
        (*x.shape[:-2], width, window.size[-1] * x.shape[-1]),
        "float32",
        {"x": x},
        stride=window.strides[-1],
        dilation=window.dilations[-1],
        before=window.before[-1],
    )
    still = (width, 1, 1, 1, 0, 0, width)
    return widened, Window(*((*axes[:-1], last) for axes, last in zip(window, still, strict=True)))


@webgl.register(Conv2DBackpropFilter, Conv3DBackpropFilterV2)
def backprop_filter(k: ConvBackpropFilter, x: Value, dy: Value) -> Value:
    window = k.window(x.shape, k.filter_shape)
    # With one or two channels, most of every texel fetched from x would be padding.
    if 2 * x.shape[-1] <= lanes() and window.size[-1] > 1:
        x, window = _taps_as_channels(x, window)
    bases = _runs(dy, _RUN)
    gradient = sum_of_products(
        "conv_backprop_filter",
        (*window.size, x.shape[-1], dy.shape[-1]),
        {"x": x, "dy": dy},
        math.prod(bases),
        longest=_PIXELS // _RUN,
        bases=bases,
        RUN=_RUN,
        **geometry(window),
    )
    return reshape(gradient, k.filter_shape)


@webgl.register(DepthwiseConv2dNativeBackpropFilter)
def depthwise_backprop_filter(k: ConvBackpropFilter, x: Value, dy: Value) -> Value:
    window = k.window(x.shape, k.filter_shape)
    tile, stride = tile_for(window.size[-1]), window.strides[-1]
    overlapping = tile > 1 and stride <= 2 and window.dilations[-1] == 1
    run, compiled_stride = (_RUN, stride) if overlapping else (1, 1)
    bases, combiner = _runs(dy, run), SUM.over(math.prod(dy.shape[:-1]))
    gradient = sum_of_products(
        "depthwise_backprop_filter",
        (*window.size, dy.shape[-1]),
        {"x": repeated_channels(x, k.filter_shape[-1]), "dy": dy},
        math.prod(bases),
        tile,
        longest=combiner.longest // run,
        combiner=combiner,
        bases=bases,
        RUN=run,
        STRIDE=compiled_stride,
        SPAN=(run - 1) * compiled_stride + tile,
        **geometry(window),
    )
    return reshape(gradient, k.filter_shape)
