"""How calls are timed, and how two sides' results are judged. page.js times in the same way."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from inputs import Array

PLAN = {"warm_ups": 2, "least_calls": 6, "most_calls": 60, "enough_ms": 700}

# Takes the number of a feed, and gives every output on the host.
Call = Callable[[int], Sequence[Array]]


class CannotRun(Exception):
    """A side started, and then failed on the workload."""


@dataclass
class Timing:
    first_ms: float
    warm_ms: list[float]
    outputs: list[Array]  # Those of the first two warm calls, so of both feeds.
    setup: dict[str, str] = field(default_factory=dict)
    script_bytes: int | None = None


def measure(load: Callable[[], Call]) -> Timing:
    start = time.perf_counter()
    call = load()
    call(0)
    timing = Timing((time.perf_counter() - start) * 1e3, [], [])
    for turn in range(1, PLAN["warm_ups"]):
        call(turn % 2)
    for turn in range(PLAN["most_calls"]):
        enough = turn >= PLAN["least_calls"] and sum(timing.warm_ms) >= PLAN["enough_ms"]
        if enough and turn % 2 == 0:  # In pairs, since one feed may be more work than the other.
            break
        start = time.perf_counter()
        outputs = call(turn % 2)
        timing.warm_ms.append((time.perf_counter() - start) * 1e3)
        if turn < 2:
            timing.outputs += map(np.array, outputs)
    return timing


def difference(ours: Sequence[Array], theirs: Sequence[Array]) -> float:
    """The worst difference, as a share of its output's largest magnitude; NaN if either has one."""
    if not theirs or [a.size for a in ours] != [b.size for b in theirs]:
        return np.inf
    shares = [
        np.abs(a.ravel().astype(float) - b.ravel()).max() / max(float(np.abs(b).max()), 1e-30)
        for a, b in zip(ours, theirs, strict=True)
    ]
    return float(np.max(shares))


def judge(rounds: Sequence[tuple[Timing, Timing]], tolerance: float) -> dict[str, Any]:
    """A workload's entry in the results, from our timing and the peer's in each round."""
    worst = float(np.max([difference(ours.outputs, peer.outputs) for ours, peer in rounds]))
    if not worst <= tolerance:
        return {"failed": f"differs from the peer by {worst:.1e}, over {tolerance:.0e}"}
    entry: dict[str, Any] = {"difference": float(f"{worst:.1e}")}
    for side, timings in zip(("ours", "peer"), zip(*rounds, strict=True), strict=True):
        entry[side] = {
            "warm_ms": [round(statistics.median(timing.warm_ms), 3) for timing in timings],
            "first_ms": [round(timing.first_ms, 1) for timing in timings],
        }
    if size := rounds[0][0].script_bytes:
        entry["script_bytes"] = size
    return entry
