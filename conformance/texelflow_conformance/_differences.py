"""Gradients by finite differences of an entry's float64 reference."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from texelflow.extend import Array, Kernel
from texelflow_conformance._entry import Entry, widened

#: How many elements of each input are nudged. The gradient of the others is not judged.
_PROBES = 18
#: Both ways, to see a kink, and a shorter one, to see a jump with its middle at the point.
_STEPS = (1e-4, -1e-4, 3e-5)
_RELATIVE, _ABSOLUTE = 1e-4, 1e-5
#: Slopes that differ by more than this share belong to a kink or a tie, where any gradient will do.
_KINK = 0.01
#: Tried in turn, until the inputs lie where the kernel's results are finite.
_MOVES: tuple[Callable[[Array], Array], ...] = (
    lambda x: x,
    lambda x: np.abs(x) + 0.25,
    lambda x: np.abs(x) + 1.25,
    lambda x: np.tanh(x) * 0.9,
)


class Differences(NamedTuple):
    inputs: list[Array]
    #: A cotangent for each output.
    dy: list[Array]
    #: By the position of each float or complex input.
    gradients: dict[int, Array]
    allowed: list[Array]


def _is_float(x: Array) -> bool:
    return x.dtype.kind in "fc"


def _uniform(random: np.random.Generator, like: Array) -> Array:
    """From 0.25 to 1 in size, so that no term is too small to show."""
    real, imaginary = random.uniform(0.25, 1, (2, *like.shape)) * random.choice([-1, 1], like.shape)
    if like.dtype.kind == "c":
        return np.asarray(real + 1j * imaginary, like.dtype)
    return np.asarray(real, like.dtype if _is_float(like) else np.float32)


def _tamed(x: Array, random: np.random.Generator) -> Array:
    """Without the values at which a step of fixed size tells nothing."""
    tame = (x == 0) | ((np.abs(x) > 0.01) & (np.abs(x) <= 8))
    return np.where(tame, x, _uniform(random, x))


def _probes(size: int, random: np.random.Generator) -> list[int]:
    """Both ends, where edges and last lanes are, and some of the rest."""
    ends = [*range(min(size, 2)), *range(max(size - 4, 0), size)]
    return list(dict.fromkeys([*ends, *random.permutation(size)[:_PROBES].tolist()]))[:_PROBES]


def _change(old: Array, new: Array) -> Array:
    """An infinity that stays has not changed. NaN makes every slope unknown."""
    return np.where(new == old, 0, new - old)


def differences(
    entry: Entry,
    kernel: Kernel,
    given: Sequence[Array],
    dtypes: Sequence[np.dtype[Any]],
    random: np.random.Generator,
) -> Differences:
    """The pullback of a random cotangent, at or near the given inputs.

    `dtypes` are those of the outputs.
    """
    tamed = [_tamed(x, random) if _is_float(x) else x for x in given]
    for move in _MOVES:
        inputs = [np.asarray(move(x), x.dtype) if _is_float(x) else x for x in tamed]
        wide = list(map(widened, inputs))
        centre = entry.evaluate(kernel, wide)
        if all(np.all(np.abs(y) < 1e30) for y in centre):
            break
    else:  # No move helps, so the attributes are the cause: padding of -inf, for one.
        wide = list(map(widened, inputs := tamed))
        centre = entry.evaluate(kernel, wide)
    dy = [_uniform(random, np.empty(y.shape, d)) for y, d in zip(centre, dtypes, strict=True)]

    def terms(x: Array, at: int, unit: complex) -> Iterator[Array]:
        """For each step, what every output element adds to the slope."""
        kept = x.flat[at]
        for step in _STEPS:
            x.flat[at] = kept + step * unit
            triples = zip(entry.evaluate(kernel, wide), centre, dy, strict=True)
            parts = [
                (_change(y0, y) * w.conj()).real.ravel() for y, y0, w in triples if _is_float(y)
            ]
            x.flat[at] = kept
            yield np.concatenate(parts) / step

    centre = [y.copy() for y in centre]  # A reference may return a view of its input.
    gradients, allowed = {}, []
    for position, x in enumerate(wide):
        if not _is_float(x):
            continue
        gradient, bound, largest = np.zeros_like(x), np.full(x.shape, np.inf), 1.0
        for at in _probes(x.size, random):
            units = (1, 1j) if x.dtype.kind == "c" else (1,)
            with np.errstate(all="ignore"):
                found = np.array([list(terms(x, at, unit)) for unit in units])
                slopes, size = found.sum(-1), np.abs(found).sum(-1).max()
                # Term by term, since the kinks of several outputs may cancel.
                spread = np.ptp(found, axis=1).sum(-1).max()
            if np.isfinite(size) and spread <= _KINK * size + 1e-3:
                gradient.flat[at] = slopes[:, :2].mean(1) @ np.array(units)
                bound.flat[at], largest = _RELATIVE * size + spread, max(largest, size)
        gradients[position] = gradient
        allowed.append(np.asarray(bound + _ABSOLUTE * largest))
    return Differences(inputs, dy, gradients, allowed)
