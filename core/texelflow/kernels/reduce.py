"""Kernels that combine the elements along axes."""

from typing import ClassVar

from texelflow._base.dtypes import INEXACT, NUMERIC, REAL, DType
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Shape, Spec, normalize_axes, normalize_axis, splice

#: One axis or several. None is every axis, and () is none.
Axes = int | tuple[int, ...] | None


class Reduction(Kernel, abstract=True):
    """The axes that `axes` gives are dropped or, with `keep_dims`, left at length 1."""

    traits = Trait.COPIES
    accepts: ClassVar[tuple[DType, ...]] = REAL
    #: Whether there is an answer for no elements at all.
    has_identity: ClassVar[bool] = True

    keep_dims: bool = False

    def axes(self, ndim: int) -> Shape:
        """The reduced axes, sorted and non-negative."""
        raise NotImplementedError

    def kept_shape(self, shape: Shape) -> Shape:
        """`shape` with each reduced axis at length 1."""
        axes = self.axes(len(shape))
        return tuple(1 if axis in axes else length for axis, length in enumerate(shape))

    def infer(self, x: Spec) -> Spec:
        axes = self.axes(x.require(*self.accepts).ndim)
        if not self.has_identity:
            _require_elements(x, axes)
        if self.keep_dims:
            return x.with_shape(self.kept_shape(x.shape))
        return x.with_shape(length for axis, length in enumerate(x.shape) if axis not in axes)


def _require_elements(x: Spec, axes: Shape) -> None:
    if any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(f"there is nothing to choose from along the axes {list(axes)}")


class _AlongAxis(Reduction, abstract=True):
    axis: Axes = None

    def axes(self, ndim: int) -> Shape:
        return normalize_axes(self.axis, ndim)


class Sum(_AlongAxis):
    """The sum; 0 over an empty axis."""

    traits = Trait.COPIES | Trait.SUMS
    accepts = NUMERIC
    widen = {"x": "int32"}


class Mean(_AlongAxis):
    """The mean; NaN over an empty axis."""

    traits = Trait.COPIES | Trait.SUMS
    accepts = INEXACT
    widen = {"x": "float32"}


class Prod(_AlongAxis):
    """The product; 1 over an empty axis."""

    widen = {"x": "int32"}


class Min(_AlongAxis):
    """The smallest element. NaN passes through."""

    has_identity = False


class Max(Reduction):
    """The largest element. NaN passes through. No reduced axis is empty."""

    has_identity = False

    reduction_indices: Axes = None

    def axes(self, ndim: int) -> Shape:
        return normalize_axes(self.reduction_indices, ndim)


class All(_AlongAxis):
    """True if every element is."""

    accepts = ("bool",)


class Any(_AlongAxis):
    """True if any element is."""

    accepts = ("bool",)


class ArgReduction(Kernel, abstract=True):
    """The index of an extreme. The lowest wins a tie, and NaN beats every number."""

    widen = {"x": "int32"}

    axis: int = 0

    def infer(self, x: Spec) -> Spec:
        axis = normalize_axis(self.axis, x.require(*REAL).ndim)
        _require_elements(x, (axis,))
        return Spec(splice(x.shape, axis), "int32")


class ArgMax(ArgReduction):
    """The index of the largest element."""


class ArgMin(ArgReduction):
    """The index of the smallest element."""
