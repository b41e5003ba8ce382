"""Runs one case on one backend, and judges it."""

import contextlib
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

import numpy as np

import texelflow as tx
from texelflow.extend import (
    KERNELS,
    NUMPY_DTYPES,
    Array,
    Route,
    SavedCase,
    Spec,
    load_backend,
    route_of,
)
from texelflow_conformance._accuracy import deviation
from texelflow_conformance._cases import Case
from texelflow_conformance._checks import CALLS, REFUSALS, Fault, Skip, plain, pulled_back
from texelflow_conformance._entry import Example, widened
from texelflow_conformance._retyping import DOUBLES, dtype_in
from texelflow_conformance._trial import Trial, check_of, kernel_of, trial_of

Status = Literal[
    "passed", "failed", "unsupported", "skipped", "expected failure", "unexpected pass"
]


@dataclass(frozen=True)
class Result:
    """How one case went on one backend."""

    case_id: str
    kernel: str
    backend: str
    status: Status
    #: How the kernel ran; None where it was refused, or did not get that far.
    route: Route | None = None
    #: The worst error, as a share of what is allowed.
    error: float = 0.0
    message: str = ""
    check: str = "values"

    @property
    def ok(self) -> bool:
        return self.status in ("passed", "skipped", "expected failure")


def run_case(case: Case | SavedCase, backend: str) -> Result:
    """A backend's faults and exceptions become the result. None of them is raised."""
    with tx.backend(backend):
        return as_declared(attempt(case, backend))


def attempt(case: Case | SavedCase, backend: str) -> Result:
    """The result on the active backend, whatever failures it declares."""
    result = Result(case.id, kernel_of(case), backend, "passed", check=check_of(case))
    try:
        if result.kernel not in KERNELS:
            raise tx.UnsupportedKernelError(f"no kernel is named {result.kernel!r}")
        if result.check == "error":
            return _refusal(case, result)
        if result.check not in CALLS:
            raise Fault(f"this release has no check named {result.check!r}")
        call = trial_of(case) if isinstance(case, SavedCase) else case.example
        if _lacks_doubles(call, backend):
            if _is_refused(call):
                return result
            case = replace(case, check="values")  # It runs on the host, as a cast from them does.
            call = trial_of(case)
        trial = call if isinstance(call, Trial) else trial_of(case)
        route = route_of(load_backend(backend), trial.kernel, trial.specs)
        forced = (result.check, route) == ("decomposition", "native")
        result = replace(result, route="decomposed" if forced else route)
        if trial.check == "gradient" and isinstance(case, Case):
            return _judged_gradients(trial, result)
        return _judged(trial, CALLS[trial.check](trial), result)
    except tx.UnsupportedKernelError as error:
        # Core builds the dtype from other kernels, whose own cases show what is missing.
        is_built = dtype_in(case.id) not in ("", *load_backend(backend).dtypes)
        return failure_from(Skip(str(error)) if is_built else error, result)
    except Exception as error:
        return failure_from(error, result)


def _lacks_doubles(call: Trial | Example, backend: str) -> bool:
    named = {getattr(call.kernel, "dtype", None), *(x.dtype for x in call.specs)}
    return not named.intersection(DOUBLES).issubset(load_backend(backend).dtypes)


def _is_refused(call: Trial | Example) -> bool:
    try:
        plain(call if isinstance(call, Trial) else Trial(call.kernel, call.inputs, "values"))
    except TypeError as error:
        if "'cpu'" not in str(error):
            raise
        return True
    return False


def failure_from(error: Exception, result: Result) -> Result:
    match error:
        case tx.UnsupportedKernelError():
            return replace(result, status="unsupported", message=str(error))
        case Skip() | tx.MissingExtraError():
            return replace(result, status="skipped", message=str(error))
        case Fault():
            return replace(result, status="failed", error=np.inf, message=str(error))
    return replace(result, status="failed", message=f"{type(error).__name__}: {error}")


def _excuses(pattern: str, result: Result) -> bool:
    """A pattern also excuses its cases' further checks, and the views that its kernel makes."""
    if result.check == "view" and pattern.startswith("Transpose"):
        return True
    plain_id = result.case_id.removesuffix(f"-{result.check}")
    return any(fnmatchcase(id, pattern) for id in (result.case_id, plain_id))


def as_declared(result: Result) -> Result:
    """Apply the backend's expected failures."""
    took_part = result.status == "passed" and result.route in ("native", "decomposed")
    for pattern, reason in load_backend(result.backend).expected_failures.items():
        if not result.ok and _excuses(pattern, result):
            return replace(result, status="expected failure", message=reason)
        aimed = result.check == "values" or pattern.endswith(f"-{result.check}")
        aimed &= dtype_in(result.case_id) in pattern  # Core may run it in other kernels.
        if took_part and aimed and fnmatchcase(result.case_id, pattern):
            message = f"it passes, but {pattern!r} expects it to fail: {reason}"
            return replace(result, status="unexpected pass", message=message)
    return result


def _refusal(case: Case | SavedCase, passed: Result) -> Result:
    with contextlib.suppress(*REFUSALS):
        plain(trial_of(case))
        raise Fault("invalid input was accepted")
    return passed


def _judged_gradients(trial: Trial, result: Result) -> Result:
    """A kernel may decline to give a gradient for an input, but not give a wrong one."""
    try:
        parts = [(trial, pulled_back(trial))]
    except tx.MissingGradientError as error:
        parts = []
        for i, want, allowed in zip(trial.moving, trial.want, trial.allowed, strict=True):
            dtypes = [trial.inputs[i].dtype]
            alone = replace(trial, moving=[i], want=[want], allowed=[allowed], dtypes=dtypes)
            with contextlib.suppress(tx.MissingGradientError):
                parts.append((alone, pulled_back(alone)))
        if not parts:
            raise Skip(str(error)) from None
    results = [_judged(part, gradients, result) for part, gradients in parts]
    judged = any(np.isfinite(bound).any() for part, _ in parts for bound in part.allowed)
    if not judged and all(result.ok for result in results):
        raise Skip("the reference has no slope at these inputs")
    return max(results, key=lambda result: result.error)


def _judged(trial: Trial, outputs: list[Array], result: Result) -> Result:
    found, wanted = list(map(Spec.exactly, outputs)), trial.wanted
    declared = [] if trial.moving else trial.declared
    exact = all(y.dtype == NUMPY_DTYPES[spec.dtype] for y, spec in zip(outputs, found, strict=True))
    if found != wanted or (declared and found != declared) or not exact:
        given = ", ".join(f"{y.dtype}{list(y.shape)}" for y in outputs)
        raise Fault(f"gave {given}, expected {wanted if found != wanted else declared}")
    if trial.statistics:
        if objection := trial.statistics.objection(
            trial.kernel, [*map(widened, trial.inputs)], outputs
        ):
            raise Fault(objection)
        return result
    for i, (got, want, allowed) in enumerate(zip(outputs, trial.want, trial.allowed, strict=True)):
        share, at = deviation(got, want, allowed, trial.signed_zeros)
        result = replace(result, error=share) if share > result.error else result
        if share > 1:
            what = f"the gradient of input {trial.moving[i]}" if trial.moving else f"output {i}"
            message = f"{what} at {list(at)} is {got[at]!s}, expected {want[at]!s}"
            if bound := np.broadcast_to(allowed, got.shape)[at]:
                message += f" within {bound:.2g}"
            return replace(result, status="failed", message=message)
    return result
