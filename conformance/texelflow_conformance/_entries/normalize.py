from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.normalize import FusedBatchNorm, LogSoftmax, Softmax
from texelflow_conformance._accuracy import Scaled
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import Maker


def _log_softmax(k: Softmax | LogSoftmax, x: Array) -> Any:
    axis = k.dim if isinstance(k, Softmax) else k.axis
    return x - np.logaddexp.reduce(x, axis, keepdims=True)


def _softmax(k: Softmax, x: Array) -> Any:
    return np.exp(_log_softmax(k, x))


def _softmax_size(k: Softmax, x: Array) -> Any:
    """The rounding of an exponent becomes a relative error of the result."""
    return _softmax(k, x) * (4 - _log_softmax(k, x))


@entry(Softmax, reference=_softmax, accuracy=Scaled(16, _softmax_size))
@entry(LogSoftmax, reference=_log_softmax, accuracy=Scaled(16, lambda k, x: 1 - _log_softmax(k, x)))
def softmax(make: Maker, kind: type[Softmax | LogSoftmax]) -> Iterator[Example]:
    yield from (Example(kind(-1), make.floats(*shape)) for shape in make.shapes(1))
    yield Example(kind(1), make.floats(2, 7, 3))
    yield Example(kind(0), make.floats(6, 2, low=-30, high=30) + 1000)
    yield Example(kind(1), [[0.0, -np.inf, 1.0], [np.nan, 0.0, 1.0]])
    yield Example(kind(1), make.floats(2, 1001))
    yield Invalid(kind(2), make.floats(2, 3))


def _batch_norm(k: FusedBatchNorm, *inputs: Array) -> Any:
    x, mean, variance, scale, offset = inputs
    return scale * (x - mean) / np.sqrt(variance + k.variance_epsilon) + offset


def _batch_norm_size(k: FusedBatchNorm, x: Array, mean: Array, *others: Array) -> Any:
    return _batch_norm(k, np.abs(x), -np.abs(mean), *map(np.abs, others))


@entry(FusedBatchNorm, reference=_batch_norm, accuracy=Scaled(16, _batch_norm_size))
def batch_norm(make: Maker, kind: type[FusedBatchNorm]) -> Iterator[Example]:
    for shape in ((5,), (), (3, 1, 1), (2, 3, 4, 5)):
        mean, scale, offset = (make.floats(*shape) for _ in range(3))
        variance = make.floats(*shape, low=0)
        yield Example(kind(0.01), make.floats(2, 3, 4, 5), mean, variance, scale, offset)
    yield Invalid(kind(), make.floats(2, 3), *[make.whole(2)] * 4)
