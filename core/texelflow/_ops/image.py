"""Ops that warp channels-last images."""

from collections.abc import Sequence

from texelflow._base.dtypes import DOUBLES, FLOATS, KEPT_DTYPES, promote
from texelflow._ops._arguments import as_indices, attribute, beside, ints, unhalved
from texelflow._ops._images import apply_to_images
from texelflow._ops.create import arange
from texelflow._ops.shape import broadcast_to
from texelflow._runtime.dispatch import apply
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor, tensor
from texelflow.kernels import image as kernels

__all__ = [
    "crop_and_resize",
    "flip_left_right",
    "rotate_with_offset",
    "sample_pixels",
    "transform_images",
]


def crop_and_resize(
    images: TensorLike,
    boxes: TensorLike,
    box_indices: TensorLike,
    crop_size: Sequence[int],
    method: kernels.Interpolation = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    """Cut boxes from a batch of images, and resize each to (height, width), as floats.

    A box is (y1, x1, y2, x2), where 0 and 1 are the first and last pixels. Beyond those lies
    `extrapolation_value`. `box_indices` names each box's image; see `gather` for one out of range.
    """
    kernel = kernels.CropAndResize(ints(crop_size), method, extrapolation_value)
    images, indices = as_tensor(images), as_indices(box_indices)
    if isinstance(boxes, Operand) or (wide := unhalved(images)) is images:
        return apply(kernel, images, boxes, indices)
    # In float16, the boxes would miss the pixels of a large image.
    return apply(kernel, wide, boxes, indices).astype(images.dtype)


def transform_images(
    images: TensorLike,
    transforms: TensorLike,
    interpolation: kernels.Interpolation = "nearest",
    fill_mode: kernels.FillMode = "constant",
    fill_value: float = 0.0,
    output_shape: Sequence[int] | None = None,
) -> Tensor:
    """Warp one image, or a batch, by one projective transform or by one for each image.

    Under (a, b, c, d, e, f, g, h), output pixel (x, y) is read from (a x + b y + c, d x + e y + f)
    / (g x + h y + 1). `fill_mode` says what lies outside the image. Integer images are truncated.
    """
    images = as_tensor(images)
    rows = beside(images, transforms) if images.spec.dtype in DOUBLES else as_tensor(transforms)
    kernel = kernels.Transform(interpolation, fill_mode, fill_value, attribute(output_shape))
    return apply_to_images(kernel, images, rows.reshape(1, rows.size) if rows.ndim == 1 else rows)


def rotate_with_offset(
    images: TensorLike,
    radians: float,
    fill_value: float | Sequence[float] = 0.0,
    center: float | Sequence[float] = 0.5,
) -> Tensor:
    """Turn one image, or a batch, counter-clockwise, taking the nearest pixel.

    `center` is (x, y) in widths and heights. `fill_value` is one number or one for each channel;
    three for an RGBA image get an alpha of 255.
    """
    kernel = kernels.RotateWithOffset(*map(attribute, (radians, fill_value, center)))
    return apply_to_images(kernel, images)


def flip_left_right(images: TensorLike) -> Tensor:
    """Mirror one image, or a batch, along its width."""
    return apply_to_images(kernels.FlipLeftRight(), images)


def sample_pixels(
    images: TensorLike,
    y: TensorLike,
    x: TensorLike,
    interpolation: kernels.Interpolation = "bilinear",
    fill_value: TensorLike = 0,
) -> Tensor:
    """Read a batch of images at pixel coordinates, which broadcast to [batch, height, width].

    All round an image lies `fill_value`, one number or one for each channel. "bilinear" gives
    floats, and has gradients for the coordinates too.
    """
    images = given = as_tensor(images)
    count, _, _, channels = images.spec.require(ndim=4).shape
    # float16 cannot tell apart the pixels of a large image, so coordinates have at least 32 bits.
    floats = (v.spec.dtype for v in (images, y, x) if isinstance(v, Operand))
    dtype = KEPT_DTYPES[promote("float32", *(name for name in floats if name in FLOATS))]
    images = images.astype(dtype) if interpolation == "bilinear" else images
    grids = (tensor(at, dtype) for at in (y, x))
    y, x = (at.reshape((1,) * (3 - at.ndim) + at.shape) for at in grids)
    fill = broadcast_to(tensor(fill_value, images.dtype), channels)
    sampled = apply(kernels.SamplePixels(interpolation), images, arange(count), y, x, fill)
    return sampled.astype(given.dtype) if given.spec.kind == "float" else sampled
