"""Kernels that find distinct values, and the shape that two shapes share."""

import numpy as np

from texelflow._base.dtypes import INTEGERS
from texelflow._base.kernel import HostKernel
from texelflow._base.spec import Array, Spec, normalize_axis, same_dtype
from texelflow.kernels._values import first_places, slice_ranks


class Unique(HostKernel):
    """Gives the distinct slices along an axis in first-seen order, and which one each slice is."""

    several_outputs = True

    axis: int = 0

    def infer(self, x: Spec) -> tuple[()]:
        normalize_axis(self.axis, x.ndim)
        return ()

    def compute(self, x: Array) -> tuple[Array, Array]:
        ranks = slice_ranks(x, self.axis)
        first = first_places(ranks)
        return x.take(np.sort(first), self.axis), first.argsort().argsort()[ranks].astype(np.int32)


class BroadcastArgs(HostKernel):
    """Gives the shape that two shapes broadcast to. -1 is a length like any other."""

    inputs = ("s0", "s1")

    def infer(self, s0: Spec, s1: Spec) -> tuple[()]:
        same_dtype(s0.require(*INTEGERS, ndim=1), s1.require(*INTEGERS, ndim=1))
        return ()

    def compute(self, s0: Array, s1: Array) -> Array:
        rank = max(len(s0), len(s1))
        a, b = (np.pad(shape, (rank - len(shape), 0), constant_values=1) for shape in (s0, s1))
        if np.any((a != b) & (a != 1) & (b != 1) | (np.minimum(a, b) < -1)):
            raise ValueError(f"shapes {s0.tolist()} and {s1.tolist()} do not broadcast")
        return np.where(a == 1, b, a)
