"""Times and memory. Every timed run ends with its result on the host."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from texelflow._base.spec import Array
from texelflow._cli.bench.libraries import Numpy, Texelflow
from texelflow._cli.bench.workloads import Workload
from texelflow._runtime.context import get_backend
from texelflow._runtime.memory import clear_caches, memory
from texelflow._tools.compare.difference import difference

GROWTH = 10
#: Of a result against numpy's.
TOLERANCE = 1e-3
_TINY_OPS = 200


def _times(run: Callable[[], object], seconds: float) -> Iterator[float]:
    """Milliseconds for each of at least three runs."""
    end, count = time.perf_counter() + seconds, 0
    while (start := time.perf_counter()) < end or count < 3:
        run()
        count += 1
        yield (time.perf_counter() - start) * 1e3


def prepared(library: Numpy, workload: Workload, scale: int = 1) -> Callable[[], list[Array]]:
    inputs, weights = ([library.put(x) for x in xs] for xs in workload.arrays(scale))
    function = library.compile(lambda *xs: workload.function(library, *xs, *weights))

    def run() -> list[Array]:
        result = function(*inputs)
        return [library.get(y) for y in (result if isinstance(result, list) else [result])]

    return run


def worst_error(results: list[Array], expected: list[Array]) -> float:
    pairs = zip(results, expected, strict=True)
    return min(max(difference(*pair).error for pair in pairs), sys.float_info.max)


def speed(library: Numpy, workload: Workload, seconds: float, scale: int = 1) -> dict[str, Any]:
    """The first run, the median of later ones, and the error against numpy."""
    clear_caches()
    run, start = prepared(library, workload, scale), time.perf_counter()
    results = run()
    first = (time.perf_counter() - start) * 1e3
    error = worst_error(results, prepared(Numpy(), workload, scale)())
    return {"first_ms": first, "median_ms": statistics.median(_times(run, seconds)), "error": error}


def _device_bytes() -> int:
    held = memory()[get_backend()]
    return sum(held.get(f"bytes_{kind}", 0) for kind in ("in_use", "working", "pooled"))


def _footprint(library: Numpy, workload: Workload, seconds: float, scale: int) -> dict[str, Any]:
    timed = speed(library, workload, seconds, scale)
    clear_caches()
    run, before = prepared(library, workload, scale), _device_bytes()
    tracemalloc.start()
    try:
        run()
        host = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return {**timed, "host_bytes": host, "device_bytes": _device_bytes() - before}


def growth(workload: Workload, seconds: float) -> dict[str, Any]:
    """Costs at ten times the size. A ratio of 1 means that one grew as fast as the work."""
    usual, large = (_footprint(Texelflow(), workload, seconds, scale) for scale in (1, GROWTH))
    costs = ("median_ms", "host_bytes", "device_bytes")
    ratios = {c: large[c] / usual[c] / GROWTH if usual[c] else None for c in costs}
    return {**large, "ratio_to_work": ratios}


def tiny_op_us(library: Numpy, seconds: float) -> float:
    """One eager addition of four elements, out of a chain that is read back at its end."""
    x = library.put(np.ones(4, np.float32))

    def chain() -> None:
        y = x
        for _ in range(_TINY_OPS):
            y = y + x
        library.get(y)

    return statistics.median(_times(chain, seconds)) * 1e3 / _TINY_OPS


def import_ms(module: str) -> float:
    """The best of three fresh interpreters."""
    code = f"from time import perf_counter as now; t = now(); import {module}; print(now() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3)) * 1e3
