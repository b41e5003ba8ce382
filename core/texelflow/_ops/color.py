"""Ops on the colours of channels-last images."""

from typing import Literal

from texelflow._base.dtypes import REAL
from texelflow._ops import reduce, unary
from texelflow._ops.binary import where
from texelflow._ops.create import arange
from texelflow._ops.scan import cumsum
from texelflow._ops.scatter import bincount
from texelflow._ops.shape import broadcast_to
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor

__all__ = ["grayscale_to_rgb", "rgb_to_grayscale", "threshold_image"]

_LUMA_WEIGHTS = (0.2989, 0.587, 0.114)


def _image(op: str, value: TensorLike, *channels: int) -> Tensor:
    image = as_tensor(value)
    if image.spec.require(*REAL, min_ndim=2).shape[-1] not in channels:
        counts = " or ".join(map(str, channels))
        raise ValueError(f"{op}: the last axis must have length {counts}, got {image.spec}")
    return image


def _luma(rgb: Tensor) -> Tensor:
    return reduce.sum(rgb * _LUMA_WEIGHTS, -1, keepdims=True)


def grayscale_to_rgb(images: TensorLike) -> Tensor:
    """Repeat the one channel three times."""
    images = _image("grayscale_to_rgb", images, 1)
    return broadcast_to(images, (*images.shape[:-1], 3))


def rgb_to_grayscale(images: TensorLike) -> Tensor:
    """One channel of 0.2989 red + 0.587 green + 0.114 blue. Integer images are truncated."""
    images = _image("rgb_to_grayscale", images, 3)
    return _luma(images).astype(images.dtype)


def _otsu_level(gray: Tensor) -> Tensor:
    """The last level of the darker class, or -1 where all pixels have one level."""
    counts = bincount(unary.round(unary.clip(gray, 0, 255)).astype("int32").reshape(-1), size=256)
    masses = counts * arange(256, dtype="float32")
    dark, light = cumsum(counts), cumsum(counts, exclusive=True, reverse=True)
    gap = cumsum(masses) / dark - cumsum(masses, exclusive=True, reverse=True) / light
    # Only levels that occur compete, as those after one would tie with it but for rounding.
    spread = where((counts > 0) & (light > 0), gap * gap * dark * light, 0)
    return where(reduce.max(spread) > 0, reduce.argmax(spread), -1)


def threshold_image(
    image: TensorLike,
    method: Literal["binary", "otsu"] = "binary",
    *,
    inverted: bool = False,
    threshold: float = 0.5,
) -> Tensor:
    """An int32 [height, width, 1] image with 255 where the grey level is above a limit, else 0.

    The image is grey or RGB, from 0 to 255. The limit is `threshold` times 255, or with "otsu" the
    level that best parts the pixels in two. `inverted` marks the pixels at or below it instead.
    """
    if method not in ("binary", "otsu"):
        raise ValueError(f"threshold_image: method must be 'binary' or 'otsu', got {method!r}")
    image = _image("threshold_image", image, 1, 3)
    gray = _luma(image) if image.spec.require(ndim=3).shape[2] == 3 else image
    limit = _otsu_level(gray) if method == "otsu" else threshold * 255.0
    return where(gray <= limit if inverted else gray > limit, 255, 0)
