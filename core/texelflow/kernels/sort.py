"""Kernels that order the last axis, or search it. NaN is the largest value, and -0.0 equals 0.0."""

from typing import Literal

from texelflow._base.dtypes import REAL
from texelflow._base.kernel import Kernel
from texelflow._base.spec import Spec, same_dtype


class TopK(Kernel):
    """The k largest elements and their indices, largest first. The lowest index wins a tie.

    NaN is the largest value, and -0.0 ties with 0.0. Without `sorted`, a backend may give them in
    any order.
    """

    widen = {"x": "int32"}
    several_outputs = True

    k: int = 1
    sorted: bool = True

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        *outer, length = x.require(*REAL, min_ndim=1).shape
        if not 0 <= self.k <= length:
            raise ValueError(f"k must be from 0 to the last axis's length {length}, got {self.k}")
        values = x.with_shape((*outer, self.k))
        return values, values.with_dtype("int32")


class Search(Kernel, abstract=True):
    """Where each value belongs in its own row of an ascending sequence."""

    inputs = ("sorted_sequence", "values")

    @property
    def after_equals(self) -> bool:
        """Whether a value goes after the elements that equal it."""
        raise NotImplementedError

    def infer(self, sorted_sequence: Spec, values: Spec) -> Spec:
        same_dtype(sorted_sequence.require(*REAL, min_ndim=1), values.require(min_ndim=1))
        if sorted_sequence.shape[:-1] != values.shape[:-1]:
            raise ValueError("the sequence and the values must agree in all axes but the last")
        return values.with_dtype("int32")


class SearchSorted(Search):
    """The first or the last position that keeps the order, by `side`."""

    side: Literal["left", "right"] = "left"

    @property
    def after_equals(self) -> bool:
        return self.side == "right"


class LowerBound(Search):
    """The first position that keeps the order."""

    after_equals = False


class UpperBound(Search):
    """The last position that keeps the order."""

    after_equals = True
