"""Random tensors.

A `seed` gives the same numbers on every call, and on every backend up to rounding. Without one,
each call draws anew, also when `jit` replays it.
"""

import math
import operator
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from texelflow._base.dtypes import DOUBLES, DTYPES, KEPT_DTYPES, NUMPY_DTYPES, DType, Kind, as_dtype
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
# How far on lie the streams that give a number of 64 bits its other half.
_OTHER_HALF = 2**30


def set_seed(seed: int | None) -> None:
    """Restart the generator behind all draws that have no seed; from the system's entropy if None.

    All threads and backends share that generator. A forked child gets its own, derived from it.
    """
    if CONTEXT.get().recorder is not None:
        raise TracingError("set_seed would act on the first call alone; call it outside jit")
    restart_seeds(seed)


def _asked(op: str, dtype: npt.DTypeLike, kind: Kind) -> DType:
    if DTYPES[name := as_dtype(dtype)].kind != kind:
        raise TypeError(f"{op}: dtype must be one of the {kind}s, got {name}")
    return name


def _as(x: Tensor, dtype: DType) -> Tensor:
    return x if x.spec.dtype == dtype else x.astype(KEPT_DTYPES[dtype])


def _words(shape: Shape, key: Tensor, stream: int) -> Tensor:
    return apply(RandomUniform(shape, "int32", stream), key)


def _uniform(shape: Shape, key: Tensor, stream: int = 0, dtype: DType = "float32") -> Tensor:
    """In float32 or, for float64, with 29 more bits after the same 24."""
    share = apply(RandomUniform(shape, "float32", stream), key)
    if dtype not in DOUBLES:
        return share
    rest = _words(shape, key, stream + _OTHER_HALF) & (2**29 - 1)
    return _as(share, dtype) + _as(rest, dtype) * 2.0**-53


def _normal(shape: Shape, key: Tensor, stream: int = 0, dtype: DType = "float32") -> Tensor:
    """The Box-Muller transform, which takes this stream and the next."""
    radius = sqrt(-2 * log(1 - _uniform(shape, key, stream, dtype)))
    return radius * cos(2 * math.pi * _uniform(shape, key, stream + 1, dtype))


def _tries(rejection_rate: float) -> int:
    return math.ceil(math.log(_NEGLIGIBLE, rejection_rate)) if rejection_rate else 1


def _shifted(op: str, standard: Tensor, mean: float, stddev: float) -> Tensor:
    mean, stddev = number(mean), number(stddev)
    if not stddev >= 0:
        raise ValueError(f"{op}: stddev cannot be negative, got {stddev}")
    scaled = standard if stddev == 1 else standard * stddev
    return scaled + mean if mean else scaled


def random_uniform(
    shape: Ints,
    minval: float = 0.0,
    maxval: float = 1.0,
    *,
    seed: int | None = None,
    dtype: npt.DTypeLike = "float32",
) -> Tensor:
    """Floats spread evenly over [minval, maxval). A seed gives the same bits on every backend."""
    low, high = number(minval), number(maxval)
    name = _asked("random_uniform", dtype, "float")
    largest, rounded = DTYPES[name].max, NUMPY_DTYPES[name].type
    if not -largest <= low <= high <= largest:
        raise ValueError(f"random_uniform: need finite minval <= maxval, got {low} and {high}")
    share = _uniform(ints(shape), seed_tensor(seed), 0, name)
    if (low, high) == (0, 1) and share.spec.dtype == name:
        return share
    overflows = high - low > largest
    y = (1 - share) * low + share * high if overflows else share * (high - low) + low
    return _as(minimum(y, float(np.nextafter(rounded(high), rounded(low)))), name)


def random_uniform_int(
    shape: Ints,
    minval: int,
    maxval: int,
    *,
    seed: int | None = None,
    dtype: npt.DTypeLike = "int32",
) -> Tensor:
    """Integers spread evenly over [minval, maxval). A seed gives the same on every backend."""
    low, high = operator.index(minval), operator.index(maxval)
    name = _asked("random_uniform_int", dtype, "integer")
    if not DTYPES[name].min <= low < high <= DTYPES[name].max + 1:
        raise ValueError(f"random_uniform_int: need {name} minval < maxval, got {low} and {high}")
    draw = _short_integers if low >= -(2**31) and high <= 2**31 else _long_integers
    return _as(draw(ints(shape), seed_tensor(seed), low, high - low), name)


def _long_integers(shape: Shape, key: Tensor, low: int, span: int) -> Tensor:
    """As the bits of a uint64. A word with as many bits as the span is taken if it lies within."""
    y, count = as_tensor(0, "uint64"), 1 << (span - 1).bit_length()
    for stream in range(_tries(1 - span / count)):
        upper, lower = (
            _as(_words(shape, key, s), "uint64") for s in (stream, stream + _OTHER_HALF)
        )
        word = (upper * 2**32 + (lower & (2**32 - 1))) & (count - 1)
        y = where(word <= span - 1, word, y)
    return y + low % 2**64


def _short_integers(shape: Shape, key: Tensor, low: int, span: int) -> Tensor:
    wide = span >= 2**31
    # Only a whole number of spans of the 2**32 words may count, or some values would be favoured.
    first, usable = low if wide else -(2**31), 2**32 // span * span
    y = as_tensor(low)
    for stream in range(_tries(1 - usable / 2**32)):
        word = _words(shape, key, stream)
        fair = (word >= first) & (word <= first + usable - 1)
        y = where(fair, word if wide else word % span + low, y)
    return y


def random_normal(
    shape: Ints,
    mean: float = 0.0,
    stddev: float = 1.0,
    *,
    seed: int | None = None,
    dtype: npt.DTypeLike = "float32",
) -> Tensor:
    """Floats from a normal distribution. A seed gives the same numbers on every call."""
    name = _asked("random_normal", dtype, "float")
    standard = _normal(ints(shape), seed_tensor(seed), 0, name)
    return _as(_shifted("random_normal", standard, mean, stddev), name)


def truncated_normal(
    shape: Ints,
    mean: float = 0.0,
    stddev: float = 1.0,
    *,
    seed: int | None = None,
    dtype: npt.DTypeLike = "float32",
) -> Tensor:
    """Floats from a normal distribution that is cut off two `stddev` either side of its mean."""
    name = _asked("truncated_normal", dtype, "float")
    target = (2 * _uniform(ints(shape), seed_tensor(seed), 0, name) - 1) * math.erf(math.sqrt(2))
    # Solves erf(x) = target by Newton's method, from Polya's approximation.
    x = sign(target) * sqrt(-math.pi / 4 * log1p(-target * target))
    for _ in range(4 if name in DOUBLES else 2):
        x = x - (erf(x) - target) * exp(x * x) * (math.sqrt(math.pi) / 2)
    return _as(_shifted("truncated_normal", clip(x * math.sqrt(2), -2, 2), mean, stddev), name)


def random_gamma(
    shape: Ints,
    alpha: float,
    beta: float = 1.0,
    *,
    seed: int | None = None,
    dtype: npt.DTypeLike = "float32",
) -> Tensor:
    """Floats from a gamma distribution of shape `alpha` and rate `beta`: mean alpha / beta."""
    alpha, beta = number(alpha), number(beta)
    if not (0 < alpha < math.inf and 0 < beta < math.inf):
        raise ValueError(f"random_gamma: alpha and beta must be positive, got {alpha} and {beta}")
    lengths, key, name = ints(shape), seed_tensor(seed), _asked("random_gamma", dtype, "float")
    # Marsaglia and Tsang's method. It needs a shape of 1 or more, and then rejects under 5%.
    d = alpha + (alpha < 1) - 1 / 3
    root = as_tensor(1.0)
    for attempt in range(_tries(0.05)):
        x = _normal(lengths, key, 3 * attempt + 1, name)
        t = x / math.sqrt(9 * d)
        log_chance = x * x / 2 + d * (3 * log1p(t) - t * (3 + t * (3 + t)))
        accepted = log(_uniform(lengths, key, 3 * attempt + 3, name)) < log_chance
        root = where(accepted, 1 + t, root)
    y = root * root * root * (d / beta)
    return _as(y * (1 - _uniform(lengths, key, 0, name)) ** (1 / alpha) if alpha < 1 else y, name)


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
