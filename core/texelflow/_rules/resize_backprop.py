import numpy as np

from texelflow._ops import every as ops
from texelflow._rules._patches import summed_into
from texelflow._runtime.dispatch import DECOMPOSITIONS, apply
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullback
from texelflow.kernels.resize_backprop import ResizeGrad


@DECOMPOSITIONS.register(ResizeGrad)
def resize_grad(k: ResizeGrad, dy: Tensor, images: Tensor) -> Tensor:
    resize = k.resize(dy.shape)
    for axis in (1, 2):
        old = images.shape[axis]
        targets, upper, share = resize.sources(old, dy.shape[axis], dy.spec.dtype)
        if not resize.nearest:
            weights = share.reshape(-1, *(1,) * (3 - axis))
            dy = ops.concatenate([dy * (1 - weights), dy * weights], axis)
            targets = np.concatenate([targets, np.where(upper > targets, upper, -1)])
        dy = summed_into(dy, targets, old, axis)
    return dy


@GRADIENTS.register(ResizeGrad)
def resize_grad_gradient(k: ResizeGrad, dx: Tensor, dy: Tensor, images: Tensor) -> Pullback:
    forward = k.resize(dy.shape)
    return lambda ddx: apply(forward, ddx)
