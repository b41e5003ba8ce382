"""Convolutions. Their filters are laid out as the kernels take them."""

from collections.abc import Callable

from texelflow._formats.onnx.ops.shape import padded
from texelflow._formats.onnx.ops.windows import (
    as_images,
    edges,
    halves,
    is_same,
    per_axis,
    stated_pads,
    window_over,
)
from texelflow._formats.onnx.table import Ints, channels_first, channels_last, onnx_op, prepares
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor
from texelflow.kernels.window import Window


@prepares("Conv", "ConvTranspose", takes=[1])
def laid_out(filter: Tensor) -> Tensor:
    """The window's axes first, and then the two of channels, swapped."""
    filter.spec.require(min_ndim=3)
    return ops.transpose(filter, (*range(2, filter.ndim), 1, 0))


def _by_groups(
    function: Callable[[Tensor, Tensor], Tensor], x: Tensor, filter: Tensor, groups: int
) -> Tensor:
    if groups == 1:
        return function(x, filter)
    pairs = zip(ops.split(x, groups, -1), ops.split(filter, groups, -1), strict=True)
    return ops.concatenate([function(*pair) for pair in pairs], -1)


def _require_groups(channels: int, wanted: int, filter: Tensor, group: int) -> None:
    if group < 1 or channels != wanted or filter.shape[-1] % group:
        shape = [*filter.shape[:-3:-1], *filter.shape[:-2]]
        raise ValueError(f"the filter {shape} does not fit {channels} channels in {group} group(s)")


def convolved(x: Tensor, filter: Tensor, window: Window, group: int) -> Tensor:
    """Channels-last, with a filter that is `laid_out`."""
    *_, inputs, outputs = filter.shape
    _require_groups(x.shape[-1], inputs * group, filter, group)

    def on_images(x: Tensor, w: Window) -> Tensor:
        if inputs == 1 and group > 1 and x.ndim == 4:
            each = filter.reshape(*w.size, group, outputs // group)
            return ops.depthwise_conv2d(x, each, w.strides, edges(w), dilations=w.dilations)
        conv: Callable[..., Tensor] = ops.conv2d if x.ndim == 4 else ops.conv3d
        return _by_groups(
            lambda x, filter: conv(x, filter, w.strides, edges(w), dilations=w.dilations),
            x,
            filter.reshape(*w.size, inputs, outputs),
            group,
        )

    return as_images(on_images, x, window)


def _with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return channels_first(y if bias is None else ops.bias_add(y, bias))


@onnx_op("Conv")
def conv(
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    size = filter.spec.require(ndim=x.ndim).shape[:-2]
    window, _ = window_over(x.shape[2:], size, strides, dilations, pads, auto_pad)
    return _with_bias(convolved(channels_last(x), filter, window, group), bias)


@onnx_op("ConvTranspose")
def conv_transpose(
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    *size, each, inputs = filter.spec.require(ndim=x.ndim).shape
    _require_groups(x.shape[1], inputs, filter, group)
    rank, lengths = len(size), x.shape[2:]
    strides, dilations = per_axis("strides", strides, rank), per_axis("dilations", dilations, rank)
    extra = per_axis("output_padding", output_padding, rank, 0)
    stated = stated_pads(pads, rank, auto_pad)
    cuts, whole = [], []
    for axis, length in enumerate(lengths):
        whole.append((length - 1) * strides[axis] + (size[axis] - 1) * dilations[axis] + 1)
        head, tail = stated[axis]
        if output_shape or is_same(auto_pad):
            wanted = output_shape[axis - rank] if output_shape else length * strides[axis]
            total = whole[axis] + extra[axis] - wanted
            head, tail = halves(total, auto_pad) if total > 0 else (0, total)
        cuts.append((head, tail - extra[axis]))
    before, after = (tuple(max(cut[side], 0) for cut in cuts) for side in (0, 1))
    made = tuple(n - a - b for n, a, b in zip(whole, before, after, strict=True))

    def on_images(x: Tensor, w: Window) -> Tensor:
        def spread(function: Callable[..., Tensor], x: Tensor, filter: Tensor) -> Tensor:
            shape = (len(x), *w.input, filter.shape[-2])
            return function(x, filter, shape, w.strides, edges(w), dilations=w.dilations)

        if each == 1 and group > 1 and x.ndim == 4:
            return spread(ops.depthwise_conv2d_transpose, x, filter.reshape(*w.size, group, -1))
        function = ops.conv2d_transpose if x.ndim == 4 else ops.conv3d_transpose
        whole = filter.reshape(*w.size, each, inputs)
        return _by_groups(lambda *pair: spread(function, *pair), x, whole, group)

    window = Window(made, tuple(size), strides, dilations, before, after, lengths)
    y = as_images(on_images, channels_last(x), window)
    # No tap reaches these cells.
    return _with_bias(padded(y, [(0, 0), *((0, max(-b, 0)) for _, b in cuts), (0, 0)]), bias)
