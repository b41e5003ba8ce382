"""Tells core's own code from its callers'."""

import sys


def in_package(module: object) -> bool:
    """Whether this is the name of one of core's modules."""
    return str(module).partition(".")[0] == "texelflow"


def callers_level() -> int:
    """The `stacklevel` of the nearest code outside core."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back is not None and in_package(frame.f_globals.get("__name__")):
        level, frame = level + 1, frame.f_back
    return level
