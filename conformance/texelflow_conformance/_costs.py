"""Roughly how long each kernel's cases take, to share out a run and to say how much is left."""

import functools
from collections.abc import Iterable

from texelflow.extend import KERNELS, HostKernel
from texelflow_conformance._entry import family_of

#: For one kernel, in seconds of a cold default level on llvmpipe. Other families take about 1.
_BY_FAMILY = {
    **dict.fromkeys(("conv", "matmul", "scan"), 3.5),
    "conv_backprop": 2,
    **dict.fromkeys(("binary", "shape", "slicing", "sort"), 0.6),
    **dict.fromkeys(("unary", "complex", "create"), 0.3),
}
_ON_THE_HOST = 0.1


@functools.cache
def _cost(kernel: str) -> float:
    on_host = kernel in KERNELS and issubclass(KERNELS[kernel], HostKernel)
    return _ON_THE_HOST if on_host else _BY_FAMILY.get(family_of(kernel), 1)


def cost_of(kernels: Iterable[str]) -> float:
    return sum(map(_cost, kernels))
