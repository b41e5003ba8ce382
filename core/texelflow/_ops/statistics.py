"""Statistics built from reductions. `axis` is one axis, several, or None for all."""

import math

from texelflow._base.dtypes import KEPT_DTYPES, real_part
from texelflow._base.spec import normalize_axes
from texelflow._ops import reduce
from texelflow._ops._arguments import Axes, attribute, promoted, unhalved
from texelflow._ops.binary import where
from texelflow._ops.complex import imag, real
from texelflow._ops.unary import exp, expm1, isfinite, log, log1p, sqrt, square
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow._transforms.autodiff import stop_gradient

__all__ = ["logsumexp", "moments", "moving_average", "std", "var"]


def _squared_magnitude(x: Tensor) -> Tensor:
    return square(real(x)) + square(imag(x)) if x.spec.kind == "complex" else square(x)


def moments(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The mean and the variance."""
    [x] = promoted(x, at_least="float32")
    mean, variance = _moments(unhalved(x), axis, keepdims)
    return mean.astype(x.dtype), _like_parts(variance, x)


def _moments(x: Tensor, axis: Axes, keepdims: bool) -> tuple[Tensor, Tensor]:
    mean = reduce.mean(x, axis, keepdims=True)
    variance = reduce.mean(_squared_magnitude(x - mean), axis, keepdims=keepdims)
    return mean.reshape(variance.shape), variance


def _like_parts(y: Tensor, x: Tensor) -> Tensor:
    return y.astype(KEPT_DTYPES[real_part(x.spec.dtype)])


def var(x: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The variance: squared distances from the mean, divided by their count less `ddof`."""
    [x] = promoted(x, at_least="float32")
    _, variance = _moments(unhalved(x), axis, keepdims)
    if not ddof:
        return _like_parts(variance, x)
    count = math.prod(x.shape[i] for i in normalize_axes(attribute(axis), x.ndim))
    return _like_parts(variance * (count / (count - ddof) if count > ddof else math.inf), x)


def std(x: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The standard deviation, which is the square root of `var`."""
    [x] = promoted(x, at_least="float32")
    return _like_parts(sqrt(var(unhalved(x), axis, ddof=ddof, keepdims=keepdims)), x)


def logsumexp(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), without its overflow or underflow."""
    [x] = promoted(x, at_least="float32")
    if not x.size:
        return log(reduce.sum(x, axis, keepdims=keepdims))
    largest = reduce.max(stop_gradient(x), axis, keepdims=True)
    shift = where(isfinite(largest), largest, 0)
    total = reduce.sum(exp(unhalved(x) - shift), axis, keepdims=keepdims)
    return (log(total) + shift.reshape(total.shape)).astype(x.dtype)


def moving_average(
    average: TensorLike, x: TensorLike, decay: TensorLike, step: TensorLike | None = None
) -> Tensor:
    """The exponential moving average after one more value: average + (x - average) * (1 - decay).

    With `step`, which counts from 1, the change is divided by 1 - decay**step, so that the
    average's starting value leaves no bias.
    """
    average, x = promoted(average, x, at_least="float32")
    if average.shape != x.shape:
        raise ValueError(f"moving_average: the shapes of {average.spec} and {x.spec} differ")
    if isinstance(step, int | float) and step < 1:
        raise ValueError(f"moving_average: steps count from 1, got {step}")
    if (wide := unhalved(x)) is not x:
        return moving_average(unhalved(average), wide, decay, step).astype(x.dtype)
    # Subtracted before it is rounded, since a decay lies close to 1.
    share, _ = promoted(1 - (decay if isinstance(decay, float) else promoted(decay)[0]), x)
    if step is not None:
        share = share / -expm1(log1p(-share) * step)
    return average + (x - average) * share
