"""Where the time goes: by kernel, or by the passes that `jit` fuses them into."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from texelflow._base.dtypes import NUMPY_DTYPES
from texelflow._base.kernel import Kernel
from texelflow._base.spec import Spec
from texelflow._base.text import table
from texelflow._runtime.backend import Backend
from texelflow._runtime.context import Tensors, active_backend, changed_context, intercept
from texelflow._runtime.plan import Plan


@dataclass
class KernelCost:
    """The totals over all calls of one kernel."""

    calls: int = 0
    seconds: float = 0.0
    #: Shader passes; none on a backend that does not count them.
    passes: int = 0
    #: Of its outputs.
    bytes: int = 0


@dataclass
class Profile:
    """Printing it gives a table, slowest kernel first."""

    kernels: dict[str, KernelCost] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return sum(cost.seconds for cost in self.kernels.values())

    def __str__(self) -> str:
        slowest = sorted(self.kernels.items(), key=lambda item: -item[1].seconds)
        rows = [
            (n, c.calls, f"{c.seconds * 1e3:.2f}", c.passes, f"{c.bytes:,}") for n, c in slowest
        ]
        return table(("kernel", "calls", "ms", "passes", "bytes"), rows)


class _Stopwatch:
    def __init__(self, profile: Profile) -> None:
        self._kernels = profile.kernels

    def __call__(self, kernel: Kernel, inputs: Tensors, proceed: Callable[[], Tensors]) -> Tensors:
        lap = self._started(active_backend())
        outputs = proceed()
        lap(kernel.name, [y.spec for y in outputs])
        return outputs

    def time_plan(self, backend: Backend[Any], plan: Plan[Any], inputs: Sequence[Any]) -> Any:
        passes = iter(plan.passes(inputs))

        def after_each() -> None:
            done = next(passes)
            lap(f"{done.name} -> {', '.join(map(str, done.outputs))}", done.outputs)

        lap = self._started(backend)
        return plan(inputs, after_each)

    def _started(self, backend: Backend[Any]) -> Callable[[str, Sequence[Spec]], None]:
        """A function that books what has passed since its last call, or since now."""

        def reading() -> tuple[int, float]:
            backend.synchronize()
            return backend.counters().get("passes", 0), time.perf_counter()

        last = reading()

        def lap(name: str, outputs: Sequence[Spec]) -> None:
            nonlocal last
            (passes, start), last = last, reading()
            cost = self._kernels.setdefault(name, KernelCost())
            cost.calls += 1
            cost.passes += last[0] - passes
            cost.seconds += last[1] - start
            cost.bytes += sum(y.size * NUMPY_DTYPES[y.dtype].itemsize for y in outputs)

        return lap


@contextlib.contextmanager
def profile(*, fused: bool = False) -> Iterator[Profile]:
    """Measure the time, shader passes and output bytes of each kernel in a `with` block.

    Meanwhile `jit` runs eagerly or, with `fused`, as usual, and each of its passes is measured.
    It waits for the device around each one. A first call includes compiling and uploading.
    """
    result = Profile()
    stopwatch = _Stopwatch(result)
    with changed_context(stopwatch=stopwatch) if fused else intercept(stopwatch):
        yield result
