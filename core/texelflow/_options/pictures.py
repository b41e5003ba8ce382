"""Reads a picture as a viewer shows it, and writes an output as one."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from texelflow._base.dtypes import DTYPES, DType
from texelflow._base.extras import import_extra
from texelflow._base.spec import Array
from texelflow._base.text import printable

IMAGE_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")
# From this level up in every colour, ink does not show on white.
_NEARLY_WHITE = 240


class PictureAxes(NamedTuple):
    """None stands for a length that a model leaves open."""

    height: int | None
    width: int | None
    channels: int
    #: Whether the channels come before the rows.
    first: bool


def usual_range(dtype: DType) -> tuple[int, int]:
    """The values of black and white."""
    info = DTYPES[dtype]
    if info.kind != "integer":
        return 0, 1
    return (0, 255) if info.max >= 255 else (info.min, info.max)


def picture_axes(shape: Sequence[int | None]) -> PictureAxes | None:
    """None if no picture, or batch of them, can have this shape."""
    if len(shape) not in (3, 4):
        return None
    first = shape[-1] not in IMAGE_MODES and shape[-3] in IMAGE_MODES
    height, width, channels = (*shape[-2:], shape[-3]) if first else shape[-3:]
    axes = PictureAxes(height, width, channels or 3, first)
    return axes if axes.channels in IMAGE_MODES else None


def read_pixels(
    path: Path, channels: int, fixed: Sequence[int | None], size: Sequence[int] | None
) -> Array:
    """Upright, resized, and as uint8[height, width, channels]."""
    images = import_extra("PIL.Image", "image", "reading an image")
    upright = import_extra("PIL.ImageOps", "image", "reading an image").exif_transpose
    try:
        with images.open(path) as opened:
            image = upright(opened)
    except Exception as error:  # Pillow's decoders raise many kinds, SyntaxError among them.
        raise ValueError(f"{path} is not .npy, .npz or a readable image: {error}") from None
    # Pillow would clip all of these to 255.
    if image.mode.startswith("I;16") or (image.mode == "I" and opened.format in ("PNG", "PPM")):
        levels = np.asarray(image, np.int32)
        alpha = np.where(levels == image.info.get("transparency", -1), 0, 255)
        image = images.fromarray(np.dstack([levels >> 8, alpha]).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError(f"{path} has 32-bit pixels, whose range is not known; pass them as .npy")
    if "transparency" in image.info or image.mode in ("RGBA", "LA", "PA", "P"):
        image = image.convert("RGBA")
        image = image if channels == 4 else _on_background(images, image, path)
    own = size or (image.height, image.width)
    height, width = (length or free for length, free in zip(fixed, own, strict=True))
    image = image.convert(IMAGE_MODES[channels])
    resized = image.resize((width, height), images.Resampling.BILINEAR)
    return np.asarray(resized).reshape(height, width, channels)


def _on_background(images: Any, image: Any, path: Path) -> Any:
    """Without the alpha channel, unseen pixels would show their colour: often that of the ink."""
    rgba = np.asarray(image)
    if rgba[..., 3].min() == 255:
        return image
    seen = rgba[rgba[..., 3] > 0]
    light = seen.size and np.average(seen[:, :3].min(1), weights=seen[:, 3]) >= _NEARLY_WHITE
    colour = "black" if light else "white"
    print(
        f"{printable(path)}: the input has no alpha channel, so transparent pixels are {colour}",
        file=sys.stderr,
    )
    return images.alpha_composite(images.new("RGBA", image.size, colour), image)


def as_pixels(y: Array) -> Array | None:
    """As [height, width, channels], if an output is one picture or one map of numbers."""
    while y.ndim > 3 and len(y) == 1:
        y = y[0]
    y = y[..., None] if y.ndim == 2 else y
    axes = picture_axes(y.shape) if y.ndim == 3 and y.dtype.kind in "biuf" else None
    if axes is None or not y.size or 1 in (axes.height, axes.width):
        return None
    return y.transpose(1, 2, 0) if axes.first else y


def picture_file(pixels: Array, suffix: str, low: float, high: float) -> bytes:
    """With `low` as black and `high` as white, in the format that the suffix names."""
    images = import_extra("PIL.Image", "image", "writing an image")
    shares = np.nan_to_num((pixels.astype(float) - low) / (high - low or 1))
    levels = np.rint(shares.clip(0, 1) * 255).astype(np.uint8)
    image, file = images.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels), io.BytesIO()
    image.save(file, images.registered_extensions()[suffix])
    return file.getvalue()
