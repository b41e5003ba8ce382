"""Tools that watch each kernel. While one is on, `jit` runs eagerly, so nothing is fused."""

import contextlib
import inspect
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from texelflow._base.kernel import Kernel
from texelflow._base.text import printable, table
from texelflow._runtime.context import ORIGIN, Tensors, active_backend, intercept
from texelflow._runtime.tensor import Tensor


def current_origin() -> str:
    """The graph node or layer that is running, else the nearest line of the user's code."""
    if (name := ORIGIN.get()) is not None:
        return name
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").partition(".")[0] != "texelflow":
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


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


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Measure the time, shader passes and output bytes of each kernel in a `with` block.

    It waits for the device around every kernel. A first call includes compiling and uploading.
    """
    result = Profile()

    def measure(kernel: Kernel, inputs: Tensors, proceed: Callable[[], Tensors]) -> Tensors:
        backend = active_backend()
        backend.synchronize()
        passes, start = backend.counters().get("passes", 0), time.perf_counter()
        outputs = proceed()
        backend.synchronize()
        cost = result.kernels.setdefault(kernel.name, KernelCost())
        cost.seconds += time.perf_counter() - start
        cost.calls += 1
        cost.passes += backend.counters().get("passes", 0) - passes
        cost.bytes += sum(y.size * y.dtype.itemsize for y in outputs)
        return outputs

    with intercept(measure):
        yield result


def _nan_count(x: Tensor) -> int:
    return int(np.isnan(x._read()).sum()) if x.dtype.kind in "fc" and not x._traced else 0


def debug_nans() -> contextlib.AbstractContextManager[None]:
    """Within a `with` block, raise FloatingPointError at the first kernel that gives a NaN.

    Every result is read back from the device, which is slow.
    """

    def check(kernel: Kernel, inputs: Tensors, proceed: Callable[[], Tensors]) -> Tensors:
        outputs = proceed()
        if count := sum(map(_nan_count, outputs)):
            cause = (
                "an input already held NaN"
                if any(map(_nan_count, inputs))
                else "its inputs held none"
            )
            raise FloatingPointError(
                f"{kernel} on {[x.spec for x in inputs]} gave {count} NaN "
                f"at {printable(current_origin())}; {cause}"
            )
        return outputs

    return intercept(check)
