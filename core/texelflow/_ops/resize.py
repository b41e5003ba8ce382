"""Ops that resize images."""

from collections.abc import Sequence

from texelflow._dispatch import apply
from texelflow._ops._arguments import ints
from texelflow._tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import resize as kernels

__all__ = ["resize_bilinear", "resize_nearest_neighbor"]


def _resize(kernel: kernels.Resize, images: TensorLike) -> Tensor:
    images = as_tensor(images)
    if images.ndim != 3:
        return apply(kernel, images)
    resized = apply(kernel, images.reshape(1, *images.shape))
    return resized.reshape(resized.shape[1:])


def resize_bilinear(
    images: TensorLike,
    size: Sequence[int],
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Resize one channels-last image, or a batch, to (height, width) by blending four pixels."""
    return _resize(kernels.ResizeBilinear(ints(size), align_corners, half_pixel_centers), images)


def resize_nearest_neighbor(
    images: TensorLike,
    size: Sequence[int],
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Resize one channels-last image, or a batch, to (height, width) by the nearest pixel."""
    kernel = kernels.ResizeNearestNeighbor(ints(size), align_corners, half_pixel_centers)
    return _resize(kernel, images)
