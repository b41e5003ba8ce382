"""Makes a failing case smaller and plainer, for as long as it fails in the same way."""

import contextlib
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import texelflow as tx
from texelflow.extend import Array, Kernel, infer
from texelflow_conformance._cases import Case
from texelflow_conformance._entry import Example
from texelflow_conformance._runner import Result, attempt
from texelflow_conformance._trial import Trial

#: Each may cost a shader program.
_MAX_ATTEMPTS = 150
_MAX_VALUES_SHOWN = 64

_Call = tuple[Kernel, Sequence[Array]]


def values_of(x: Array) -> str:
    """On one line, with as many digits as tell each float apart. A long one shows its ends."""
    text = np.array2string(
        x,
        sys.maxsize,
        separator=", ",
        formatter={"all": str},
        threshold=_MAX_VALUES_SHOWN,
        edgeitems=3 if x.ndim < 3 else 1,
    )
    return re.sub(r"\n\s*", " ", text)


def input_values(trial: Trial) -> list[str]:
    names = trial.kernel.input_names(len(trial.inputs))
    labels = [name.rstrip("?").replace("[]", f"[{i}]") for i, name in enumerate(names)]
    named = [*zip(labels, trial.inputs, strict=True), *(("cotangent", dy) for dy in trial.dy)]
    return [f"{name} = {values_of(x)}" for name, x in named]


def _cut(x: Array, axes: Sequence[int], part: slice) -> Array:
    return x[tuple(part if axis in axes else slice(None) for axis in range(x.ndim))]


def _renumbered(value: Any, old: int, new: int) -> Any:
    if isinstance(value, tuple):
        return tuple(_renumbered(item, old, new) for item in value)
    return new if type(value) is int and value == old else value


def renumbered(k: Kernel, old: int, new: int) -> Kernel:
    """A length may be named in attributes too."""
    return k.replace(**{name: _renumbered(v, old, new) for name, v in k.attributes.items()})


def cuts(inputs: Sequence[Array]) -> Iterator[tuple[list[Array], int, int]]:
    """Shorter arrays, with the old length and the new. Axes of one length often belong together."""
    for length in sorted({n for x in inputs for n in x.shape if n > 1}, reverse=True):
        alike = [(i, a) for i, x in enumerate(inputs) for a, n in enumerate(x.shape) if n == length]
        aligned = [
            [(i, axis) for i, axis in alike if axis - inputs[i].ndim == end]
            for end in sorted({axis - inputs[i].ndim for i, axis in alike})
        ]
        groups = dict.fromkeys(map(tuple, [alike, *aligned, *([one] for one in alike[:6])]))
        half, most = length // 2, length - max(1, length // 8)
        ranges = [(0, 1), (0, half), (half, length), (0, most), (length - most, length)]
        for start, stop in dict.fromkeys(ranges):
            for group in groups:
                cut = [
                    _cut(x, [axis for owner, axis in group if owner == i], slice(start, stop))
                    for i, x in enumerate(inputs)
                ]
                yield cut, length, stop - start


def _shorter(k: Kernel, inputs: Sequence[Array]) -> Iterator[_Call]:
    for cut, old, new in cuts(inputs):
        yield from ((kernel, cut) for kernel in dict.fromkeys([k, renumbered(k, old, new)]))


def _fewer(k: Kernel, inputs: Sequence[Array]) -> Iterator[_Call]:
    if len(inputs) > 2:
        yield from ((k, inputs[:count]) for count in (len(inputs) // 2, len(inputs) - 1))
    lower = [x[0] if x.shape[:1] == (1,) and x.ndim > 1 else x for x in inputs]
    yield k, lower


def plainer_values(x: Array) -> list[Array]:
    return [np.where(np.isfinite(x), x, 1), np.asarray(np.round(x))] if x.dtype.kind == "f" else []


def _plainer(k: Kernel, inputs: Sequence[Array]) -> Iterator[_Call]:
    for i, x in enumerate(inputs):
        yield from ((k, [*inputs[:i], plain, *inputs[i + 1 :]]) for plain in plainer_values(x))


def _fingerprint(example: Example) -> tuple[Any, ...]:
    contents = (repr(x.tolist()) if x.dtype == object else x.tobytes() for x in example.inputs)
    return example.kernel, *example.specs, *map(hash, contents)


def _is_valid(example: Example) -> bool:
    with contextlib.suppress(ValueError, TypeError, IndexError):
        infer(example.kernel, example.specs)
        known = [None if i in example.computed else x for i, x in enumerate(example.inputs)]
        example.kernel.check_values(example.specs, known)
        return True
    return False


def symptom_of(result: Result) -> tuple[Any, ...]:
    """A wrong result has an error above 1. An exception has none, and its type leads the text."""
    return result.status, result.error > 1 or result.message.partition(":")[0]


def _is_fair(case: Case, backend: str) -> bool:
    """Whether numpy passes it. If not, shrinking has left what the reference is meant for."""
    with tx.backend("cpu"):
        return backend == "cpu" or attempt(case, "cpu").status == "passed"


def shrink(case: Case, backend: str) -> tuple[Case, Result]:
    """A small case that fails like this one, and its result."""
    with tx.backend(backend):
        result = attempt(case, backend)
        if result.status != "failed" or case.check == "error":
            return case, result
        symptom, attempts = symptom_of(result), 0
        if case.check != "gradient":
            simple = replace(case, check="values")
            if symptom_of(found := attempt(simple, backend)) == symptom:
                case, result = simple, found
        seen, fair = {_fingerprint(case.example)}, _is_fair(case, backend)
        while True:
            old = case.example
            calls = (c for way in (_shorter, _fewer, _plainer) for c in way(old.kernel, old.inputs))
            for kernel, inputs in calls:
                example = old.on(kernel, inputs)
                if _fingerprint(example) in seen or not _is_valid(example):
                    continue
                seen.add(_fingerprint(example))
                if (attempts := attempts + 1) > _MAX_ATTEMPTS:
                    return case, result
                smaller = replace(case, example=example)
                found = attempt(smaller, backend)
                if symptom_of(found) == symptom and (not fair or _is_fair(smaller, backend)):
                    case, result = smaller, found
                    break
            else:
                return case, result
