"""Pools, and the ops that spread windows out again."""

import functools
import math

import numpy as np

from texelflow._base.dtypes import DTYPES
from texelflow._base.spec import Array
from texelflow._formats.onnx.ops.windows import (
    Pairs,
    as_images,
    edges,
    per_axis,
    stated_pads,
    window_over,
)
from texelflow._formats.onnx.table import (
    Ints,
    cast,
    channels_first,
    channels_last,
    integers,
    onnx_op,
)
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._rules._patches import cells_read, folded, patches, winning
from texelflow._runtime.tensor import Tensor, from_host
from texelflow.kernels.window import Window


def _has_kernel(window: Window) -> bool:
    return len(window.size) <= 3 and max(window.dilations) == 1


def _as_image(cells: Tensor, window: Window) -> Tensor:
    return cells.reshape(len(cells), *window.output, cells.shape[-1])


@onnx_op("MaxPool")
def max_pool(
    x: Tensor,
    *,
    outputs: int,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    storage_order: int = 0,
    strides: Ints | None = None,
) -> list[Tensor]:
    window, _ = window_over(
        x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode
    )

    def on_images(x: Tensor, w: Window) -> Tensor:
        return (ops.max_pool if x.ndim == 4 else ops.max_pool3d)(x, w.size, w.strides, edges(w))

    if outputs == 1 and _has_kernel(window):
        return [channels_first(as_images(on_images, channels_last(x), window))]
    lowest = -math.inf if x.spec.kind == "float" else DTYPES[x.spec.dtype].min
    seen = patches(channels_last(x), window, lowest)
    best = ops.max(seen, 2, keepdims=True)
    results = [best]
    if outputs > 1:
        count = math.prod(window.input)
        numbers = (
            np.arange(count).reshape(window.input[::-1]).T if storage_order else np.arange(count)
        )
        cells = numbers.ravel()[cells_read(window)][..., None]
        places = ops.sum(ops.where(winning(seen, best, window), cells, 0), 2, keepdims=True)
        planes = np.arange(math.prod(x.shape[:2])).reshape(len(x), 1, 1, x.shape[1])
        results.append(cast(places + planes * count, "int64"))
    return [channels_first(_as_image(y, window)) for y in results]


def _taps_within(window: Window, pads: Pairs | None = None) -> Array:
    """How many of each window's taps lie on the input, or on that and these pads."""
    counts = []
    for axis, length in enumerate(window.input):
        head, tail = pads[axis] if pads else (0, 0)
        starts = (
            np.arange(window.output[axis])[:, None] * window.strides[axis] - window.before[axis]
        )
        taps = starts + np.arange(window.size[axis]) * window.dilations[axis]
        counts.append(((taps >= -head) & (taps < length + tail)).sum(1))
    return np.asarray(functools.reduce(np.multiply.outer, counts))[..., None]


def _window_sums(x: Tensor, window: Window, divisors: Array | int) -> Tensor:
    """Of channels-first x, each divided by its divisor."""

    def on_images(x: Tensor, w: Window) -> Tensor:
        return (ops.avg_pool if x.ndim == 4 else ops.avg_pool3d)(x, w.size, w.strides, edges(w))

    if _has_kernel(window):
        y, factors = as_images(on_images, channels_last(x), window), _taps_within(window) / divisors
    else:
        y = _as_image(ops.sum(patches(channels_last(x), window), 2), window)
        factors = np.asarray(1 / divisors)
    return channels_first(y if (factors == 1).all() else y * from_host(factors, y.spec.dtype))


@onnx_op("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window, pairs = window_over(
        x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode
    )
    counts = _taps_within(window, pairs if count_include_pad else None)
    return cast(_window_sums(unhalved(x), window, counts.clip(1)), x.spec.dtype)


@onnx_op("LpPool")
def norm_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    p: int = 2,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window, _ = window_over(
        x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode
    )
    return cast(_window_sums(abs(unhalved(x)) ** p, window, 1) ** (1 / p), x.spec.dtype)


def _space(x: Tensor) -> list[int]:
    return list(range(2, x.ndim))


@onnx_op("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return ops.mean(x, _space(x), keepdims=True)


@onnx_op("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return ops.max(x, _space(x), keepdims=True)


@onnx_op("GlobalLpPool")
def global_norm_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return cast(ops.sum(abs(unhalved(x)) ** p, _space(x), keepdims=True) ** (1 / p), x.spec.dtype)


@onnx_op("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Known | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    rank = x.ndim - 2
    pairs = stated_pads(pads, rank, "NOTSET")
    axes = zip(x.shape[2:], kernel_shape, per_axis("strides", strides, rank), pairs, strict=True)
    least = (*x.shape[:2], *((n - 1) * step + size - sum(pair) for n, size, step, pair in axes))
    shape = integers(output_shape, least)
    y: Tensor = ops.zeros(math.prod(shape), x.dtype).at[indices.ravel()].set(x.ravel())
    return y.reshape(shape)


@onnx_op("Col2Im")
def columns_to_image(
    x: Tensor,
    image_shape: Known,
    block_shape: Known,
    *,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    lengths, size = tuple(integers(image_shape)), integers(block_shape)
    window, _ = window_over(lengths, size, strides, dilations, pads, "NOTSET")
    taps, channels = math.prod(size), x.shape[1] // math.prod(size)
    shares = x.reshape(len(x), channels, taps, math.prod(window.output))
    shape = (len(x), *lengths, channels)
    return channels_first(folded(ops.transpose(shares, (0, 3, 2, 1)), window, shape))
