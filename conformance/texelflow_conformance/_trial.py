"""A trial is one call with all that is needed to judge it, from an entry or from a case file."""

import functools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texelflow.extend import KERNELS, Array, Kernel, SavedCase, Spec, Tolerance
from texelflow_conformance._accuracy import Accuracy, Statistical
from texelflow_conformance._cases import Case
from texelflow_conformance._differences import differences
from texelflow_conformance._entry import ENTRIES, Entry, Example, widened


@dataclass(frozen=True)
class Trial:
    kernel: Kernel
    inputs: Sequence[Array]
    check: str
    computed: Sequence[int] = ()
    #: The outputs, or the gradients of the inputs in `moving`.
    want: Sequence[Array] = ()
    #: The largest error for each of `want`: infinite where it is not judged.
    allowed: Sequence[Any] = ()
    signed_zeros: bool = False
    dy: Sequence[Array] = ()
    moving: Sequence[int] = ()
    #: Judges the values in place of `want`.
    statistics: Statistical | None = None

    @property
    def specs(self) -> list[Spec]:
        return [Spec.of(x) for x in self.inputs]


def check_of(case: Case | SavedCase) -> str:
    if isinstance(case, Case):
        return case.check
    return "error" if case.error else "gradient" if case.grads else case.check or "values"


def kernel_of(case: Case | SavedCase) -> str:
    return case.example.kernel.name if isinstance(case, Case) else case.kernel


def trial_of(case: Case | SavedCase) -> Trial:
    if isinstance(case, SavedCase):
        return _from_file(case)
    example, entry = case.example, ENTRIES[kernel_of(case)]
    plain = Trial(example.kernel, example.inputs, case.check, example.computed)
    if case.check == "error":
        return plain
    if case.check == "gradient":
        inputs, dy, found, allowed = _slopes(entry, example, case.id)
        want, moving = list(found.values()), list(found)
        return replace(plain, inputs=inputs, want=want, allowed=allowed, dy=dy, moving=moving)
    want, allowed = _expected(entry, example)
    accuracy = example.accuracy or entry.accuracy
    trial = replace(plain, want=want, allowed=allowed, signed_zeros=accuracy.signed_zeros)
    return replace(trial, statistics=accuracy) if isinstance(accuracy, Statistical) else trial


@functools.lru_cache(maxsize=1)  # Two backends may take a case in a row.
def _slopes(entry: Entry, example: Example, id: str) -> Any:
    random = np.random.default_rng(zlib.crc32(id.encode()))
    return differences(entry, example.kernel, example.inputs, random)


@functools.lru_cache(maxsize=1)  # The checks of one example come in a row.
def _expected(entry: Entry, example: Example) -> tuple[list[Array], list[Any]]:
    inputs = list(map(widened, example.inputs))
    return expected(entry, example.accuracy or entry.accuracy, example.kernel, inputs)


def expected(
    entry: Entry, accuracy: Accuracy, kernel: Kernel, inputs: Sequence[Array]
) -> tuple[list[Array], list[Any]]:
    """For widened inputs: the reference's outputs, and the error that each is allowed."""
    outputs = entry.evaluate(kernel, inputs)
    with np.errstate(all="ignore"):
        bounds = [
            accuracy.allowed(y, entry.reference, kernel, inputs) if y.dtype.kind in "fc" else 0.0
            for y in outputs
        ]
    # Integer arithmetic wraps round.
    wrapped = [y.astype(np.int32) if y.dtype.kind in "iu" else y for y in outputs]
    return wrapped, [np.where(np.isfinite(bound), bound, 0.0) for bound in bounds]


def _listed(value: Array | list[Array]) -> list[Array]:
    return value if isinstance(value, list) else [value]


def _from_file(case: SavedCase) -> Trial:
    kernel = KERNELS[case.kernel](**case.attrs)
    bound: list[Any] = kernel.bind(case.inputs)
    inputs = [np.array(x, np.float32) if isinstance(x, float) else x for x in bound]
    positions, grads = {id(x): i for i, x in enumerate(inputs)}, case.grads or {}
    moving = [positions[id(x)] for name in grads for x in _listed(case.inputs[name])]
    want = case.outputs or [x for value in grads.values() for x in _listed(value)]
    allowed = [
        case.tolerance.allowed(y, i) if y.dtype.kind in "fc" else 0.0 for i, y in enumerate(want)
    ]
    signed_zeros = case.tolerance.signed_zeros
    return Trial(
        kernel, inputs, check_of(case), case.computed, want, allowed, signed_zeros, case.dy, moving
    )


def _with_rounding(want: Array, allowed: Any) -> Array:
    """A file holds `want` in float32, so a bound that is not exact grows by what that loses."""
    if want.dtype.kind not in "fc":
        return np.zeros(want.shape)
    with np.errstate(all="ignore"):
        lost = np.abs(want - want.astype(np.complex64 if want.dtype.kind == "c" else np.float32))
    return np.where(np.asarray(allowed) > 0, allowed + np.nan_to_num(lost, posinf=0), 0.0)


def as_saved(trial: Trial, id: str) -> SavedCase:
    if trial.statistics:
        raise ValueError("a case file cannot hold a statistical test")
    saved = SavedCase.of(trial.kernel, trial.inputs, id=id, computed=trial.computed)
    if trial.check == "error":
        return replace(saved, error=True)
    bounds = list(map(_with_rounding, trial.want, trial.allowed))
    saved = replace(saved, tolerance=Tolerance(0.0, bounds, trial.signed_zeros))
    if trial.check != "gradient":
        return replace(saved, outputs=trial.want, check=trial.check)
    gradients = dict(zip(trial.moving, trial.want, strict=True))
    named = SavedCase.of(
        trial.kernel, [gradients.get(i, x) for i, x in enumerate(trial.inputs)], id=id
    ).inputs
    moved = {trial.kernel.input_names(len(trial.inputs))[i].rstrip("[]?") for i in trial.moving}
    return replace(saved, dy=trial.dy, grads={n: x for n, x in named.items() if n in moved})
