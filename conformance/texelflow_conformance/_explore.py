"""A search for faults: cases and programs that are drawn one after another, until time is up."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from time import monotonic
from typing import ClassVar

import numpy as np

import texelflow as tx
from texelflow.extend import infer
from texelflow_conformance._accuracy import Exact
from texelflow_conformance._cases import Case, suitable_cases
from texelflow_conformance._entry import ENTRIES, Example, Invalid
from texelflow_conformance._maker import Maker
from texelflow_conformance._programs.draw import MAX_ELEMENTS, Unfit, free_program, program_around
from texelflow_conformance._programs.judge import attempt_program
from texelflow_conformance._programs.program import MODES, Program
from texelflow_conformance._runner import Result, as_declared, attempt
from texelflow_conformance._source import Source, Tally
from texelflow_conformance._space import SPACES

#: Fusion is where programs differ most from single calls, so jit comes up most.
_MODES = ("jit", "jit", "jit", *MODES)
_MAX_TRIES = 500
_NUMBER = re.compile(r"(?:\w+-)?(?:draw|program)(\d+)(?:-[a-z]+)?")


def _example(name: str, make: Maker) -> Example | None:
    """At a new point of the kernel's space or, if it has none, a listed one with new values."""
    entry = ENTRIES[name]
    if name in SPACES and make.random.random() < 0.95:
        return SPACES[name].drawn(make, entry.kind)
    valid = [x for x in entry.examples(make, entry.kind) if not isinstance(x, Invalid)]
    return valid[make.random.integers(len(valid))] if valid else None


def _fits_a_program(example: Example, checks: Sequence[str], mode: str) -> bool:
    if "jit" not in checks or ("gradient" in mode and "gradient" not in checks):
        return False
    specs = [*example.specs, *infer(example.kernel, example.specs)]
    plain = not example.computed and isinstance(example.accuracy, Exact | None)
    return plain and all(x.dtype != "complex64" for x in specs)


@dataclass(frozen=True)
class Exploration(Source):
    """Draw n depends only on the seed, the filters and n, and is the same for every backend."""

    seconds: float
    unit: ClassVar[str] = "seconds"

    @property
    def scope(self) -> str:
        length = ", ".join(self.selection.ids) or f"{self.seconds:g} s"
        return f"{length} of random cases and programs, seed {self.selection.seed}"

    @property
    def outlook(self) -> str:
        return f"Checking: {self.scope}."

    @property
    def is_whole_suite(self) -> bool:
        return False

    def total(self) -> float:
        return self.seconds

    def done(self, tally: Tally) -> float:
        return tally.seconds

    def cases(self, start: int = 0, spent: float = 0.0) -> Iterator[Case | Program]:
        chosen, deadline = self.selection, monotonic() + self.seconds - spent
        kernels, checks = chosen.kernel_names(), chosen.check_names()
        if chosen.ids:
            found = (_NUMBER.fullmatch(id) for id in dict.fromkeys(chosen.ids))
            drawn = [self._drawn(int(match[1]), kernels, checks) for match in found if match]
            if unknown := set(chosen.ids).difference(case.id for case in drawn):
                raise ValueError(f"this seed and these filters draw no case {min(unknown)!r}")
            yield from drawn[start:]
            return
        for number in itertools.count(start) if spent < self.seconds else ():
            yield self._drawn(number, kernels, checks)
            if monotonic() >= deadline:
                return

    def _drawn(self, number: int, kernels: Sequence[str], checks: set[str]) -> Case | Program:
        chosen = self.selection
        make = Maker(random := np.random.default_rng([chosen.seed, number]), chosen.full)
        modes = [m for m in _MODES if MODES[m] in checks or (m == "jit" and "fused" in checks)]
        ways = ["single", *["around"] * bool(modes)]
        ways += ["free"] * bool(modes and not (chosen.kernels or chosen.families))
        for _ in range(_MAX_TRIES if kernels else 0):
            way, name = ways[random.integers(len(ways))], str(random.choice(kernels))
            mode = modes[random.integers(len(modes))] if modes else ""
            with contextlib.suppress(Unfit):
                if way == "free":
                    return replace(free_program(make, mode), id=f"program{number}")
                if (example := _example(name, make)) is None:
                    continue
                suitable = suitable_cases(f"{name}-draw{number}", example, MAX_ELEMENTS)
                if way == "single" and (some := [x for x in suitable if x.check in checks]):
                    return some[random.integers(len(some))]
                if way == "around" and _fits_a_program(example, [x.check for x in suitable], mode):
                    program = program_around(example, make, mode)
                    return replace(program, id=f"{name}-program{number}", kernel=name)
        raise ValueError("no case passes all of these filters")

    def run(self, case: Case | Program, backend: str) -> Result:
        """A declared failure excuses its kernel's draws, but none of those has to fail."""
        with tx.backend(backend):
            result = (
                attempt_program(case, backend)
                if isinstance(case, Program)
                else attempt(case, backend)
            )
        names = (
            [x.kernel.name for x in case.steps] if isinstance(case, Program) else [result.kernel]
        )
        for name in [] if result.ok else names:
            declared = as_declared(replace(result, case_id=f"{name}-draw-{result.check}"))
            if declared.ok:
                return replace(declared, case_id=case.id)
        return result

    def arguments(self, case: Case | Program) -> list[str]:
        chosen = self.selection
        filters = {"-k": chosen.kernels, "-f": chosen.families, "--check": chosen.checks}
        words = [
            word for flag, names in filters.items() if names for word in (flag, ",".join(names))
        ]
        return [
            "--explore=1",
            f"--seed={chosen.seed}",
            *["--full"] * chosen.full,
            *words,
            "--id",
            case.id,
        ]
