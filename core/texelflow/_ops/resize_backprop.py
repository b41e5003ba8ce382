"""The gradients of resizing."""

from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels import resize_backprop as kernels

__all__ = ["resize_bilinear_grad", "resize_nearest_neighbor_grad"]


def resize_bilinear_grad(
    images: TensorLike,
    dy: TensorLike,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    """The gradient of `resize_bilinear` at a batch of images, given `dy` for its result."""
    return apply(kernels.ResizeBilinearGrad(None, align_corners, half_pixel_centers), dy, images)


def resize_nearest_neighbor_grad(
    images: TensorLike,
    dy: TensorLike,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    """The gradient of `resize_nearest_neighbor` at a batch of images, given `dy` for its result."""
    return apply(
        kernels.ResizeNearestNeighborGrad(None, align_corners, half_pixel_centers), dy, images
    )
