"""A trial is one call with all that is needed to judge it, from an entry or from a case file."""

import functools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt

import texelflow as tx
from texelflow.extend import KERNELS, NUMPY_DTYPES, Array, Kernel, SavedCase, Spec, Tolerance, infer
from texelflow_conformance._accuracy import Accuracy, Statistical, allowed_in, rounding
from texelflow_conformance._cases import Case
from texelflow_conformance._differences import differences
from texelflow_conformance._entry import ENTRIES, Entry, Example, as_given, widened
from texelflow_conformance._retyping import result_dtypes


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
    #: For each of `want`, which may be held in a wider one.
    dtypes: Sequence[np.dtype[Any]] = ()

    @functools.cached_property
    def specs(self) -> list[Spec]:
        return [Spec.exactly(x) for x in self.inputs]

    @functools.cached_property
    def declared(self) -> list[Spec]:
        """The outputs, as the kernel describes them."""
        return list(infer(self.kernel, self.specs))

    @functools.cached_property
    def wanted(self) -> list[Spec]:
        pairs = zip(self.want, self.dtypes, strict=True)
        return [Spec.exactly(np.empty(0, dtype)).with_shape(y.shape) for y, dtype in pairs]


def check_of(case: Case | SavedCase) -> str:
    if isinstance(case, Case):
        return case.check
    return "error" if case.error else "gradient" if case.grads else case.check or "values"


def kernel_of(case: Case | SavedCase) -> str:
    return case.example.kernel.name if isinstance(case, Case) else case.kernel


class SharedCase(Case):
    """One that several backends take, and so keeps its trial."""

    @functools.cached_property
    def trial(self) -> Trial:
        return _from_entry(self)


def trial_of(case: Case | SavedCase) -> Trial:
    if isinstance(case, SharedCase):
        return case.trial
    return _from_file(case) if isinstance(case, SavedCase) else _from_entry(case)


def _from_entry(case: Case) -> Trial:
    example, entry = case.example, ENTRIES[kernel_of(case)]
    plain = functools.partial(Trial, example.kernel, check=case.check, computed=example.computed)
    if case.check == "error":
        return plain(example.inputs)
    if case.check == "gradient":
        inputs, dy, found, allowed = _slopes(entry, example, case.id)
        want, moving = list(found.values()), list(found)
        dtypes = [inputs[i].dtype for i in moving]
        allowed = list(map(_allowed_in_a_gradient, want, allowed, dtypes))
        return plain(inputs, want=want, allowed=allowed, dy=dy, moving=moving, dtypes=dtypes)
    want, allowed, dtypes = _expected(entry, example)
    accuracy = example.accuracy or entry.accuracy
    trial = plain(
        example.inputs,
        want=want,
        allowed=allowed,
        signed_zeros=accuracy.signed_zeros,
        dtypes=dtypes,
    )
    return replace(trial, statistics=accuracy) if isinstance(accuracy, Statistical) else trial


def _allowed_in_a_gradient(want: Array, allowed: Array, dtype: np.dtype[Any]) -> Array:
    """In float16, the gradient of a kernel that moves elements may round each of several sums."""
    return allowed + 4 * rounding(np.abs(want) + 1, dtype) if dtype.itemsize < 4 else allowed


def _slopes(entry: Entry, example: Example, id: str) -> Any:
    random = np.random.default_rng(zlib.crc32(id.encode()))
    dtypes = [NUMPY_DTYPES[y.dtype] for y in infer(example.kernel, example.specs)]
    return differences(entry, example.kernel, example.inputs, dtypes, random)


@functools.lru_cache(maxsize=1)  # The checks of one example come in a row.
def _expected(entry: Entry, example: Example) -> tuple[list[Array], list[Any], list[np.dtype[Any]]]:
    accuracy, inputs = example.accuracy or entry.accuracy, list(map(widened, example.inputs))
    outputs, bounds = _reference(entry, accuracy, example.kernel, inputs)
    dtypes = result_dtypes(example, outputs)
    return (
        list(map(_wrapped, outputs, dtypes)),
        list(map(allowed_in, dtypes, outputs, bounds)),
        dtypes,
    )


def _wrapped(y: Array, dtype: npt.DTypeLike) -> Array:
    """Integer arithmetic wraps round."""
    return y.astype(dtype) if y.dtype.kind in "iu" and np.dtype(dtype).kind in "iu" else y


def expected(
    entry: Entry, accuracy: Accuracy, kernel: Kernel, inputs: Sequence[Array]
) -> tuple[list[Array], list[Any]]:
    """For widened inputs: the reference's outputs, and the error that each is allowed."""
    outputs, bounds = _reference(entry, accuracy, kernel, inputs)
    return [_wrapped(y, np.int32) for y in outputs], bounds


def _reference(
    entry: Entry, accuracy: Accuracy, kernel: Kernel, inputs: Sequence[Array]
) -> tuple[list[Array], list[Any]]:
    outputs = entry.evaluate(kernel, inputs)
    with np.errstate(all="ignore"):
        bounds = [
            accuracy.allowed(y, entry.reference, kernel, inputs) if y.dtype.kind in "fc" else 0.0
            for y in outputs
        ]
    return outputs, [x if np.isfinite(x).all() else np.where(np.isfinite(x), x, 0) for x in bounds]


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
    inputs, dy = list(map(_as_written, inputs)), list(map(_as_written, case.dy))
    trial = Trial(kernel, inputs, check_of(case), case.computed, want, allowed, signed_zeros, dy)
    return replace(trial, moving=moving, dtypes=[_as_written(y).dtype for y in want])


def _as_written(x: Array) -> Array:
    """A case that was made in Python may hold arrays that a file would narrow."""
    return tx.tensor(x, x.dtype if x.dtype.metadata else None).numpy()


def _with_rounding(want: Array, allowed: Any, dtype: np.dtype[Any]) -> Array:
    """A file holds `want` in its dtype, so a bound that is not exact grows by what that loses."""
    if want.dtype.kind not in "fc":
        return np.zeros(want.shape)
    with np.errstate(all="ignore"):
        lost = np.abs(want - want.astype(dtype))
    return np.where(np.asarray(allowed) > 0, allowed + np.nan_to_num(lost, posinf=0), 0.0)


def _kept(x: Array) -> Array:
    """With a tensor's own dtype, which a case file does not narrow."""
    return x if x.dtype == object else x.view(as_given(x).dtype)


def as_saved(trial: Trial, id: str) -> SavedCase:
    if trial.statistics:
        raise ValueError("a case file cannot hold a statistical test")
    with np.errstate(over="ignore"):
        want = [_kept(y.astype(dtype)) for y, dtype in zip(trial.want, trial.dtypes, strict=True)]
    inputs = list(map(_kept, trial.inputs))
    saved = SavedCase.of(trial.kernel, inputs, id=id, computed=trial.computed)
    if trial.check == "error":
        return replace(saved, error=True)
    bounds = list(map(_with_rounding, trial.want, trial.allowed, trial.dtypes))
    saved = replace(saved, tolerance=Tolerance(0.0, bounds, trial.signed_zeros))
    if trial.check != "gradient":
        return replace(saved, outputs=want, check=trial.check)
    gradients = dict(zip(trial.moving, want, strict=True))
    named = SavedCase.of(
        trial.kernel, [gradients.get(i, x) for i, x in enumerate(inputs)], id=id
    ).inputs
    moved = {trial.kernel.input_names(len(trial.inputs))[i].rstrip("[]?") for i in trial.moving}
    return replace(
        saved, dy=list(map(_kept, trial.dy)), grads={n: x for n, x in named.items() if n in moved}
    )
