"""Calls beyond the default level, among which to look for one that a survivor gets wrong."""

import itertools
import re
import time
from collections.abc import Iterator, Sequence

import numpy as np

from texelflow.extend import Array
from texelflow_conformance import Case, cases
from texelflow_conformance._cases import _outputs_on_device
from texelflow_conformance._entries.unary import _LARGEST_ANGLE
from texelflow_conformance._entry import ENTRIES, Example
from texelflow_conformance._maker import SPECIAL_FLOATS, SPECIAL_INTS, Maker
from texelflow_conformance._space import SPACES

_MOST_ELEMENTS = 2**20


def numbers_in(code: str) -> list[float]:
    return [float(n) for n in re.findall(r"(?<![\w.])\d+\.?\d*(?:e[-+]?\d+)?", code)]


def _other_floats(make: Maker, shape: tuple[int, ...], hints: Sequence[float]) -> Array:
    random, near = make.random, np.array([1, *hints])[:, None] + [-1, 0, 1]
    kinds = [
        lambda: random.choice(SPECIAL_FLOATS, shape),
        lambda: make.spiked(*shape),
        lambda: make.wide(*shape),
        lambda: make.floats(*shape) * 2.0 ** random.integers(-30, 31),
        lambda: make.floats(*shape) * 2.0 ** random.integers(-8, 9, shape),
        lambda: make.ints(*shape) / 2,
        lambda: random.choice(near.ravel(), shape) * random.choice([-1, 1], shape),
    ]
    with np.errstate(over="ignore"):
        return np.asarray(kinds[random.integers(len(kinds))](), np.float32)


def _other_ints(make: Maker, x: Array) -> Array:
    kinds = [
        x,
        make.random.choice(x.ravel(), x.shape),
        make.random.choice(SPECIAL_INTS, x.shape),
        make.of("int32", *x.shape) >> make.ints(*x.shape, low=0, high=32),
    ]
    return np.asarray(kinds[make.random.integers(len(kinds))], np.int32)


def _revalued(make: Maker, example: Example, hints: Sequence[float]) -> Example:
    def other(x: Array) -> Array:
        if not x.size or x.dtype.kind not in "fi" or make.random.random() < 0.2:
            return x
        return _other_floats(make, x.shape, hints) if x.dtype.kind == "f" else _other_ints(make, x)

    inputs = list(map(other, example.inputs))
    if example.kernel.name in ("Sin", "Cos", "Tan"):  # No accuracy is promised beyond that angle.
        inputs = [np.where(np.isinf(x), x, x.clip(-_LARGEST_ANGLE, _LARGEST_ANGLE)) for x in inputs]
    return example.on(example.kernel, inputs)


def candidates(near: Sequence[Case], hints: Sequence[float], seed: int) -> Iterator[Case]:
    """Without end, for the kernels of the cases `near` a site. Not every one is a valid call.

    `hints` are numbers at which the code may branch. Each source gets an equal share of the time.
    """
    make = Maker(np.random.default_rng(seed), full=True)
    by_kernel: dict[str, list[Case]] = {}
    for case in near:
        if case.check not in ("error", "gradient"):
            by_kernel.setdefault(case.example.kernel.name, []).append(case)
    kernels = list(by_kernel)

    def any_of(items):
        return items[make.random.integers(len(items))]

    def drawn() -> Iterator[Case]:
        while spaced := [name for name in kernels if name in SPACES]:
            name = any_of(spaced)
            example = SPACES[name].drawn(make, ENTRIES[name].kind)
            suits = _outputs_on_device(example, _MOST_ELEMENTS) and example.inputs
            yield Case("drawn", example, any_of(by_kernel[name]).check if suits else "values")

    def revalued(source: Iterator[Case]) -> Iterator[Case]:
        for case in source:
            example = _revalued(make, case.example, hints)
            yield Case(f"{case.id} on other values", example, case.check)

    def full() -> Iterator[Case]:
        for name in make.random.permutation(kernels):
            every = cases([str(name)], seed=seed, full=True)
            yield from (case for case in every if case.check not in ("error", "gradient"))

    usual = (any_of(by_kernel[any_of(kernels)]) for _ in itertools.count())
    # The full level starts late, since it may take seconds to give its first case.
    spent = {revalued(usual): 0.0, drawn(): 0.0, revalued(drawn()): 0.0, full(): 1.0}
    while kernels and spent:
        source, start = min(spent, key=spent.get), time.process_time()
        if (case := next(source, None)) is None:
            del spent[source]
        else:
            yield case
            spent[source] += time.process_time() - start
