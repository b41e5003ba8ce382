"""What a comparison finds out about each kernel call and each backend."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from texelflow._base.kernel import Kernel
from texelflow._base.spec import Array, Spec
from texelflow._tools.compare.difference import Difference

Verdict = Literal["agrees", "drift", "fault", "fault under jit", "lacks a dtype"]

MEANINGS: Mapping[Verdict, str] = {
    "agrees": "every kernel and every output is within tolerance",
    "drift": "every kernel is right by itself, but rounding adds up to a different output",
    "fault": "a kernel gives another result from the same inputs",
    "fault under jit": "kernel by kernel the outputs agree, but not when the function runs whole",
    "lacks a dtype": "the kernels on that dtype cannot run there, and all the others are right",
}


@dataclass(frozen=True)
class Step:
    """One kernel call, and its errors by backend."""

    number: int
    kernel: Kernel
    #: The graph node or layer, or else the source line.
    origin: str
    inputs: tuple[Spec, ...]
    outputs: tuple[Spec, ...]
    #: With each backend going on from its own earlier results.
    accumulated: dict[str, float] = field(default_factory=dict)
    #: With each backend given the reference's inputs.
    isolated: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"#{self.number} {self.kernel.name} at {self.origin}"


@dataclass(frozen=True)
class Fault:
    """The first kernel that a backend gets wrong from the reference's own inputs."""

    step: Step
    difference: Difference
    #: What the backend raised, if it gave no result.
    exception: str = ""
    #: The file that `texelflow conformance --cases` replays, if it was saved.
    case: Path | None = None
    #: Whether the backend ran the call as other kernels, and not by code of its own.
    decomposed: bool = False
    #: Then the first of the backend's own kernels among those that is faulty, if any is.
    primitive: "Fault | None" = None

    def _details(self) -> list[str]:
        step, worst = self.step, self.difference
        return [
            f"call: {step.kernel}",
            f"shapes: {list(step.inputs)} -> {list(step.outputs)}",
            f"raised: {self.exception}"
            if self.exception
            else f"worst: {list(worst.index)} is {worst.got}, expected {worst.expected}",
            f"NaN mismatches: {worst.nan_mismatches}",
        ]


@dataclass
class BackendReport:
    """How one backend differs from the reference."""

    backend: str
    verdict: Verdict = "agrees"
    #: By output name, from a run of the whole function on this backend alone.
    outputs: dict[str, Difference] = field(default_factory=dict)
    #: What that run raised, if anything.
    exception: str = ""
    fault: Fault | None = None
    faulty_kernels: int = 0
    #: Whether any kernel was left out, since the backend lacks its dtype.
    _incomplete: bool = field(default=False, repr=False, kw_only=True)
    #: The step with the largest isolated error, and a small grid of where that lies.
    _worst: Step | None = field(default=None, repr=False)
    _picture: Array | None = field(default=None, repr=False)

    def _findings(self) -> list[str]:
        """Sentences for a reader: the verdict, then the details of a fault."""
        lines = [f"{self.backend}: {self.verdict}: {MEANINGS[self.verdict]}"]
        if fault := self.fault:
            name, culprit = fault.step.kernel.name, fault.primitive or fault
            lines += [f"first of {self.faulty_kernels} faulty: {fault.step}", *fault._details()]
            built = f"{self.backend} runs this {name} decomposed into other kernels"
            if fault.primitive:
                lines.append(f"{built}; the one at fault is {culprit.step.kernel.name}")
                lines += [f"  {line}" for line in culprit._details()]
            elif fault.decomposed:
                lines.append(f"{built}; none is faulty by itself, so their errors add up")
            if case := culprit.case or fault.case:
                words = ["texelflow", "conformance", "-b", self.backend, "--cases", str(case)]
                lines.append(f"replay: {shlex.join(words)}")
        if self.exception:
            lines.append(f"the whole function raised: {self.exception}")
        return lines
