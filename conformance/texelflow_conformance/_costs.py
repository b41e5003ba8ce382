"""Roughly how long each kernel's cases take, to share out a run and to say how much is left."""

import functools
from collections.abc import Iterable

from texelflow.extend import KERNELS, HostKernel
from texelflow_conformance._entry import family_of

#: A cold `texelflow conformance -b cpu -b webgl -f FAMILY` on llvmpipe, in seconds for each kernel.
#: Other families take about 1.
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


@functools.lru_cache(maxsize=8)  # A bar asks after every case.
def share_done(begun: tuple[str, ...], chosen: tuple[str, ...]) -> float:
    """The kernels that are running count as half done: the latest, and one in each open family."""
    open_families = set(map(family_of, set(chosen).difference(begun)))
    running = {family: kernel for kernel in begun if (family := family_of(kernel)) in open_families}
    return (cost_of(begun) - cost_of({*running.values(), *begun[-1:]}) / 2) / cost_of(chosen)
