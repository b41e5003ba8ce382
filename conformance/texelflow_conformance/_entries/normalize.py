from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Shape, splice
from texelflow.kernels.normalize import FusedBatchNorm, LogSoftmax, Softmax
from texelflow_conformance._accuracy import Scaled
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import Maker
from texelflow_conformance._space import Choice, Size, of_rank, space


def _log_softmax(k: Softmax | LogSoftmax, x: Array) -> Any:
    axis = k.dim if isinstance(k, Softmax) else k.axis
    x = x - np.nan_to_num(x.max(axis, keepdims=True, initial=-np.inf), nan=0, posinf=0, neginf=0)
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


def _logits(make: Maker, shape: Shape, axis: int, logits: str) -> Array:
    if logits == "spread":
        return make.floats(*shape, low=-30, high=30)
    x, lines = make.floats(*shape), splice(shape, axis, 1)
    if logits == "offset":  # Each line has its own, so that no other line's maximum will do.
        sizes = make.floats(*lines, low=200, high=2000)
        return np.asarray(x + np.where(make.bools(*lines), sizes, -sizes))
    if logits == "plain":
        return x
    # One place in each line, which is often the last, since a tail takes that.
    place = make.ints(*lines, low=0, high=shape[axis] * 3 // 2).clip(max=shape[axis] - 1)
    chosen = np.indices(shape, sparse=True)[axis] == place
    if logits == "peaked":  # A maximum that misses the peak overflows.
        return np.asarray(x + 150 * (chosen & make.bools(*lines)))
    return np.where(chosen | make.bools(*shape), x, -np.inf)


@space(
    Softmax,
    LogSoftmax,
    planes=Size(),
    rows=Size(),
    columns=Size(),
    rank=Choice((3, 2, 4), (1, 6)),
    axis=(-1, -2, 0, 1),
    logits=Choice(["plain", "offset", "peaked", "masked"], ["spread"]),
    most=2**14,
    networks=[
        {**layer, "logits": logits}
        for layer in (
            *(
                {"rows": rows, "columns": n, "rank": 2}
                for rows, n in ((1, 1000), (8, 1001), (64, 10))
            ),
            {"planes": 3, "rows": 197, "columns": 197},
            {"planes": 12, "rows": 128, "columns": 128, "rank": 4},
            {"planes": 65, "rows": 65, "columns": 21, "rank": 4},
            {"columns": 30522},
        )
        for logits in ("plain", "offset")
    ],
)
def _softmax_call(
    make: Maker, kind: Any, planes: int, rows: int, columns: int, rank: int, axis: int, logits: str
) -> Example:
    # Lengths are dropped and not folded: a very long line of spread logits loses its small terms.
    shape = of_rank(max(rank, 3), planes, rows, columns)[-rank:]
    axis = min(max(axis, -rank), rank - 1)
    return Example(kind(axis), _logits(make, shape, axis % rank, logits))


#: The shape of the statistics, from that of x.
_STATISTICS: dict[str, Callable[[Shape], Shape]] = {
    "last": lambda x: x[-1:],
    "first": lambda x: (*x[1:2], *(1,) * (len(x) - 2)),
    "kept": lambda x: (*(1,) * (len(x) - 1), x[-1]),
    "rows": lambda x: (*x[:-1], 1),
    "all": lambda x: x,
    "scalar": lambda x: (),
}


@space(
    FusedBatchNorm,
    planes=Size(),
    rows=Size(),
    columns=Size(),
    rank=Choice((4, 2, 3), (1, 5)),
    statistics=Choice(["last", "first"], ["kept", "rows", "all", "scalar"]),
    scaled=(True, False),
    shifted=(True, False),
    epsilon=Choice([1e-3, 1e-5], [0.0, 0.1]),
    most=2**15,
    networks=[
        {"planes": side, "rows": side, "columns": channels}
        for side, channels in ((112, 32), (56, 64), (28, 144), (14, 576), (7, 2048))
    ],
)
def _batch_norm_call(
    make: Maker,
    kind: type[FusedBatchNorm],
    statistics: str,
    scaled: bool,
    shifted: bool,
    epsilon: float,
    **point: int,
) -> Example:
    x = make.floats(*of_rank(**point))
    shape = _STATISTICS[statistics](x.shape)
    variance = 10 ** make.floats(*shape, low=-5, high=1)  # Small ones show a wrong epsilon.
    scale, offset = make.floats(*shape) if scaled else 1.0, make.floats(*shape) if shifted else 0.0
    return Example(kind(epsilon), x, make.floats(*shape), variance, scale, offset)
