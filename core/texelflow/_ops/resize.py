"""Ops that resize images."""

from collections.abc import Sequence

from texelflow._ops._arguments import ints
from texelflow._ops._images import apply_to_images
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels import resize as kernels

__all__ = ["resize_bilinear", "resize_nearest_neighbor"]


def resize_bilinear(
    images: TensorLike,
    size: Sequence[int],
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Resize one channels-last image, or a batch, to (height, width) by blending four pixels."""
    kernel = kernels.ResizeBilinear(ints(size), align_corners, half_pixel_centers)
    return apply_to_images(kernel, images)


def resize_nearest_neighbor(
    images: TensorLike,
    size: Sequence[int],
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Resize one channels-last image, or a batch, to (height, width) by the nearest pixel."""
    kernel = kernels.ResizeNearestNeighbor(ints(size), align_corners, half_pixel_centers)
    return apply_to_images(kernel, images)
