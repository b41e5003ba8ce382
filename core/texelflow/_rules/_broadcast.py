"""Gradients through broadcasting."""

from texelflow._base.spec import Shape
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import Pullback


def sum_to(dy: Tensor, shape: Shape) -> Tensor:
    """Add up the copies that broadcasting made of a tensor of this shape."""
    aligned = (1,) * (dy.ndim - len(shape)) + shape
    axes = [axis for axis, length in enumerate(aligned) if length != dy.shape[axis]]
    return (ops.sum(dy, axes, keepdims=True) if axes else dy).reshape(shape)


def broadcasting(*pairs: tuple[Tensor, Pullback]) -> list[Pullback]:
    """Each input's pullback, from one that gives a cotangent in the output's shape."""

    def summed(shape: Shape, pullback: Pullback) -> Pullback:
        return lambda dy: sum_to(pullback(dy), shape)

    return [summed(x.shape, pullback) for x, pullback in pairs]
