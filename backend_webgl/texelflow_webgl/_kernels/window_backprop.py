"""The arguments of window_backprop.glsl."""

from typing import Any

from texelflow.extend import Shape
from texelflow.kernels.window import Window
from texelflow_webgl._ir.layout import ceil_div
from texelflow_webgl._kernels.window import geometry, in_3d


def is_reversible(window: Window) -> bool:
    """Whether `windows_over` applies: no axis may be both strided and dilated."""
    return max(map(min, window.strides, window.dilations)) == 1


def _most_taps(window: Window) -> Shape:
    return in_3d(tuple(map(ceil_div, window.size, window.strides)))


def reverse_geometry(window: Window) -> dict[str, Any]:
    dilated = max(window.dilations) > 1
    return {**geometry(window), "most_taps": _most_taps(window), "DILATED": dilated}


def most_windows(window: Window, width: int = 1) -> Shape:
    """The most that `windows_over` can count on each of its three axes."""
    places = in_3d((*window.output[:-1], window.output[-1] + width - 1))
    return tuple(map(min, _most_taps(window), map(ceil_div, places, in_3d(window.dilations))))
