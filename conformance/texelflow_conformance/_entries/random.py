import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from texelflow.extend import Array, DType, Shape
from texelflow.kernels.random import Multinomial, RandomUniform
from texelflow_conformance._accuracy import EPSILON, Exact, Statistical
from texelflow_conformance._entries.factors import index_shape
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Size, of_rank, space


def _philox(counter: Sequence[Array], key: tuple[int, ...]) -> Sequence[Array]:
    a, b, c, d = counter
    for done in range(10):
        high_a, low_a = divmod(a * 0xD2511F53, 2**32)
        high_c, low_c = divmod(c * 0xCD9E8D57, 2**32)
        first, second = (key[0] + done * 0x9E3779B9) % 2**32, (key[1] + done * 0xBB67AE85) % 2**32
        a, b, c, d = high_c ^ b ^ first, low_c, high_a ^ d ^ second, low_a
    return a, b, c, d


def _uniform(k: RandomUniform, seed: Array) -> Array:
    size, key = math.prod(k.shape), tuple(seed.tolist())
    counters = np.zeros((4, size // 4 + 1), np.uint64)
    counters[0], counters[1] = np.arange(size // 4 + 1), k.stream
    words = np.array(_philox(list(counters), key), np.int64).T.ravel()[:size].reshape(k.shape)
    return words if k.dtype == "int32" else words // 256 / 2**24


@entry(RandomUniform, reference=_uniform, accuracy=Exact())
def uniform(make: Maker, kind: type[RandomUniform]) -> Iterator[Example]:
    for stream, shape in enumerate([*make.shapes(), (PAST_TEXTURE_SIDE,)]):
        yield Example(kind(shape, "float32", stream), make.of("int32", 2))
        yield Example(kind(shape, "int32"), make.of("int32", 2))
    yield Example(kind((9,), stream=2**31 - 1), [-1, -(2**31)], computed=(0,))
    yield Invalid(kind((2,)), make.ints(3))
    yield Invalid(kind((2,)), make.floats(2))
    yield Invalid(kind((-1,)), make.ints(2))
    yield Invalid(kind((2,), stream=-1), make.ints(2))


def _chances(k: Multinomial, x: Array) -> Any:
    """The probability of each class; 0 throughout a row that is no distribution."""
    with np.errstate(all="ignore"):
        logits = np.log(x, dtype=float) if k.normalized else np.asarray(x, float)
        logits = np.minimum(logits, 1e300)
        weights = np.exp(logits - logits.max(-1, keepdims=True))
        return np.nan_to_num(weights / weights.sum(-1, keepdims=True))


def _fractions(k: Multinomial, shape: Shape) -> Any:
    key = np.array(divmod((k.whole_seed or 0) % 2**64, 2**32)[::-1])
    return _uniform(RandomUniform(shape, "int32"), key) % 2**30 / 2**30


def _multinomial(k: Multinomial, x: Array) -> Array:
    shape = (*x.shape[:-1], k.num_samples)
    fractions = _fractions(k, shape)
    ends, samples = np.cumsum(_chances(k, x), -1), np.empty(shape, np.int64)
    for row in np.ndindex(shape[:-1]):
        samples[row] = np.searchsorted(ends[row], fractions[row], "right")
    return samples


def _impossible(chances: Array, samples: Array) -> str | None:
    if samples.min() < 0 or samples.max() >= chances.shape[-1]:
        return f"a sample lies outside the {chances.shape[-1]} classes"
    if not np.take_along_axis(chances, samples, -1).all():
        return "a class of probability 0 was drawn"
    return None


class Frequencies(Statistical):
    """Each half of a row's samples has each class, and each run of first classes, often enough."""

    #: By Bernstein's inequality, fair samples fail one comparison less than 2 * exp(-this) times.
    SURPRISE = 30

    def objection(self, k: Any, inputs: Sequence[Array], outputs: Sequence[Array]) -> str | None:
        chances, samples = _chances(k, inputs[0]), outputs[0]
        classes = chances.shape[-1]
        if impossible := _impossible(chances, samples):
            return impossible
        for row in np.ndindex(chances.shape[:-1]):
            for half in np.array_split(samples[row], 2):
                counts = np.bincount(half, minlength=classes)
                for what, total in (("class", np.asarray), ("the classes up to", np.cumsum)):
                    seen, p = total(counts), np.minimum(total(chances[row]), 1)
                    bound = np.sqrt(2 * self.SURPRISE * len(half) * p * (1 - p)) + self.SURPRISE
                    for i in np.flatnonzero(np.abs(seen - len(half) * p) > bound):
                        share = f"{seen[i]} of {len(half)} samples in row {list(row)}"
                        return f"{share} are {what} {i}, of probability {p[i]:.3g}"
        return None


@entry(Multinomial, reference=_multinomial, accuracy=Exact())
def multinomial(make: Maker, kind: type[Multinomial]) -> Iterator[Example]:
    # Fixed logits, or weights with a power of two as their sum: rounding then moves no sample.
    inf = np.inf
    logits = np.array([[-inf, 1, -inf, 2, 0, -inf], [-1003, -1000, -1001, -1002, -1000, -inf]])
    yield Example(kind(8000, 1), logits, accuracy=Frequencies())
    yield Example(kind(8000, 2, True), [0, 0.1, 0.6, 0, 0.3, 0], accuracy=Frequencies())
    for classes in (1000, *make.more(PAST_TEXTURE_SIDE)):
        weights = make.random.multinomial(1024, np.full(classes, 1 / classes), 2).astype(np.float32)
        weights[:, classes // 2] += 1024
        yield Example(kind(4000, 3, True), weights, accuracy=Frequencies())
    for n in range(1, 6):
        yield Example(kind(6 - n, -n), np.sin(np.arange(6 * n)).reshape(2, 3, n))
    yield Example(kind(9, 2**40), [[inf, 0, inf], [3e38, -3e38, 0], [-inf, -inf, -3e38]])
    yield Example(kind(9, 0.5, True), [[3e38, 3e38, 0.0], [0.0, 1e-30, 3e-30]])
    yield Example(kind(2, 4), [[np.nan, 1], [-inf, -inf], [-inf, 0]], computed=(0,))
    yield Example(kind(2, 4, True), [[-1.0, 2.0], [0.0, 0.0], [1.0, 0.0]], computed=(0,))
    yield Example(kind(0, 5), make.floats(2, 3))
    yield Example(kind(2, 5), make.floats(0, 3))
    yield Invalid(kind(-1, 0), make.floats(2, 3))
    yield from (Invalid(kind(2, 0), x) for x in (1.0, make.floats(2, 0), [np.nan, 1], [-inf]))
    yield from (Invalid(kind(2, 0, True), x) for x in ([0.0, 0], [-1.0, 2]))


@space(
    RandomUniform,
    rows=Size(),
    columns=Size(),
    rank=(2, 1, OneOf(3, 4)),
    stream=(0, OneOf(1, 2, 257, 2**16, 2**31 - 1)),
    dtype=("float32", "int32"),
    # The weights of a dense layer.
    listed=[{"rows": 785, "columns": 513}],
)
def _uniform_call(
    make: Maker, kind: Any, rows: int, columns: int, rank: int, stream: int, dtype: DType
) -> Example:
    shape = of_rank(rank, 1 + (rank > 2), rows, columns)
    return Example(kind(shape, dtype, stream), make.of("int32", 2))


class _Quantiles(Statistical):
    """Each sample's fraction lies in its class's share, up to the rounding of a running sum."""

    def objection(self, k: Any, inputs: Sequence[Array], outputs: Sequence[Array]) -> str | None:
        chances, samples = _chances(k, inputs[0]), outputs[0]
        if impossible := _impossible(chances, samples):
            return impossible
        fractions, slack = _fractions(k, samples.shape), (chances.shape[-1] + 32) * EPSILON
        share, end = (np.take_along_axis(x, samples, -1) for x in (chances, chances.cumsum(-1)))
        for place in np.argwhere((fractions < end - share - slack) | (fractions > end + slack)):
            at = tuple(place.tolist())
            return f"at {list(at)} the fraction {fractions[at]:.6f} is not in class {samples[at]}"
        return None


@space(
    Multinomial,
    samples=Size(longest=257),
    classes=Size(),
    rows=(OneOf(1, 2, 3), OneOf(4, 8, 17, 33)),
    rank=(2, OneOf(1, 3)),
    normalized=(False, True),
    masked=(False, True),
    most=2**16,
    networks=[{"rows": 2, "classes": 50257, "samples": 1}],
)
def _multinomial_call(
    make: Maker,
    kind: Any,
    rows: int,
    classes: int,
    samples: int,
    rank: int,
    normalized: bool,
    masked: bool,
) -> Example:
    x = make.floats(*index_shape(rank - 1, rows), classes)
    if masked:
        x[make.bools(*x.shape) & (x < x.max(-1, keepdims=True))] = -np.inf
    k = kind(samples, (rows - classes) * 3**samples % 2**40 - 7, normalized)
    return Example(k, np.exp(x) if normalized else x, accuracy=_Quantiles())
