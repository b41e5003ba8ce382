"""Ops that go from and to 8-bit pixels. They run on the host, so call them outside `jit`."""

from typing import Any

import numpy as np

from texelflow._base.spec import Array
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels import pixels as kernels

__all__ = ["draw", "from_pixels", "to_pixels"]


def from_pixels(pixels: Any, num_channels: int = 3) -> Tensor:
    """An int32 [height, width, num_channels] tensor from a uint8 image array or a PIL image.

    The channels are the first of red, green, blue and alpha. Grey counts as all three colours, and
    a missing alpha as 255.
    """
    kernel = kernels.FromPixels(num_channels)
    return apply(kernel, *kernel.bind({"pixels": pixels}))


def to_pixels(image: TensorLike, alpha: float = 1.0) -> Array:
    """A uint8 [height, width, 4] RGBA array, which `PIL.Image.fromarray` takes.

    The image is grey, RGB or RGBA, in floats from 0 to 1 or integers from 0 to 255. Other values
    raise ValueError. `alpha` is for an image that has none.
    """
    return apply(kernels.Draw(alpha=alpha), image).numpy().astype(np.uint8)


def draw(image: TensorLike, canvas: Any, alpha: float = 1.0) -> None:
    """Overwrite a uint8 array or a PIL image of the same height and width. See `to_pixels`."""
    if canvas is None:
        raise TypeError("draw needs a canvas; to_pixels makes a new array")
    apply(kernels.Draw(canvas, alpha=alpha), image)
