"""The kinds of accuracy: how far a float result may lie from the reference.

Integers, bools and strings are always compared exactly. NaN must meet NaN, and an infinity the same
infinity. Results too small for a normal float32, or float64, may be flushed to zero.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from texelflow.extend import Array, Kernel

EPSILON = float(np.finfo(np.float32).eps)
# float64 is allowed four times as many of its own units, since there the reference rounds too.
_DOUBLE_SHARE = 4 * float(np.finfo(np.float64).eps) / EPSILON

#: Takes a kernel and its inputs, widened to float64, complex128 and int64.
Reference = Callable[..., Any]


class Accuracy:
    #: Whether -0.0 differs from 0.0.
    signed_zeros = False

    def allowed(self, want: Array, reference: Reference, k: Kernel, inputs: Sequence[Array]) -> Any:
        """The largest error allowed, for each element of `want` or for all."""
        raise NotImplementedError


class Statistical(Accuracy):
    """For random results, which are judged as a whole."""

    #: Whether its objections allow for other floats than float32.
    knows_dtypes = False

    def objection(self, k: Kernel, inputs: Sequence[Array], outputs: Sequence[Array]) -> str | None:
        """Why these outputs are too unlikely, if they are."""
        raise NotImplementedError

    def allowed(self, want: Array, reference: Reference, k: Kernel, inputs: Sequence[Array]) -> Any:
        return 0.0


@dataclass(frozen=True)
class Exact(Accuracy):
    """The reference rounded to the dtype, and nothing else."""

    signed_zeros: bool = False

    def allowed(self, want: Array, reference: Reference, k: Kernel, inputs: Sequence[Array]) -> Any:
        return 0.0


@dataclass(frozen=True)
class Ulps(Accuracy):
    """Relative: this many units of 2**-23 times the result."""

    count: float

    def allowed(self, want: Array, reference: Reference, k: Kernel, inputs: Sequence[Array]) -> Any:
        return self.count * EPSILON * np.abs(want)


@dataclass(frozen=True)
class Absolute(Accuracy):
    bound: float

    def allowed(self, want: Array, reference: Reference, k: Kernel, inputs: Sequence[Array]) -> Any:
        return self.bound


@dataclass(frozen=True)
class Scaled(Accuracy):
    """For sums, whose terms may cancel: this many units of 2**-23 times their summed magnitudes.

    `magnitude(kernel, *inputs)` gives that sum. By default it is the reference of the inputs'
    magnitudes, which is right for anything linear in each input.
    """

    count: float
    magnitude: Reference | None = None

    def allowed(self, want: Array, reference: Reference, k: Kernel, inputs: Sequence[Array]) -> Any:
        if self.magnitude is not None:
            return self.count * EPSILON * self.magnitude(k, *inputs)
        sizes = reference(k, *(np.abs(x) if x.dtype.kind in "fc" else x for x in inputs))
        return self.count * EPSILON * np.abs(sizes)


def rounding(want: Array, dtype: np.dtype[Any]) -> Array:
    """The most that rounding a result near `want` to a float dtype may lose."""
    limits = np.finfo(dtype)
    size = np.abs(np.nan_to_num(want, posinf=0, neginf=0))
    return np.asarray(np.maximum(size, float(limits.tiny)) * (float(limits.eps) / 2))


def allowed_in(dtype: np.dtype[Any], want: Array, allowed: Any) -> Any:
    """From the error that float32 is allowed. float16 is such a result, rounded once."""
    bits = np.finfo(dtype).bits if dtype.kind in "fc" else 32
    if bits < 32:
        return np.where(allowed > 0, allowed + rounding(want, dtype), 0.0)
    return allowed * _DOUBLE_SHARE if bits > 32 else allowed


class Deviation(NamedTuple):
    """The worst element of a comparison."""

    #: Its error as a share of what is allowed: above 1 fails, and inf where none is allowed.
    share: float
    at: tuple[int, ...]


@np.errstate(all="ignore")
def deviation(got: Array, want: Array, allowed: Any, signed_zeros: bool = False) -> Deviation:
    """Compare two arrays of one shape. Where `allowed` is infinite, any float will do."""
    if not got.size:
        return Deviation(0.0, ())
    if got.dtype.kind == "c":
        return max(
            deviation(part(got), part(want), allowed, signed_zeros) for part in (np.real, np.imag)
        )
    same = Deviation(0.0, (0,) * got.ndim)
    if got.dtype.kind != "f":
        return _worst(np.where(differs, np.inf, 0.0)) if (differs := got != want).any() else same
    rounded = want.astype(got.dtype)
    if got.tobytes() == rounded.tobytes():
        return same
    differs = got != rounded
    flushed = float(np.finfo(np.promote_types(got.dtype, np.float32)).tiny)
    shares = np.asarray(got - want.astype(np.float64, copy=False))
    np.abs(shares, shares)
    shares /= allowed + flushed
    # The usual end: there is no NaN, and no mismatch to excuse.
    if (worst := _worst(shares)).share <= 1 and differs[worst.at] and not signed_zeros:
        return worst
    shares = np.where(differs & ~(np.isnan(got) & np.isnan(rounded)), shares, 0)
    if not shares.max() <= 1:
        shares = np.where(np.isinf(allowed), 0, shares)
        inexact = np.isnan(shares) | ((shares > 1) & (np.asarray(allowed) == 0))
        shares = np.where(inexact, np.inf, shares)
    if signed_zeros:
        shares = np.where((want == 0) & (np.signbit(got) != np.signbit(want)), np.inf, shares)
    return _worst(shares)


def _worst(shares: Array) -> Deviation:
    index = tuple(map(int, np.unravel_index(shares.argmax(), shares.shape)))
    return Deviation(float(shares[index]), index)
