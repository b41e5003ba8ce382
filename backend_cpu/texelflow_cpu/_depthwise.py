"""Filters each channel by itself, which BLAS cannot do.

The work goes block by block, so that the padded copy of the input stays in the cache. A strided
filter is several of stride 1, each over the columns of one remainder: its phase. That makes long
runs of few channels; many are a long run already.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from texelflow.extend import Array, Shape
from texelflow.kernels.window import Window
from texelflow_cpu._table import Progress
from texelflow_cpu._threads import blocks, in_parallel, threads_for

# einsum pays for each run of its inner loop, so pixels are joined into runs of about this length.
_RUN = 2700
_MANY_CHANNELS = 192
# This many runs of one pixel cost less than preparing longer ones.
_FEW_RUNS = 600


class _Phase(NamedTuple):
    """How one phase of one block is copied out, and then seen as windows."""

    padded: Shape
    source: tuple[slice, ...]
    target: tuple[slice, ...]
    shape: Shape
    strides: Shape


_Block = tuple[tuple[slice, slice], list[_Phase]]


def _real_part(taken: range, length: int) -> tuple[slice, slice]:
    """Those of these cells that are not padding: in the axis, and among the cells."""
    head = min(len(taken), max(0, -(taken.start // taken.step)))
    real = range(taken.start + head * taken.step, min(taken.stop, length), taken.step)
    return slice(real.start, real.stop, real.step) if real else slice(0), slice(
        head, head + len(real)
    )


def _joined_pixels(width: int, channels: int) -> int:
    """How many pixels make a run: a divisor of the width."""
    most = min(width, _RUN // channels)
    joined = next(n for n in range(max(most, 1), 0, -1) if width % n == 0)
    return width if joined * 4 < most else joined


def _layout(batch: int, channels: int, item: int, window: Window) -> tuple[int, int, list[_Block]]:
    """The pixels in a run, the number of phases, and the blocks."""
    (height, width), (down, across), (row_gap, gap) = (
        window.output,
        window.strides,
        window.dilations,
    )
    few_runs = batch * height * width * math.prod(window.size) <= _FEW_RUNS
    skip = 1 if few_runs or channels >= _MANY_CHANNELS else across
    # einsum would make the taps its inner loop if they lay one element apart.
    phases = skip // math.gcd(skip, gap) * (2 if channels == 1 else 1)
    stride, pixel = across // skip, channels * item
    joined = _joined_pixels(width, channels) if stride == 1 and not few_runs else 1

    def phase_of(images: slice, rows: slice, phase: int) -> _Phase:
        count, own = len(range(batch)[images]), range(height)[rows]
        taps, step = len(range(phase, window.size[1], phases)), gap * phases // skip
        top, left = own.start * down - window.before[0], phase * gap - window.before[1]
        seen_rows = range(top, top + (len(own) - 1) * down + (window.size[0] - 1) * row_gap + 1)
        seen_columns = range(left, left + (width - 1) * across + (taps - 1) * step * skip + 1, skip)
        source, target = zip(*map(_real_part, (seen_rows, seen_columns), window.input), strict=True)
        row, run = len(seen_columns) * pixel, joined * stride * pixel
        return _Phase(
            (count, len(seen_rows), len(seen_columns)),
            (images, *source),
            (slice(None), *target),
            (count, len(own), width // joined, window.size[0], taps, joined * channels),
            (len(seen_rows) * row, row * down, run, row * row_gap, step * pixel, item),
        )

    used = range(min(phases, window.size[1]))
    pieces = blocks(batch, height, width * channels * down)
    return joined, phases, [(at, [phase_of(*at, phase) for phase in used]) for at in pieces]


def filtering(
    batch: int, channels: int, window: Window
) -> Callable[[Array, Array, Progress | None], Array]:
    """What filters images by (height, width, channels) weights."""
    layout = functools.cache(lambda item: _layout(batch, channels, item, window))
    shape = (batch, *window.output, channels)
    work = math.prod(shape) * math.prod(window.size)

    def filtered(x: Array, weights: Array, progress: Progress | None) -> Array:
        joined, phases, pieces = layout(x.itemsize)
        # A pixel as one item, which numpy copies without a loop over its channels.
        pixels = np.ascontiguousarray(x).view(f"V{channels * x.itemsize}")[..., 0]
        tiled = weights
        if joined > 1:
            tiled = weights[:, :, None].repeat(joined, 2).reshape(*window.size, -1)
        y = np.empty(shape, x.dtype)
        runs = y.reshape(batch, window.output[0], -1, joined * channels)

        def convolve(block: _Block) -> int:
            out = runs[block[0]]
            for number, phase in enumerate(block[1]):
                cells = np.zeros(phase.padded, pixels.dtype)
                cells[phase.target] = pixels[phase.source]
                view = np.ndarray(phase.shape, x.dtype, cells, 0, phase.strides)
                if number:
                    out += np.einsum("nyxijc,ijc->nyxc", view, tiled[:, number::phases])
                else:
                    np.einsum("nyxijc,ijc->nyxc", view, tiled[:, ::phases], out=out)
            return out.size

        if progress and threads_for(len(pieces), work) < 2:
            for done in itertools.accumulate(map(convolve, pieces)):
                progress(y, done)
        else:
            in_parallel(convolve, pieces, work)
        return y

    return filtered
