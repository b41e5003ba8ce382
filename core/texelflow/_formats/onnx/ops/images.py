"""Decodes image files, on the host."""

import io

import numpy as np

from texelflow._base.extras import import_extra
from texelflow._formats.onnx.table import chosen, onnx_op
from texelflow._runtime.tensor import Tensor, from_host

#: ONNX's list. Pillow knows more, and runs other programs for some of those.
_FORMATS = ("BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")


@onnx_op("ImageDecoder", kind="host")
def decoded(data: Tensor, *, pixel_format: str = "RGB") -> Tensor:
    """ONNX has an empty result for a damaged file, but an error says what is wrong."""
    images = import_extra("PIL.Image", "image", "a model that decodes images")
    mode = chosen("pixel_format", pixel_format, {"RGB": "RGB", "BGR": "RGB", "Grayscale": "L"})
    data.spec.require("uint8", ndim=1)
    try:
        image = images.open(io.BytesIO(data._read().tobytes()), formats=_FORMATS)
        image.load()
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise ValueError(f"the bytes are no image in one of {list(_FORMATS)}: {error}") from None
    # Pillow would clip all of these to 255.
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        image = images.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("the image has 32-bit pixels, whose range is not known")
    pixels = np.atleast_3d(image.convert(mode))
    return from_host(pixels[..., ::-1] if pixel_format == "BGR" else pixels, "uint8")
