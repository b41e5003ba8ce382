"""Dtypes, shapes, and the checks that kernel declarations share."""

import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = Literal["bool", "int32", "float32", "complex64", "string"]

REAL: tuple[DType, ...] = ("int32", "float32")
NUMERIC: tuple[DType, ...] = (*REAL, "complex64")
NUMPY_DTYPES: dict[DType, np.dtype[Any]] = {
    "bool": np.dtype(np.bool_),
    "int32": np.dtype(np.int32),
    "float32": np.dtype(np.float32),
    "complex64": np.dtype(np.complex64),
    "string": np.dtype(object),
}
_PROMOTION_ORDER: tuple[DType, ...] = ("bool", *NUMERIC)
_BY_NUMPY_KIND: dict[str, DType] = {
    "b": "bool",
    "i": "int32",
    "u": "int32",
    "f": "float32",
    "c": "complex64",
    "S": "string",
    "U": "string",
    "T": "string",
    "O": "string",
}


class Spec(NamedTuple):
    """All that is known of a tensor without its values."""

    shape: Shape
    dtype: DType

    @staticmethod
    def of(array: Array) -> "Spec":
        return Spec(array.shape, _BY_NUMPY_KIND[array.dtype.kind])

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
            raise TypeError(
                f"expected {' or '.join(dtypes)}, got {self}{remedy(self.dtype, *dtypes)}"
            )
        if ndim is not None and self.ndim != ndim:
            raise ValueError(f"expected rank {ndim}, got {self}")
        if self.ndim < min_ndim:
            raise ValueError(f"expected rank {min_ndim} or more, got {self}")
        return self

    def __repr__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


def as_dtype(dtype: npt.DTypeLike) -> DType:
    """The dtype that holds values of `dtype`: wider ones are narrowed."""
    if isinstance(dtype, str) and dtype in NUMPY_DTYPES:
        return dtype
    kind = np.dtype(dtype).kind
    if kind not in _BY_NUMPY_KIND:
        raise TypeError(f"tensors cannot hold {np.dtype(dtype)}; use {', '.join(NUMPY_DTYPES)}")
    return _BY_NUMPY_KIND[kind]


def promote(*dtypes: DType) -> DType:
    """The first of bool, int32, float32 and complex64 that holds all of `dtypes`."""
    if not dtypes:
        raise ValueError("at least one tensor is needed")
    if len(set(dtypes)) == 1:
        return dtypes[0]
    if "string" in dtypes:
        raise TypeError("strings cannot be combined with numbers")
    return max(dtypes, key=_PROMOTION_ORDER.index)


def remedy(given: DType, *accepted: DType) -> str:
    """The end of a message: how to get an accepted dtype. It names no cast that drops a part."""
    numeric = [dtype for dtype in _PROMOTION_ORDER if dtype in accepted]
    if given == "string" or not numeric:
        return ""
    if wider := [dtype for dtype in numeric if promote(given, dtype) == dtype]:
        return f"; convert it with astype({wider[0]!r})"
    if numeric == ["bool"]:
        return "; compare it, as in x != 0"
    if given == "complex64":
        return "; write this in terms of its parts, tx.real(x) and tx.imag(x)"
    return "; if it stands for whole numbers, pass tx.round(x).astype('int32')"


def same_dtype(first: Spec, *others: Spec) -> DType:
    for other in others:
        if other.dtype != first.dtype:
            pair, advice = (first.dtype, other.dtype), ""
            if "string" not in pair:
                advice = f"; convert both with astype({promote(*pair)!r})"
            raise TypeError(f"dtypes {first.dtype} and {other.dtype} differ{advice}")
    return first.dtype


def require_cotangent(dy: Spec, y: Spec) -> None:
    """Raise unless a gradient kernel's `dy` fits the result `y` of its forward kernel."""
    if dy.require("float32").shape != y.shape:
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
