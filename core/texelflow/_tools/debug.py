"""Finds the first kernel that gives a NaN, and the code that called it."""

import contextlib
import inspect
from collections.abc import Callable

import numpy as np

from texelflow._base.kernel import Kernel
from texelflow._base.text import printable
from texelflow._runtime.context import ORIGIN, Tensors, intercept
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
