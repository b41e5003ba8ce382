"""Lets an op on batches of images take a lone image too."""

from texelflow._base.kernel import Kernel
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor


def apply_to_images(kernel: Kernel, images: TensorLike, *others: TensorLike) -> Tensor:
    images = as_tensor(images)
    if images.ndim != 3:
        return apply(kernel, images, *others)
    result = apply(kernel, images.reshape(1, *images.shape), *others)
    return result.reshape(result.shape[1:])
