"""Shapes, specs, and the checks that kernel declarations share."""

import contextlib
import math
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from texelflow._base.dtypes import (
    BASIC,
    COMPLEXES,
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMERIC,
    DType,
    Kind,
    at_least,
    exact_dtype,
    promote,
)

Array: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


class Spec(NamedTuple):
    """All that is known of a tensor without its values."""

    shape: Shape
    dtype: DType

    @staticmethod
    def of(array: Array) -> "Spec":
        """With the dtype narrowed, as `tx.tensor` does by default."""
        return Spec(array.shape, DTYPES[exact_dtype(array.dtype)].narrowed)

    @staticmethod
    def exactly(array: Array) -> "Spec":
        return Spec(array.shape, exact_dtype(array.dtype))

    @property
    def kind(self) -> Kind:
        """One of bool, integer, float, complex and string."""
        return DTYPES[self.dtype].kind

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def with_shape(self, shape: Iterable[int]) -> "Spec":
        return Spec(tuple(shape), self.dtype)

    def with_dtype(self, dtype: DType) -> "Spec":
        return Spec(self.shape, dtype)

    def require(self, *dtypes: DType, ndim: int | None = None, min_ndim: int = 0) -> "Spec":
        """Return this spec if it has one of `dtypes` (any, if none is given) and a fitting rank."""
        if dtypes and self.dtype not in dtypes:
            raise TypeError(f"expected {_named(dtypes)}, got {self}{remedy(self.dtype, *dtypes)}")
        if ndim is not None and self.ndim != ndim:
            raise ValueError(f"expected rank {ndim}, got {self}")
        if self.ndim < min_ndim:
            raise ValueError(f"expected rank {min_ndim} or more, got {self}")
        return self

    def __repr__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


def _named(dtypes: tuple[DType, ...]) -> str:
    """A whole kind is named by its default."""
    kinds = (INTEGERS, FLOATS, COMPLEXES)
    implied = {name for kind in kinds if set(kind) <= set(dtypes) for name in kind[1:]}
    return " or ".join(name for name in dtypes if name not in implied)


def remedy(given: DType, *accepted: DType) -> str:
    """The end of a message: how to get an accepted dtype. It names no cast that drops a part."""
    numeric = [dtype for dtype in ("bool", *NUMERIC) if dtype in accepted]
    kind = DTYPES[given].kind
    if kind == "string" or not numeric:
        return ""
    if wider := [x for x in numeric if x in BASIC and at_least(x, given) == x]:
        return f"; convert it with astype({wider[0]!r})"
    if numeric == ["bool"]:
        return "; compare it, as in x != 0"
    if kind == "complex":
        return "; write this in terms of its parts, tx.real(x) and tx.imag(x)"
    return "; if it stands for whole numbers, pass tx.round(x).astype('int32')"


def same_dtype(first: Spec, *others: Spec) -> DType:
    for other in others:
        if other.dtype != first.dtype:
            pair, advice = (first.dtype, other.dtype), ""
            with contextlib.suppress(TypeError):
                advice = f"; convert both with astype({promote(*pair)!r})"
            raise TypeError(f"dtypes {first.dtype} and {other.dtype} differ{advice}")
    return first.dtype


def require_cotangent(dy: Spec, y: Spec) -> None:
    """Raise unless a gradient kernel's `dy` fits the result `y` of its forward kernel."""
    if dy.require(*FLOATS).shape != y.shape:
        raise ValueError(f"the forward kernel gives shape {list(y.shape)}, but dy is {dy}")


def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise ValueError(f"shapes {listed} do not broadcast") from None


def checked_shape(shape: Shape) -> Shape:
    if any(length < 0 for length in shape):
        raise ValueError(f"shape {list(shape)} has a negative length")
    return shape


def normalize_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis {axis} is out of range for rank {ndim}")
    return axis % ndim


def normalize_axes(axes: int | Iterable[int] | None, ndim: int) -> Shape:
    """Sorted, non-negative axes. None stands for all of them."""
    if axes is None:
        return tuple(range(ndim))
    given = list(axes) if isinstance(axes, Iterable) else [axes]
    distinct = {normalize_axis(axis, ndim) for axis in given}
    if len(distinct) < len(given):
        raise ValueError(f"axes {given} name an axis twice")
    return tuple(sorted(distinct))


def splice(shape: Shape, axis: int, *lengths: int) -> Shape:
    """`shape` with the length at the non-negative `axis` replaced by `lengths`."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])
