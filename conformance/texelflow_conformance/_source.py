"""Where a run's cases come from: the suite's own list, unless a subclass has others."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from texelflow.extend import SavedCase
from texelflow_conformance._costs import share_done
from texelflow_conformance._runner import Result, run_case
from texelflow_conformance._selection import Selection
from texelflow_conformance._trial import kernel_of


@dataclass
class Tally:
    """What one backend has got through."""

    cases: int = 0
    failed: int = 0
    #: In the order in which they began.
    kernels: dict[str, None] = field(default_factory=dict)
    seconds: float = 0.0


@dataclass(frozen=True)
class Source:
    selection: Selection
    #: What progress is counted in.
    unit: ClassVar[str] = "kernels"

    @property
    def scope(self) -> str:
        """What a report says was run."""
        chosen = self.selection
        level = "full" if chosen.full else "default"
        level += " level" + ", hand-picked examples only" * chosen.quick
        return ", ".join(chosen.files) or f"{level}, seed {chosen.seed}"

    @property
    def outlook(self) -> str:
        """What a run says as it starts."""
        return f"Checking: {self.scope}. A few seconds of it will show how long it takes."

    @property
    def is_whole_suite(self) -> bool:
        return self.selection.is_whole

    @functools.cached_property
    def _kernels(self) -> tuple[str, ...]:
        return tuple(self.selection.kernel_names())

    def total(self) -> float:
        return len(self._kernels)

    def done(self, tally: Tally) -> float:
        return max(0, len(tally.kernels) - 1)

    def share_done(self, tally: Tally) -> float:
        """Of the whole run's likely cost."""
        return share_done(tuple(tally.kernels), self._kernels)

    def cases(self, start: int = 0, spent: float = 0.0) -> Iterator[Any]:
        """The same in any process. Earlier ones got through `start` cases in `spent` seconds."""
        return itertools.islice(self.selection, start, None)

    def run(self, case: Any, backend: str) -> Result:
        return run_case(case, backend)

    def arguments(self, case: Any) -> list[str]:
        """Those with which the command runs this case alone."""
        chosen = self.selection
        if isinstance(case, SavedCase):
            return ["--cases", *chosen.files, "--id", case.id]
        level = ["--full"] * chosen.full + [f"--seed={chosen.seed}"] * bool(chosen.seed)
        return [*level, "-k", kernel_of(case), "--id", case.id]
