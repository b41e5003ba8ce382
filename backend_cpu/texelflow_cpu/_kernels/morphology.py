"""One tap at a time, so that a large filter needs no more memory than a small one."""

import math
from collections.abc import Iterator

import numpy as np

from texelflow.extend import Array, Shape, Spec
from texelflow.kernels.morphology import (
    Dilation2D,
    Dilation2DBackpropFilter,
    Dilation2DBackpropInput,
    Morphology,
)
from texelflow_cpu._kernels.window import windows
from texelflow_cpu._table import cpu


def _fewer_taps_than_windows(k: Morphology, x: Spec, filter: Spec, *dy: Spec) -> bool:
    window = k.window(x.shape, filter.shape)
    return math.prod(window.size) <= x.shape[0] * math.prod(window.output)


def _sums(k: Morphology, x: Array, filter: Array) -> Iterator[tuple[Array, Array]]:
    """For each tap in turn: its sums, and where it is not padding."""
    window = k.window(x.shape, filter.shape)
    view, real = windows(x, window), windows(np.ones((1, *window.input, 1), bool), window)
    for row, column in np.ndindex(window.size):
        yield view[..., row, column, :] + filter[row, column], real[..., row, column, :]


@cpu.register(Dilation2D, when=_fewer_taps_than_windows)
def dilation(k: Morphology, x: Array, filter: Array) -> Array:
    y = np.full(k.dilated(Spec.exactly(x), Spec.exactly(filter)).shape, -np.inf, x.dtype)
    for sums, real in _sums(k, x, filter):
        np.maximum(y, sums, out=y, where=real)
    return y


def _winners(k: Morphology, x: Array, filter: Array) -> tuple[tuple[Array, ...], Array, Array]:
    """The coordinates of the outputs that have a winner, and its row and column in the filter."""
    best = dilation(k, x, filter)
    taps = np.full(best.shape, -1)
    for tap, (sums, real) in enumerate(_sums(k, x, filter)):
        taps[(taps < 0) & real & ((sums == best) | np.isnan(sums))] = tap
    at = np.nonzero(taps >= 0)
    rows, columns = np.divmod(taps[at], filter.shape[1])
    return at, rows, columns


def _added_at(coordinates: tuple[Array, ...], values: Array, shape: Shape) -> Array:
    positions = np.ravel_multi_index(coordinates, shape)
    return np.bincount(positions, values, math.prod(shape)).reshape(shape)


@cpu.register(Dilation2DBackpropInput, when=_fewer_taps_than_windows)
def backprop_input(k: Morphology, x: Array, filter: Array, dy: Array) -> Array:
    window, (at, *taps) = k.window(x.shape, filter.shape), _winners(k, x, filter)
    axes = zip(at[1:3], taps, window.strides, window.dilations, window.before, strict=True)
    cells = (place * stride + tap * step - before for place, tap, stride, step, before in axes)
    return _added_at((at[0], *cells, at[3]), dy[at], x.shape)


@cpu.register(Dilation2DBackpropFilter, when=_fewer_taps_than_windows)
def backprop_filter(k: Morphology, x: Array, filter: Array, dy: Array) -> Array:
    at, rows, columns = _winners(k, x, filter)
    return _added_at((rows, columns, at[3]), dy[at], filter.shape)
