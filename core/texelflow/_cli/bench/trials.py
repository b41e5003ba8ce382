"""Finds a backend's fastest settings, and the fastest backend, among those that are right."""

import functools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from texelflow._base.spec import Array
from texelflow._cli.bench.libraries import Numpy, Texelflow
from texelflow._cli.bench.measure import TOLERANCE, prepared, worst_error
from texelflow._cli.bench.workloads import WORKLOADS
from texelflow._runtime.backend import Backend, Tunable
from texelflow._runtime.context import changed_context
from texelflow._runtime.registry import self_test_fault

#: Each workload, and how many times larger it is on a GPU, which the usual size would not fill.
_SCALES = {"matmul": 8, "conv": 8, "depthwise": 4, "matrix-vector": 1, "mobile-network": 1}
# A smaller gain may be noise.
_WORTH_A_CHANGE = 0.96


@functools.cache
def _expected(workload: str, scale: int) -> list[Array]:
    return prepared(Numpy(), WORKLOADS[workload], scale)()


class Entrant:
    """A backend with the workloads compiled and checked."""

    def __init__(self, backend: Backend[Any], large: bool) -> None:
        self.backend, self.large = backend, large
        self._runs: list[Callable[[], list[Array]]] = []
        try:
            self.fault = self_test_fault(backend) or self._prepare()
        except (RuntimeError, MemoryError) as error:
            self.fault = str(error)

    def _prepare(self) -> str | None:
        with changed_context(backend=self.backend):
            for name, times in _SCALES.items():
                scale = times if self.large else 1
                self._runs.append(prepared(Texelflow(), WORKLOADS[name], scale))
                if (error := worst_error(self._runs[-1](), _expected(name, scale))) > TOLERANCE:
                    return f"{name} differs from numpy by {error:.1e}"
        return None

    def seconds(self) -> float:
        """The geometric mean of one run of each workload, with its read-back."""
        times = []
        with changed_context(backend=self.backend):
            for run in self._runs:
                start = time.perf_counter()
                run()
                times.append(time.perf_counter() - start)
        return statistics.geometric_mean(times)


class Trial(NamedTuple):
    label: str
    #: Against the best so far. None where one of the two is wrong.
    relative_time: float | None
    fault: str | None
    #: The best after this trial.
    best: Entrant


def duel(label: str, holder: Entrant, challenger: Entrant, until: float) -> Trial:
    """They take turns, since a machine's speed drifts."""
    if challenger.fault or holder.fault:
        return Trial(label, None, challenger.fault, holder if challenger.fault else challenger)
    ratios: list[float] = []
    while len(ratios) < 5 or time.monotonic() < until:
        ratios.append(challenger.seconds() / holder.seconds())
    ratio = statistics.median(ratios)
    return Trial(label, ratio, None, challenger if ratio < _WORTH_A_CHANGE else holder)


def changes(backend: Tunable[Any]) -> Sequence[tuple[str, int]]:
    return [(setting, x) for setting, (_, *others) in backend.choices().items() for x in others]


def search(usual: Entrant, deadline: Callable[[], float]) -> Iterator[Trial]:
    """Tries each change once, on top of the best so far."""
    best, backend = usual, usual.backend
    assert isinstance(backend, Tunable)
    for setting, value in changes(backend):
        assert isinstance(best.backend, Tunable)
        until, challenger = deadline(), Entrant(best.backend.variant({setting: value}), best.large)
        trial = duel(f"{backend.name} {setting}={value}", best, challenger, until)
        best = trial.best
        yield trial
