"""Kernels that keep a running total along an axis."""

from typing import ClassVar

from texelflow._base.dtypes import NUMERIC
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Spec, normalize_axis


class Scan(Kernel, abstract=True):
    """`exclusive` leaves each element out of its own total, and `reverse` starts from the end."""

    widen = {"x": "int32"}
    #: The total of no elements.
    identity: ClassVar[int]

    axis: int = 0
    exclusive: bool = False
    reverse: bool = False

    def infer(self, x: Spec) -> Spec:
        normalize_axis(self.axis, x.require(*NUMERIC).ndim)
        return x


class Cumsum(Scan):
    """The running sum along `axis`.

    No element affects the sums before it, so an exclusive sum is not the inclusive one less x.
    """

    traits = Trait.SUMS
    identity = 0


class Cumprod(Scan):
    """The running product."""

    identity = 1
