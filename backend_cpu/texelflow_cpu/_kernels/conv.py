import math

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.conv import Conv2D, Conv3D, Convolution, DepthwiseConv2dNative
from texelflow_cpu._kernels.window import padded, patches, strided, windows
from texelflow_cpu._table import cpu
from texelflow_cpu._threads import blocks, in_parallel

# einsum pays for each run of its inner loop, so pixels are joined into runs of about this length.
_RUN = 1024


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
        np.matmul(patches(view[block], len(target), depth), matrix, out=target)
    return y


def _padded_block(x: Array, rows: range, columns: range) -> Array:
    """These rows and columns of images, which may lie outside them, in C order."""
    inside, before, after = [], [], []
    for taken, length in zip((rows, columns), x.shape[1:3], strict=True):
        head = min(len(taken), max(0, -(taken.start // taken.step)))
        real = range(taken.start + head * taken.step, min(taken.stop, length), taken.step)
        inside.append(slice(real.start, real.stop, real.step) if real else slice(0))
        before.append(head)
        after.append(len(taken) - head - len(real))
    return padded(x[:, inside[0], inside[1]], tuple(before), tuple(after))


def _joined_pixels(width: int, channels: int) -> int:
    """How many pixels make a run: a divisor of the width."""
    most = min(width, _RUN // channels)
    joined = next(n for n in range(max(most, 1), 0, -1) if width % n == 0)
    return width if joined * 4 < most else joined


@cpu.register(DepthwiseConv2dNative)
def depthwise(k: DepthwiseConv2dNative, x: Array, filter: Array) -> Array:
    """Block by block, so that the padded copy of the input stays in the cache.

    A strided filter is several of stride 1, each over the columns of one remainder: its phase.
    """
    window, weights = k.window(x.shape, filter.shape), filter.reshape(*filter.shape[:2], -1)
    x = x.repeat(filter.shape[3], axis=3) if filter.shape[3] > 1 else x
    (height, width), channels = window.output, x.shape[3]
    (down, across), (row_gap, gap) = window.strides, window.dilations
    phases = across // math.gcd(across, gap)
    joined, gap_in_phase = _joined_pixels(width, channels), gap * phases // across
    tiled = [np.tile(weights[:, p::phases], joined) for p in range(min(phases, window.size[1]))]
    y = np.empty((len(x), height, width, channels), np.float32)
    runs = y.reshape(len(x), height, width // joined, joined * channels)

    def convolve(block: tuple[slice, slice]) -> None:
        out, top = runs[block], block[1].start * down - window.before[0]
        rows = range(top, top + (out.shape[1] - 1) * down + (len(weights) - 1) * row_gap + 1)
        for phase, taps in enumerate(tiled):
            left = phase * gap - window.before[1]
            count = width + (taps.shape[1] - 1) * gap_in_phase
            cells = _padded_block(x[block[0]], rows, range(left, left + count * across, across))
            row = count * channels * 4
            steps = (row * down, joined * channels * 4, row * row_gap, channels * 4 * gap_in_phase)
            view = strided(cells, (*out.shape[:3], *taps.shape), (len(rows) * row, *steps, 4))
            if phase:
                out += np.einsum("nyxijc,ijc->nyxc", view, taps)
            else:
                np.einsum("nyxijc,ijc->nyxc", view, taps, out=out)

    pieces = list(blocks(len(x), height, width * channels * down))
    in_parallel(convolve, pieces, y.size * math.prod(window.size))
    return y
