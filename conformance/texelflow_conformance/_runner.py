"""Runs one case on one backend, and judges it."""

import fnmatch
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

import texelflow as tx
from texelflow.extend import Array, Route, Spec, apply_many, infer, load_backend, route_of
from texelflow_conformance._accuracy import deviation
from texelflow_conformance._cases import Case
from texelflow_conformance._entry import Example, Invalid

Status = Literal[
    "passed", "failed", "unsupported", "not run", "expected failure", "unexpected pass"
]


@dataclass(frozen=True)
class Result:
    case_id: str
    kernel: str
    backend: str
    status: Status
    #: How the kernel ran; None where it was refused, or did not get that far.
    route: Route | None = None
    #: The worst error, as a share of what is allowed.
    error: float = 0.0
    message: str = ""

    @property
    def ok(self) -> bool:
        return self.status in ("passed", "not run", "expected failure")


def run_case(case: Case, backend: str) -> Result:
    """A backend's faults and exceptions become the result. None of them is raised."""
    passed = Result(case.id, case.entry.kind.name, backend, "passed")
    with tx.backend(backend):
        try:
            check = _check_refusal if isinstance(case.example, Invalid) else _check_values
            result = check(case, passed)
        except tx.MissingExtraError as error:
            return replace(passed, status="not run", message=str(error))
        except tx.UnsupportedKernelError as error:
            result = replace(passed, status="unsupported", message=str(error))
        except Exception as error:
            result = replace(passed, status="failed", message=f"{type(error).__name__}: {error}")
    for pattern, reason in load_backend(backend).expected_failures.items():
        if fnmatch.fnmatchcase(case.id, pattern):
            status: Status = "unexpected pass" if result.ok else "expected failure"
            return replace(result, status=status, message=reason)
    return result


def _run(example: Example) -> list[Array]:
    tensors = [tx.tensor(x) for x in example.inputs]
    for i in example.computed:
        tensors[i] = tx.where(True, tensors[i], tensors[i])
    return [y.numpy() for y in apply_many(example.kernel, *tensors)]


def _check_refusal(case: Case, passed: Result) -> Result:
    try:
        _run(case.example)
    except (ValueError, TypeError, IndexError):
        return passed
    return replace(passed, status="failed", message="invalid input was accepted")


def _widened(x: Array) -> Array:
    return x.astype({"f": np.float64, "c": np.complex128, "i": np.int64}.get(x.dtype.kind, x.dtype))


def _check_values(case: Case, passed: Result) -> Result:
    example, reference = case.example, case.entry.reference
    kernel, accuracy = example.kernel, example.accuracy or case.entry.accuracy
    specs, inputs = list(map(Spec.of, example.inputs)), list(map(_widened, example.inputs))
    result = replace(passed, route=route_of(load_backend(passed.backend), kernel, specs))
    outputs = _run(example)
    with np.errstate(all="ignore"):
        expected = reference(kernel, *inputs)
    wanted = [np.asarray(y) for y in (expected if kernel.several_outputs else [expected])]
    found, declared = list(map(Spec.of, outputs)), list(infer(kernel, specs))
    if found != list(map(Spec.of, wanted)) or (declared and found != declared):
        message = f"gave {found}, expected {list(map(Spec.of, wanted))}"
        return replace(result, status="failed", message=message)
    for position, (got, want) in enumerate(zip(outputs, wanted, strict=True)):
        with np.errstate(all="ignore"):
            floating = got.dtype.kind in "fc"
            allowed = accuracy.allowed(want, reference, kernel, inputs) if floating else 0
        # Integer arithmetic wraps round.
        want = want.astype(np.int32) if want.dtype.kind in "iu" else want
        share, index = deviation(got, want, allowed, accuracy.signed_zeros)
        result = replace(result, error=max(result.error, share))
        if share > 1:
            message = (
                f"output {position} at {list(index)} is {got[index]!s}, expected {want[index]!s}"
            )
            return replace(result, status="failed", message=message)
    return result
