"""Special functions that model files need, and that are no public ops."""

from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor

# A least-squares fit of erfc(x) * exp(x * x) / t in t = 2 / (2 + x), within 6e-8 for x in [0, 10].
_SCALED_ERFC = (
    -0.0601830621,
    0.289803433,
    -0.497555678,
    0.289326965,
    -0.0339430543,
    0.205583247,
    0.242425144,
    0.282460987,
    0.282081969,
)


def erfc(x: Tensor) -> Tensor:
    """1 - erf(x), which keeps its digits where that difference would cancel."""
    negative = x < 0
    size = ops.where(negative, -x, x)  # The gradient of abs would be 0 at 0.
    t = 2 / (2 + size)
    series = t * _SCALED_ERFC[0]
    for coefficient in _SCALED_ERFC[1:]:
        series = (series + coefficient) * t
    tail = series * ops.exp(-(size * size))
    return ops.where(negative, 2 - tail, tail)
