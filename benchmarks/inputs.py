"""Recipes for seeded inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Array = NDArray[Any]
Recipe = Callable[[Generator], Array]


def noise(*shape: int, low: float = -1, high: float = 1, dtype: str = "float32") -> Recipe:
    return lambda rng: rng.uniform(low, high, shape).astype(dtype)


def weight(*shape: int, scale: float = 1) -> Recipe:
    return noise(*shape, low=-scale, high=scale)


def constant(value: Any, dtype: str) -> Recipe:
    return lambda rng: np.array(value, dtype)


def picture(*shape: int, low: float = 0, high: float = 1, dtype: str = "float32") -> Recipe:
    """A grainy table of numbers, with its three channels first or last.

    On noise a text detector gives all zeros, and without grain a pose model's maxima tie.
    """
    channels_first = shape[1] == 3
    height, width = shape[2:] if channels_first else shape[1:3]

    def draw(rng: Generator) -> Array:
        image = Image.fromarray(rng.integers(225, 256, (height, width, 3), np.uint8))
        pen = ImageDraw.Draw(image)
        for row, column in np.ndindex(max(height // 48, 1), max(width // 100, 1)):
            x, y = column * 100, row * 48
            pen.rectangle((x, y, x + 100, y + 48), outline="black")
            pen.text((x + 12, y + 10), str(rng.integers(10_000, 100_000)), "navy", font_size=24)
        pixels = low + (high - low) / 255 * np.asarray(image, np.float64)[None]
        return (pixels.transpose(0, 3, 1, 2) if channels_first else pixels).astype(dtype, order="C")

    return draw
