"""Random tensors.

A `seed` gives the same numbers on every call, and on every backend up to rounding. Without one,
each call draws anew, also when `jit` replays it.
"""

import math
import operator
from collections.abc import Sequence

import numpy as np

from texelflow._base.spec import Shape, broadcast_shapes
from texelflow._ops._arguments import Ints, ints, number, promoted
from texelflow._ops._seeds import restart_seeds, seed_tensor
from texelflow._ops.binary import minimum, where
from texelflow._ops.unary import clip, cos, erf, exp, log, log1p, sign, sqrt
from texelflow._runtime.context import CONTEXT
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, TensorLike, TracingError, as_tensor
from texelflow.kernels.random import Multinomial, RandomUniform

__all__ = [
    "dropout",
    "multinomial",
    "random_gamma",
    "random_normal",
    "random_uniform",
    "random_uniform_int",
    "set_seed",
    "truncated_normal",
]

# A sampler that rejects makes a fixed number of tries: enough that all fail less often than this.
_NEGLIGIBLE = 2.0**-24
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def set_seed(seed: int | None) -> None:
    """Restart the generator behind all draws that have no seed; from the system's entropy if None.

    All threads and backends share that generator. A forked child gets its own, derived from it.
    """
    if CONTEXT.get().recorder is not None:
        raise TracingError("set_seed would act on the first call alone; call it outside jit")
    restart_seeds(seed)


def _uniform(shape: Shape, key: Tensor, stream: int = 0) -> Tensor:
    return apply(RandomUniform(shape, "float32", stream), key)


def _normal(shape: Shape, key: Tensor, stream: int = 0) -> Tensor:
    """The Box-Muller transform, which takes this stream and the next."""
    radius = sqrt(-2 * log(1 - _uniform(shape, key, stream)))
    return radius * cos(2 * math.pi * _uniform(shape, key, stream + 1))


def _tries(rejection_rate: float) -> int:
    return math.ceil(math.log(_NEGLIGIBLE, rejection_rate)) if rejection_rate else 1


def _shifted(op: str, standard: Tensor, mean: float, stddev: float) -> Tensor:
    mean, stddev = number(mean), number(stddev)
    if not stddev >= 0:
        raise ValueError(f"{op}: stddev cannot be negative, got {stddev}")
    scaled = standard if stddev == 1 else standard * stddev
    return scaled + mean if mean else scaled


def random_uniform(
    shape: Ints, minval: float = 0.0, maxval: float = 1.0, *, seed: int | None = None
) -> Tensor:
    """Floats spread evenly over [minval, maxval). A seed gives the same bits on every backend."""
    low, high = number(minval), number(maxval)
    if not -_LARGEST_FLOAT <= low <= high <= _LARGEST_FLOAT:
        raise ValueError(f"random_uniform: need finite minval <= maxval, got {low} and {high}")
    share = _uniform(ints(shape), seed_tensor(seed))
    if (low, high) == (0, 1):
        return share
    if high - low > _LARGEST_FLOAT:
        y = (1 - share) * low + share * high
    else:
        y = share * (high - low) + low
    return minimum(y, float(np.nextafter(np.float32(high), np.float32(low))))


def random_uniform_int(shape: Ints, minval: int, maxval: int, *, seed: int | None = None) -> Tensor:
    """int32 values spread evenly over [minval, maxval). A seed gives the same on every backend."""
    low, high = operator.index(minval), operator.index(maxval)
    if not -(2**31) <= low < high <= 2**31:
        raise ValueError(f"random_uniform_int: need int32 minval < maxval, got {low} and {high}")
    span, key = high - low, seed_tensor(seed)
    wide = span >= 2**31
    # Only a whole number of spans of the 2**32 words may count, or some values would be favoured.
    first, usable = low if wide else -(2**31), 2**32 // span * span
    y = as_tensor(low)
    for stream in range(_tries(1 - usable / 2**32)):
        word = apply(RandomUniform(ints(shape), "int32", stream), key)
        fair = (word >= first) & (word <= first + usable - 1)
        y = where(fair, word if wide else word % span + low, y)
    return y


def random_normal(
    shape: Ints, mean: float = 0.0, stddev: float = 1.0, *, seed: int | None = None
) -> Tensor:
    """Floats from a normal distribution. A seed gives the same numbers on every call."""
    return _shifted("random_normal", _normal(ints(shape), seed_tensor(seed)), mean, stddev)


def truncated_normal(
    shape: Ints, mean: float = 0.0, stddev: float = 1.0, *, seed: int | None = None
) -> Tensor:
    """Floats from a normal distribution that is cut off two `stddev` either side of its mean."""
    target = (2 * _uniform(ints(shape), seed_tensor(seed)) - 1) * math.erf(math.sqrt(2))
    # Solves erf(x) = target by Newton's method, from Polya's approximation.
    x = sign(target) * sqrt(-math.pi / 4 * log1p(-target * target))
    for _ in range(2):
        x = x - (erf(x) - target) * exp(x * x) * (math.sqrt(math.pi) / 2)
    return _shifted("truncated_normal", clip(x * math.sqrt(2), -2, 2), mean, stddev)


def random_gamma(
    shape: Ints, alpha: float, beta: float = 1.0, *, seed: int | None = None
) -> Tensor:
    """Floats from a gamma distribution of shape `alpha` and rate `beta`: mean alpha / beta."""
    alpha, beta = number(alpha), number(beta)
    if not (0 < alpha < math.inf and 0 < beta < math.inf):
        raise ValueError(f"random_gamma: alpha and beta must be positive, got {alpha} and {beta}")
    lengths, key = ints(shape), seed_tensor(seed)
    # Marsaglia and Tsang's method. It needs a shape of 1 or more, and then rejects under 5%.
    d = alpha + (alpha < 1) - 1 / 3
    root = as_tensor(1.0)
    for attempt in range(_tries(0.05)):
        x = _normal(lengths, key, 3 * attempt + 1)
        t = x / math.sqrt(9 * d)
        log_chance = x * x / 2 + d * (3 * log1p(t) - t * (3 + t * (3 + t)))
        accepted = log(_uniform(lengths, key, 3 * attempt + 3)) < log_chance
        root = where(accepted, 1 + t, root)
    y = root * root * root * (d / beta)
    return y * (1 - _uniform(lengths, key)) ** (1 / alpha) if alpha < 1 else y


def multinomial(
    logits: TensorLike, num_samples: int, *, seed: int | None = None, normalized: bool = False
) -> Tensor:
    """Draw class numbers with replacement, from (..., classes) to int32 (..., num_samples).

    With `normalized` the input holds probabilities, or any weights, instead of their logarithms.
    A row with NaN, a negative weight or no possible class raises ValueError if it came from the
    host, and gives the count of classes, which is out of range, if a backend computed it.
    """
    return apply(Multinomial(num_samples, seed, normalized), logits)


def dropout(
    x: TensorLike,
    rate: float,
    noise_shape: Sequence[int | None] | None = None,
    *,
    seed: int | None = None,
) -> Tensor:
    """Zero each element with probability `rate`, and divide the others by 1 - rate.

    Elements share their fate along axes where `noise_shape` is 1. None there stands for x's length.
    """
    [x], rate = promoted(x, at_least="float32"), number(rate)
    if not 0 <= rate < 1:
        raise ValueError(f"dropout: the rate must lie in [0, 1), got {rate}")
    given = x.shape if noise_shape is None else ints(noise_shape)
    own = ((1,) * len(given) + x.shape)[x.ndim :]
    shape = tuple(length if n is None else n for n, length in zip(given, own, strict=True))
    if broadcast_shapes(shape, x.shape) != x.shape:
        raise ValueError(f"dropout: noise_shape {list(given)} does not broadcast to {x.spec}")
    if not rate:
        return x
    return where(_uniform(shape, seed_tensor(seed)) >= rate, x * (1 / (1 - rate)), 0)
