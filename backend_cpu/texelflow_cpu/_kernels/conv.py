import math
from collections.abc import Iterator

import numpy as np

from texelflow.extend import Array, Shape
from texelflow.kernels.conv import Conv2D, Conv3D, Convolution, DepthwiseConv2dNative
from texelflow.kernels.window import Window
from texelflow_cpu._kernels.window import padded, strided, windows
from texelflow_cpu._table import cpu
from texelflow_cpu._threads import in_parallel

# Patches are copied out this many elements at a time, so that they stay in the cache.
_BLOCK = 1 << 17
# einsum pays for each run of its inner loop, so pixels are joined into runs of about this length.
_RUN = 1024


def blocks(batch: int, rows: int, row_size: int) -> Iterator[tuple[slice, slice]]:
    """Cut the first two axes into contiguous runs of about _BLOCK elements."""
    step = max(1, _BLOCK // max(row_size, 1))
    images = max(1, step // rows)
    for first in range(0, batch, images):
        for row in range(0, rows, step):
            yield slice(first, first + images), slice(row, row + step)


def _patches(view: Array) -> Array:
    """A copy of windows. Neighbouring taps move as one item, where numpy would loop over few."""
    *outer, width, channels = view.shape
    if view.strides[-2] != channels * view.itemsize or not view.size:
        return np.ascontiguousarray(view)
    runs = view.reshape(*outer, width * channels).view(f"V{width * channels * view.itemsize}")
    return np.ascontiguousarray(runs).view(view.dtype)


@cpu.register(Conv2D, Conv3D)
def conv(k: Convolution, x: Array, filter: Array) -> Array:
    window = k.window(x.shape, filter.shape)
    depth, channels = math.prod(filter.shape[:-1]), filter.shape[-1]
    matrix = filter.reshape(depth, channels)
    y = np.empty((len(x), *window.output, channels), np.float32)
    if window.is_pointwise:
        np.matmul(x.reshape(y.size // channels, depth), matrix, out=y.reshape(-1, channels))
        return y
    view = windows(x, window)
    for block in blocks(len(x), window.output[0], math.prod(window.output[1:]) * depth):
        target = y[block].reshape(-1, channels)
        np.matmul(_patches(view[block]).reshape(len(target), depth), matrix, out=target)
    return y


def _filter_rows(
    x: Array, weights: Array, y: Array, row_stride: int, dilations: Shape, stride: int
) -> None:
    """y = x filtered by (height, width, channels) weights. At stride 1, pixels join into runs."""
    batch, rows, width, channels = y.shape
    most = min(width, _RUN // channels) if stride == 1 else 1
    joined = next(n for n in range(max(most, 1), 0, -1) if width % n == 0)
    joined = width if joined * 4 < most else joined
    images, row, pixel, item = x.strides
    view = strided(
        x,
        (batch, rows, width // joined, *weights.shape[:2], joined * channels),
        (
            images,
            row * row_stride,
            pixel * joined * stride,
            row * dilations[0],
            pixel * dilations[1],
            item,
        ),
    )
    runs, tiled = y.reshape(batch, rows, width // joined, -1), np.tile(weights, joined)
    in_parallel(
        lambda block: np.einsum("nyxijc,ijc->nyxc", view[block], tiled, out=runs[block]),
        list(blocks(batch, rows, width * channels)),
        view.size,
    )


def _by_phase(x: Array, weights: Array, y: Array, window: Window) -> None:
    """A strided filter as several of stride 1, each over the columns of one remainder."""
    row_stride, stride = window.strides
    for phase in range(min(stride, window.size[1])):
        columns = _patches(x[:, :, phase::stride, None]).reshape(*x.shape[:2], -1, x.shape[3])
        part = np.empty_like(y) if phase else y
        _filter_rows(columns, weights[:, phase::stride], part, row_stride, window.dilations, 1)
        if phase:
            y += part


@cpu.register(DepthwiseConv2dNative)
def depthwise(k: DepthwiseConv2dNative, x: Array, filter: Array) -> Array:
    window, weights = k.window(x.shape, filter.shape), filter.reshape(*filter.shape[:2], -1)
    if filter.shape[3] > 1:
        x = x.repeat(filter.shape[3], axis=3)
    x = padded(x, window.before, window.after)
    y = np.empty((len(x), *window.output, x.shape[3]), np.float32)
    if window.strides[1] > 1 and window.dilations[1] == 1 and x.shape[3] < _RUN // 8:
        _by_phase(x, weights, y, window)
    else:
        _filter_rows(x, weights, y, window.strides[0], window.dilations, window.strides[1])
    return y
