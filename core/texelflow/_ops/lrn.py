"""Local response normalisation."""

from texelflow._ops._arguments import beside
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels.lrn import LRN, LocalResponse, LRNGrad

__all__ = ["local_response_normalization", "local_response_normalization_grad"]


def _on_images(kernel: LocalResponse, *inputs: TensorLike) -> Tensor:
    first = as_tensor(inputs[0])
    images = [first, *(beside(first, x) for x in inputs[1:])]
    if images[0].ndim != 3:
        return apply(kernel, *images)
    return apply(kernel, *(x.reshape(1, *x.shape) for x in images)).reshape(images[0].shape)


def local_response_normalization(
    x: TensorLike, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Tensor:
    """x / (bias + alpha * s) ** beta, for one channels-last image or a batch.

    s is the sum of the squares of a pixel's channels within `depth_radius` on either side.
    """
    return _on_images(LRN(depth_radius, bias, alpha, beta), x)


def local_response_normalization_grad(
    x: TensorLike,
    y: TensorLike,
    dy: TensorLike,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
) -> Tensor:
    """The gradient of `local_response_normalization` at x, given `dy` for its result y."""
    return _on_images(LRNGrad(depth_radius, bias, alpha, beta), x, y, dy)
