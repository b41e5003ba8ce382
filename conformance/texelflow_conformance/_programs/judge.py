"""Runs a program on the active backend, and holds its results to their bounds."""

import contextlib
from dataclasses import replace

import numpy as np

import texelflow as tx
from texelflow.extend import Array, Spec
from texelflow_conformance._checks import REFUSALS, Fault, Skip
from texelflow_conformance._programs.bounds import Bounds, all_bounds
from texelflow_conformance._programs.program import Program
from texelflow_conformance._runner import Result, failure_from


def _expected(program: Program) -> dict[str, Bounds]:
    """By what a message calls each result."""
    names = [f"v{i}" for i in program.outputs]
    if program.check == "gradient":
        names = [f"the gradient of v{i}" for i in program.moving]
        try:
            program = program.spelled_out()
        except (tx.MissingGradientError, tx.TracingError) as reason:
            raise Skip(str(reason)) from None
    if any(x.dtype == "complex64" for x in program.specs):
        raise Skip("a program's complex values have no bounds")
    bounds = all_bounds(program)
    if not any(bounds[i].known.any() for i in program.outputs):
        raise Skip("no result of the program could be bounded")
    return {name: bounds[i] for name, i in zip(names, program.outputs, strict=True)}


def _results(program: Program) -> list[Array]:
    function, arguments = program.function(), program.arguments

    def call_on_other_values() -> None:
        """A replay must not keep its first inputs, nor overwrite its last results."""
        if "jit" in program.mode:
            with contextlib.suppress(*REFUSALS):
                function(*(tx.tensor(-x if x.dtype.kind == "f" else x) for x in arguments))

    call_on_other_values()
    results = function(*map(tx.tensor, arguments))
    call_on_other_values()
    return [y.numpy() for y in results]


def _share(name: str, got: Array, bounds: Bounds) -> float:
    """The worst distance from an interval's middle, as a share of its radius."""
    if Spec.of(got) != bounds.spec:
        raise Fault(f"{name} is {Spec.of(got)}, expected {bounds.spec}")
    with np.errstate(all="ignore"):
        wide = got.astype(np.float64)
        outside = bounds.known & ~((bounds.low <= wide) & (wide <= bounds.high))
        gaps, radius = np.abs(wide - bounds.middle), bounds.radius
    if outside.any():
        worst = np.where(outside, np.nan_to_num(gaps, nan=np.inf), -1).argmax()
        at = tuple(map(int, np.unravel_index(worst, got.shape)))
        want = bounds.middle[at].astype(got.dtype if not radius[at] else np.float32)
        within = f" within {radius[at]:.2g}" * bool(radius[at])
        raise Fault(f"{name} at {list(at)} is {got[at]!s}, expected {want!s}{within}")
    # The middle is rounded, so an interval's own end may seem a little further than its radius.
    return min(float((gaps[radius > 0] / radius[radius > 0]).max(initial=0)), 1.0)


def attempt_program(program: Program, backend: str) -> Result:
    result = Result(program.id, program.kernel, backend, "passed", check=program.check)
    try:
        wanted = _expected(program)
        pairs = zip(wanted.items(), _results(program), strict=True)
        return replace(result, error=max(_share(name, y, bounds) for (name, bounds), y in pairs))
    except Exception as error:
        return failure_from(error, result)
