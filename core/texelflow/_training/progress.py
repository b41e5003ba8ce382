"""What `fit` prints."""

import numbers
import shutil
import sys
import time
from collections.abc import Mapping

from texelflow._base.text import printable
from texelflow._training.callbacks import Callback, Logs

# Each redraw waits for the device.
_SECONDS_BETWEEN_DRAWS = 0.25
_BAR_LENGTH = 20


def figures(logs: Mapping[str, float]) -> str:
    return "  ".join(
        f"{printable(name)} {value:.4g}"
        for name, value in logs.items()
        if isinstance(value, numbers.Real)
    )


class Progress(Callback):
    """A line for each epoch. With `bar`, the line is redrawn as the epoch goes."""

    def __init__(self, bar: bool) -> None:
        self._bar = bar
        self._width = 0

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        last = str(self.params["epochs"])
        self._title = f"Epoch {epoch + 1:{len(last)}}/{last}"
        self._started = self._drawn = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Mapping[str, float]) -> None:
        if not self._bar or time.monotonic() - self._drawn < _SECONDS_BETWEEN_DRAWS:
            return
        steps, shown = self.params["steps"], figures(logs)
        self._drawn = time.monotonic()
        place = f"batch {batch + 1}"
        if steps:
            left = (self._drawn - self._started) * (steps / (batch + 1) - 1)
            bar = "=" * (_BAR_LENGTH * (batch + 1) // steps)
            place = f"[{bar:{_BAR_LENGTH}}] {batch + 1}/{steps}  {left:.0f} s left"
        # A line that wraps could not be drawn over.
        self._draw(f"{self._title}  {place}  {shown}"[: shutil.get_terminal_size().columns - 1])

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.clear()
        seconds = time.monotonic() - self._started
        print(f"{self._title}  {seconds:.1f} s  {figures(logs)}", flush=True)

    def clear(self) -> None:
        if self._width:
            self._draw("")

    def _draw(self, line: str) -> None:
        print(f"\r{line:{self._width}}", end="\r", flush=True)
        self._width = len(line)


def can_redraw() -> bool:
    """Whether the output is a terminal or a notebook, and not a log file."""
    return sys.stdout is not None and (sys.stdout.isatty() or "ipykernel" in sys.modules)
