"""The uniforms of window.glsl."""

from typing import Any

from texelflow.extend import Shape
from texelflow.kernels.window import Window


def in_3d(values: Shape, missing: int = 1) -> Shape:
    return (missing,) * (3 - len(values)) + values


def geometry(window: Window) -> dict[str, Any]:
    return {
        "input_size": in_3d(window.input),
        "output_size": in_3d(window.output),
        "window_size": in_3d(window.size),
        "strides": in_3d(window.strides),
        "dilations": in_3d(window.dilations),
        "before": in_3d(window.before, 0),
    }
