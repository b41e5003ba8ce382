"""Weights that a backend may keep in fewer bits."""

from typing import Any

import numpy as np

from texelflow._base.quantized import quantization_of
from texelflow._base.spec import Array
from texelflow._runtime.tensor import SmallCopies, Tensor

#: Biases, statistics and tables of fewer elements are too small to matter, and stay exact.
_FEWEST = 2**12
#: For the largest magnitude in a weight. Far below these, float16 has few digits left.
_HALF_RANGE = 2**-8, float(np.finfo(np.float16).max)
_BLOCK = 2**18


def small_weight(x: Tensor) -> Tensor:
    """As `small_weights` makes it. It is rounded here, so every backend gets the same values."""
    if x.ndim < 2 or x.size < _FEWEST or x.spec.kind not in ("float", "integer"):
        return x
    values: Any = x._read()
    quantization = None
    if x.spec.dtype == "float32":
        if not _HALF_RANGE[0] <= max(values.max(), -values.min()) <= _HALF_RANGE[1]:
            return x
        matrix = values.reshape(-1, x.shape[-1])
        if quantization := quantization_of(matrix):
            values = quantization.decode(quantization.encode(matrix)).reshape(x.shape)
        else:
            values = _rounded_to_half(values)
        values.flags.writeable = False
    return Tensor(x.spec, values, SmallCopies(quantization))


def _rounded_to_half(values: Array) -> Array:
    given, rounded = values.reshape(-1), np.empty(values.size, np.float32)
    for i in range(0, values.size, _BLOCK):
        rounded[i : i + _BLOCK] = given[i : i + _BLOCK].astype(np.float16)
    return rounded.reshape(values.shape)
