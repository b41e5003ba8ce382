"""Weights that a backend may keep in fewer bits."""

from typing import Any

import numpy as np

from texelflow._graphs.model import BaseGraphModel
from texelflow._runtime.tensor import SmallCopies, Tensor

#: Biases, statistics and tables of fewer elements are too small to matter, and stay exact.
_FEWEST = 2**12
#: For the largest magnitude in a weight. Far below these, float16 has few digits left.
_HALF_RANGE = 2**-8, float(np.finfo(np.float16).max)
_BLOCK = 2**18


def made_small(x: Tensor) -> Tensor:
    """A float32 weight is rounded to float16 here, so that every backend gets the same values."""
    if x.ndim < 2 or x.size < _FEWEST or x.spec.kind not in ("float", "integer"):
        return x
    values: Any = x._read()
    if x.spec.dtype == "float32":
        if not _HALF_RANGE[0] <= max(values.max(), -values.min()) <= _HALF_RANGE[1]:
            return x
        given, values = values.reshape(-1), np.empty(x.shape, np.float32)
        for i in range(0, x.size, _BLOCK):
            values.reshape(-1)[i : i + _BLOCK] = given[i : i + _BLOCK].astype(np.float16)
        values.flags.writeable = False
    return Tensor(x.spec, values, SmallCopies())


def make_weights_small(model: BaseGraphModel) -> None:
    weights = model._store.weights
    for name in weights:
        weights[name] = made_small(weights[name])


def has_small_weights(model: BaseGraphModel) -> bool:
    return any(type(x._copies) is SmallCopies for x in model._store.weights.values())
