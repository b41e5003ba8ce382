from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array, Kernel, Shape
from texelflow.kernels import reduce as kernels
from texelflow.kernels.reduce import ArgMax, ArgMin, ArgReduction, Axes, Reduction
from texelflow_conformance._accuracy import Accuracy, Exact, Scaled, Ulps
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_LOOP_BUDGET, Maker

_AXES: list[tuple[Shape, Axes]] = [
    ((), None),
    *(((3, columns), -1) for columns in range(1, 6)),
    ((7, 5), 0),
    ((2, 3), ()),
    ((3, 2, 9, 6), (0, 2)),
    ((2, 5, 3, 7), (1, 2)),
    ((2, 3, 2, 3, 5), None),
    ((2, 128, 3), 1),
    ((2, 129, 3), 1),
    ((2, 515), 1),
    ((0, 3), 1),
]
_MORE_AXES: list[tuple[Shape, Axes]] = [
    ((2, 3, 1, 2, 3, 2, 2, 3), (0, 1, 4, 7)),
    ((300, 2, 2, 5), 0),
]


def _mean(x: Array, axis: Any, keepdims: bool) -> Any:
    return (x * 1.0).sum(axis, keepdims=keepdims) / np.ones(x.shape).sum(axis, keepdims=keepdims)


_REFERENCES: dict[type[Kernel], tuple[Callable[..., Any], Accuracy]] = {
    kernels.Sum: (np.sum, Scaled(16)),
    kernels.Mean: (_mean, Scaled(16)),
    kernels.Prod: (np.prod, Ulps(128)),
    kernels.Max: (np.max, Exact()),
    kernels.Min: (np.min, Exact()),
    kernels.All: (np.all, Exact()),
    kernels.Any: (np.any, Exact()),
}


def _reference(k: Reduction, x: Array) -> Any:
    axes = k.attributes.get("axis", k.attributes.get("reduction_indices"))
    return _REFERENCES[type(k)][0](x, axis=axes, keepdims=k.keep_dims)


def _reduction(make: Maker, kind: Any) -> Iterator[Example]:
    def values(*shape: int) -> Array:
        if kind.accepts == ("bool",):  # Mostly the identity, so that one element decides.
            return np.asarray((make.random.random(shape) < 0.1) ^ (kind is kernels.All))
        if kind is kernels.Prod:
            return make.floats(*shape, low=0.8, high=1.22) * np.sign(make.floats(*shape))
        return make.floats(*shape) + {kernels.Max: -3, kernels.Min: 3}.get(kind, 0)

    for turn, (shape, axes) in enumerate([*_AXES, *make.more(*_MORE_AXES)]):
        yield Example(kind(turn % 2 == 0, axes), values(*shape))
    yield (Example if kind.has_identity else Invalid)(kind(False, 0), values(0, 5))
    yield from (Invalid(kind(False, axes), values(2, 3)) for axes in (2, -3, (0, -2)))
    if kind.accepts == ("bool",):
        yield Example(
            kind(), (np.arange(PAST_LOOP_BUDGET) < PAST_LOOP_BUDGET - 1) ^ (kind is kernels.Any)
        )
        return
    for axis in (0, 1):
        yield Example(kind(False, axis), make.spiked(6, 7))
        yield Example(
            kind(False, axis), make.ints(5, 9) if kind is kernels.Mean else make.of("int32", 5, 9)
        )
    for shape in ((PAST_LOOP_BUDGET,), (PAST_LOOP_BUDGET // 3, 2)):
        long = np.ones(shape, np.float32) if kind is kernels.Prod else make.whole(*shape)
        long[-1] = -5 if kind is kernels.Min else 5
        yield Example(kind(False, 0), long, accuracy=Ulps(3 * (kind is kernels.Mean)))
    if "complex64" in kind.accepts:
        yield Example(kind(False, 0), make.of("complex64", 5, 3))


for _kind, (_, _accuracy) in _REFERENCES.items():
    entry(_kind, reference=_reference, accuracy=_accuracy)(_reduction)


def _first_extreme(k: ArgReduction, x: Array) -> Any:
    key = np.where(
        np.isnan(x), -np.inf, (x * (-1.0 if isinstance(k, ArgMax) else 1.0)).clip(-1e300)
    )
    return np.argsort(key, k.axis, kind="stable").take(0, k.axis)


@entry(ArgMax, ArgMin, reference=_first_extreme, accuracy=Exact())
def arg_reduction(make: Maker, kind: type[ArgReduction]) -> Iterator[Example]:
    for shape, axis in _AXES:
        if isinstance(axis, int):  # Few distinct values, so that there are ties.
            yield Example(kind(axis), make.whole(*shape))
    yield Example(kind(0), make.floats(4, 3, 2, 5))
    yield Example(kind(1), make.spiked(5, 6))
    yield Example(kind(1), np.full((2, 7), np.inf) * [[1], [-1]])
    yield Example(kind(1), make.ints(3, 6) + 2**30)
    yield Example(kind(0), make.bools(5, 3))
    yield Example(kind(0), np.arange(PAST_LOOP_BUDGET) * (1.0 if kind is ArgMax else -1.0))
    yield Invalid(kind(2), make.floats(2, 3))
    yield Invalid(kind(0), make.floats(0, 3))
