"""Statistics built from reductions. `axis` is one axis, several, or None for all."""

import math

from texelflow._base.spec import normalize_axes
from texelflow._ops import reduce
from texelflow._ops._arguments import Axes, attribute, promoted
from texelflow._ops.binary import where
from texelflow._ops.complex import imag, real
from texelflow._ops.unary import exp, expm1, isfinite, log, log1p, sqrt, square
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow._transforms.autodiff import stop_gradient

__all__ = ["logsumexp", "moments", "moving_average", "std", "var"]


def _squared_magnitude(x: Tensor) -> Tensor:
    return square(real(x)) + square(imag(x)) if x.spec.dtype == "complex64" else square(x)


def moments(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The mean and the variance."""
    [x] = promoted(x, at_least="float32")
    mean = reduce.mean(x, axis, keepdims=True)
    variance = reduce.mean(_squared_magnitude(x - mean), axis, keepdims=keepdims)
    return mean.reshape(variance.shape), variance


def var(x: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The variance: squared distances from the mean, divided by their count less `ddof`."""
    [x] = promoted(x, at_least="float32")
    _, variance = moments(x, axis, keepdims=keepdims)
    if not ddof:
        return variance
    count = math.prod(x.shape[i] for i in normalize_axes(attribute(axis), x.ndim))
    return variance * (count / (count - ddof) if count > ddof else math.inf)


def std(x: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The standard deviation, which is the square root of `var`."""
    return sqrt(var(x, axis, ddof=ddof, keepdims=keepdims))


def logsumexp(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), without its overflow or underflow."""
    [x] = promoted(x, at_least="float32")
    if not x.size:
        return log(reduce.sum(x, axis, keepdims=keepdims))
    largest = reduce.max(stop_gradient(x), axis, keepdims=True)
    shift = where(isfinite(largest), largest, 0)
    total = reduce.sum(exp(x - shift), axis, keepdims=keepdims)
    return log(total) + shift.reshape(total.shape)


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
    # Subtracted before it is rounded to float32, since a decay lies close to 1.
    [share] = promoted(1 - decay if isinstance(decay, float) else 1 - promoted(decay)[0])
    if step is not None:
        share = share / -expm1(log1p(-share) * step)
    return average + (x - average) * share
