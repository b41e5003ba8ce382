"""Types for argparse, which refuse a bad value before any work is done."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path


def at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be {least} or more, got {text}")
        return int(text)

    return integer


def number(text: str) -> float:
    if not math.isfinite(float(text)):
        raise argparse.ArgumentTypeError(f"must be finite, got {text}")
    return float(text)


def positive(text: str) -> float:
    if number(text) <= 0:
        raise argparse.ArgumentTypeError(f"must be above 0, got {text}")
    return float(text)


def named_length(text: str) -> tuple[str, int]:
    name, equals, length = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"must be NAME=N, got {text}")
    return name, at_least(0)(length)


def new_file(text: str) -> Path:
    path = Path(text)
    if path.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is a folder")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {str(path.parent)!r}")
    return path
