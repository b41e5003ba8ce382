"""Repeats each kernel of the reference run on the other backends, as it happens.

Each backend's own version of a tensor rides along with the reference's, and is freed with it, so
memory does not grow with the depth of the network.
"""

import contextlib
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from texelflow._base.carriers import Relabel
from texelflow._base.dtypes import BASIC, DOUBLES, DTYPES, INEXACT, narrowing, promote
from texelflow._base.kernel import HostKernel, Kernel, Trait
from texelflow._base.spec import Array, Spec
from texelflow._runtime.context import Tensors, changed_context
from texelflow._runtime.dispatch import UnsupportedKernelError, dispatch, resolve
from texelflow._runtime.registry import load_backend
from texelflow._runtime.tensor import Tensor, from_host
from texelflow._tools.case_files import Tolerance, save_case
from texelflow._tools.compare.difference import (
    Difference,
    difference,
    distances,
    largest_finite,
    picture,
)
from texelflow._tools.compare.findings import BackendReport, Fault, Step
from texelflow._tools.debug import current_origin
from texelflow._tools.rehearsal import Understudy
from texelflow.kernels.unary import Cast

# 64 units in the last place: more than any order of summation moves a term.
_NUDGE = 2.0**-17
_NO_RESULT = Difference(np.inf)


class _Shadowed(dict[Any, Any]):
    """A tensor's device copies, which its aliases share, with the other backends' versions."""

    shadows: Mapping[str, Tensor]


def shadow_of(x: Tensor, backend: str) -> Tensor:
    shadows: Mapping[str, Tensor] = getattr(x._copies, "shadows", {})
    return shadows[backend] if backend in shadows else _borrowed(x)


def _borrowed(x: Tensor) -> Tensor:
    """The same tensor, without leaving uploads behind on the original."""
    return Tensor(x.spec, x._host, dict(x._copies))


def _run(backend: str, kernel: Kernel, inputs: Sequence[Tensor]) -> Tensors:
    with changed_context(backend=load_backend(backend), hooks=()):
        return dispatch(kernel, tuple(inputs))


def _lacks_a_dtype(backend: str, step: Step) -> bool:
    lacking = DOUBLES.difference(load_backend(backend).dtypes)
    # The host casts such an input down.
    specs = step.outputs if isinstance(step.kernel, Cast) else step.inputs + step.outputs
    return not isinstance(step.kernel, HostKernel) and any(x.dtype in lacking for x in specs)


def _last_place(specs: Sequence[Spec]) -> tuple[float, float]:
    """A float shorter than float32 is rounded from that, so a right result may be its neighbour."""
    short = [np.finfo(x.dtype) for x in specs if x.kind == "float" and DTYPES[x.dtype].bits < 32]
    return (
        max((float(info.eps) for info in short), default=0.0),
        max((float(info.smallest_subnormal) for info in short), default=0.0),
    )


def _worst(got: Sequence[Array], expected: Sequence[Array]) -> tuple[Difference, int]:
    found = [(difference(a, b), i) for i, (a, b) in enumerate(zip(got, expected, strict=True))]
    return max(found, key=lambda pair: pair[0].error)


class Lockstep:
    """A hook. `reports` and `steps` fill up as kernels run."""

    def __init__(
        self,
        reference: str,
        others: Sequence[str],
        tolerance: float,
        folder: Path | None,
        within: Step | None = None,
    ) -> None:
        """`within` is the step whose decomposition this one follows. Its parts take its number."""
        self._within = within
        self._reference, self._tolerance, self._folder = reference, tolerance, folder
        self.reports = {name: BackendReport(name) for name in others}
        self.steps: list[Step] = []

    def __call__(self, kernel: Kernel, inputs: Tensors, proceed: Callable[[], Tensors]) -> Tensors:
        outputs = proceed()
        if not outputs or any(y._traced for y in outputs) or isinstance(kernel, Relabel):
            return outputs
        given, made = tuple(x.spec for x in inputs), tuple(y.spec for y in outputs)
        number = self._within.number if self._within else len(self.steps) + 1
        step = Step(number, kernel, current_origin(), given, made)
        self.steps.append(step)
        expected = [y._read() for y in outputs]
        shadows: list[dict[str, Tensor]] = [{} for _ in outputs]
        for name, report in self.reports.items():
            if _lacks_a_dtype(name, step):  # It goes on from the reference's result.
                report._incomplete, step.isolated[name], step.accumulated[name] = True, 0.0, 0.0
                continue
            self._isolate(report, step, inputs, expected)
            try:
                own = _run(name, kernel, [shadow_of(x, name) for x in inputs])
                step.accumulated[name] = _worst([y._read() for y in own], expected)[0].error
            except Exception:  # It goes on from the reference's result.
                step.accumulated[name] = np.inf
                continue
            for versions, y, version in zip(shadows, outputs, own, strict=True):
                if version.spec == y.spec:  # A shape that depends on values may differ.
                    versions[name] = version
        carriers = [_Shadowed(y._copies) for y in outputs]
        for carrier, versions in zip(carriers, shadows, strict=True):
            carrier.shadows = versions
        return tuple(Tensor(y.spec, y._host, c) for y, c in zip(outputs, carriers, strict=True))

    def _isolate(
        self, report: BackendReport, step: Step, inputs: Tensors, expected: list[Array]
    ) -> None:
        try:
            got = [
                y._read() for y in _run(report.backend, step.kernel, list(map(_borrowed, inputs)))
            ]
        except Exception as error:
            step.isolated[report.backend] = np.inf
            raised = f"{type(error).__name__}: {error}"
            self._blame(report, Fault(step, _NO_RESULT, raised), inputs, expected, Tolerance())
            return
        worst, position = _worst(got, expected)
        step.isolated[report.backend] = worst.error
        comparable = [(y.shape, y.dtype) for y in got] == [(y.shape, y.dtype) for y in expected]
        so_far = report._worst.isolated[report.backend] if report._worst else 0
        if comparable and worst.error > so_far:
            report._worst, report._picture = step, picture(got[position], expected[position])

        def within(tolerance: Tolerance) -> bool:
            return comparable and all(
                (distances(a, b) <= (tolerance.allowed(b, i) if b.dtype.kind in "fc" else 0)).all()
                for i, (a, b) in enumerate(zip(got, expected, strict=True))
            )

        relative, absolute = _last_place(step.outputs)
        relative = max(relative, self._tolerance)
        floor = absolute + self._tolerance / 10 * max(map(largest_finite, expected))
        if worst.error and not within(Tolerance(relative, floor)):
            noise = self._rounding_noise(step.kernel, inputs, expected)
            tolerance = Tolerance(relative, floor + noise)
            if not within(tolerance):
                self._blame(report, Fault(step, worst), inputs, expected, tolerance)

    def _rounding_noise(self, kernel: Kernel, inputs: Tensors, expected: list[Array]) -> float:
        """How far rounding-sized changes of the inputs move the reference's own result.

        Where a sum cancels, that is far more than the result's size suggests.
        """
        # Only for sums. Where a result jumps, as Floor's does, this would excuse any fault.
        if Trait.SUMS not in kernel.traits:
            return 0.0
        random, noise = np.random.default_rng(0), 0.0
        for _ in range(3):
            nudged = [
                from_host(
                    x._read() * (1 + _NUDGE * random.standard_normal(x.shape)),
                    promote(x.spec.dtype, "float32"),
                )
                if x.spec.dtype in INEXACT
                else x
                for x in inputs
            ]
            for y, before in zip(_run(self._reference, kernel, nudged), expected, strict=True):
                if y.shape == before.shape:
                    noise = max(noise, largest_finite(distances(y._read(), before)))
        return noise

    def _blame(
        self,
        report: BackendReport,
        fault: Fault,
        inputs: Tensors,
        expected: list[Array],
        tolerance: Tolerance,
    ) -> None:
        report.faulty_kernels += 1
        if report.fault is not None:
            return
        fault = self._with_its_cause(report.backend, fault, inputs)
        step, case = fault.step, None
        # Of the levels of a decomposition, only the outermost and the innermost are reported.
        if self._folder is not None and not (self._within and fault.primitive):
            name = re.sub(r"[^\w-]", "_", f"{report.backend}-{step.number}-{step.kernel.name}")
            name += "-part" * bool(self._within)
            case = self._folder / f"{name}.jsonl.gz"
            try:
                outputs = [
                    from_host(y, x.dtype) for y, x in zip(expected, step.outputs, strict=True)
                ]
                save_case(case, step.kernel, inputs, outputs, id=name, tolerance=tolerance)
            except (OSError, ValueError) as error:  # The finding matters more than its file.
                warnings.warn(f"the faulty kernel was not saved: {error}", stacklevel=1)
                case = None
        report.fault = replace(fault, case=case)

    def _with_its_cause(self, backend: str, fault: Fault, inputs: Tensors) -> Fault:
        """If the backend decomposes the call, compare the parts in the same way."""
        step, tested = fault.step, load_backend(backend)
        try:
            call = resolve(tested, step.kernel, step.inputs)
        except UnsupportedKernelError:
            return fault
        if call.route != "decomposed":
            return fault
        parts = Lockstep(self._reference, [backend], self._tolerance, self._folder, step)
        reference = load_backend(self._reference)
        if any(x.dtype not in {*BASIC, *tested.dtypes} for x in step.inputs + step.outputs):
            # An emulation works on carriers, so the reference has to hold those too.
            reference = Understudy(reference.name, reference.kernels, tested.dtypes)
        # The reference may lack a part, which must not cost the finding.
        with (
            contextlib.suppress(UnsupportedKernelError),
            changed_context(backend=reference, hooks=(parts,)),
            narrowing(),
        ):
            call.function(step.kernel, *map(_borrowed, inputs))
        first = parts.reports[backend].fault
        return replace(fault, decomposed=True, primitive=first and (first.primitive or first))
