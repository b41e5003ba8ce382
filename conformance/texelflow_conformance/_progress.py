"""How far a backend has got, and how long the rest is likely to take at its pace so far."""

import math

from texelflow_conformance._runner import Result
from texelflow_conformance._source import Source, Tally

#: Seconds until the first estimate. Each wait for a line is twice the last, up to a limit.
_FIRST_WAIT, _LONGEST_WAIT = 2.0, 30.0


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 90 else f"{round(seconds / 60)} min"


class Pace:
    """Its clock starts with the first result, which leaves the backend's start-up out."""

    def __init__(self, source: Source) -> None:
        self.source, self.total, self._tally = source, source.total(), Tally()
        self._began: float | None = None
        self._wait = self._due = _FIRST_WAIT

    @property
    def done(self) -> float:
        return min(self.source.done(self._tally), self.total)

    def add(self, result: Result, now: float) -> bool:
        """Count a result, and say whether a line of progress is due."""
        tally, self._began = self._tally, now if self._began is None else self._began
        tally.cases += 1
        tally.failed += not result.ok
        tally.kernels[result.kernel] = None
        tally.seconds = now - self._began
        # The first line waits a while for something to estimate from.
        if tally.seconds < self._due + _LONGEST_WAIT * (not self.done):
            return False
        self._wait = min(2 * self._wait, _LONGEST_WAIT)
        self._due = tally.seconds + self._wait
        return True

    def _left(self) -> str:
        """A range, since kernels differ widely in cost. It narrows as more have been timed."""
        done, seconds = self.done, self._tally.seconds
        if self.source.unit == "seconds":
            return _duration(self.total - done)
        if not done or seconds < _FIRST_WAIT:
            return ""
        likely = seconds * max(0, 1 / self.source.share_done(self._tally) - 1)
        doubt = 1.3 + 3 / math.sqrt(done)
        return " to ".join(dict.fromkeys(map(_duration, (likely / doubt, likely * doubt))))

    @property
    def note(self) -> str:
        tally, left = self._tally, self._left()
        counts = f"{tally.cases - tally.failed} ok, {tally.failed} failed"
        return f"{self.source.unit}; {counts}" + f"; about {left} left" * bool(left)

    def __str__(self) -> str:
        return f"{self.done:.0f} of {self.total:.0f} {self.note}"
