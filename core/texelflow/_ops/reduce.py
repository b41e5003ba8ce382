"""Reductions. `axis` is one axis, several, or None for all."""

from texelflow._base.spec import normalize_axis, splice
from texelflow._ops._arguments import Axes, as_terms, attribute
from texelflow._runtime.dispatch import apply
from texelflow._runtime.operators import OPS
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.kernels import reduce as kernels

__all__ = ["all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum"]


def sum(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The sum. Bools and short integers count as 32 bits."""
    return apply(kernels.Sum(keepdims, attribute(axis)), as_terms(x))


def mean(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The mean, as float32 for integers."""
    return apply(kernels.Mean(keepdims, attribute(axis)), x)


def prod(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The product."""
    x, kernel = as_terms(x), kernels.Prod(keepdims, attribute(axis))
    return OPS["complex_product"](kernel, x) if x.spec.kind == "complex" else apply(kernel, x)


def max(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element. NaN passes through."""
    x = as_tensor(x)
    kernel = kernels.Any if x.spec.kind == "bool" else kernels.Max
    return apply(kernel(keepdims, attribute(axis)), x)


def min(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element. NaN passes through."""
    x = as_tensor(x)
    kernel = kernels.All if x.spec.kind == "bool" else kernels.Min
    return apply(kernel(keepdims, attribute(axis)), x)


def all(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """True if every element is non-zero."""
    return apply(kernels.All(keepdims, attribute(axis)), as_tensor(x).astype("bool"))


def any(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """True if any element is non-zero."""
    return apply(kernels.Any(keepdims, attribute(axis)), as_tensor(x).astype("bool"))


def argmax(x: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first largest element; into the flattened tensor if `axis` is None."""
    return _arg_extreme(kernels.ArgMax, as_tensor(x), axis, keepdims)


def argmin(x: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the first smallest element; into the flattened tensor if `axis` is None."""
    return _arg_extreme(kernels.ArgMin, as_tensor(x), axis, keepdims)


def _arg_extreme(
    kernel: type[kernels.ArgReduction], x: Tensor, axis: int | None, keepdims: bool
) -> Tensor:
    if axis is None:
        index, kept = apply(kernel(0), x.reshape(-1)), (1,) * x.ndim
    else:
        index, kept = apply(kernel(axis), x), splice(x.shape, normalize_axis(axis, x.ndim), 1)
    return index.reshape(kept) if keepdims else index
