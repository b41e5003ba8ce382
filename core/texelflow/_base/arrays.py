"""Turns what users pass as data into arrays of tensors' dtypes."""

from typing import Any

import numpy as np

from texelflow._base.dlpack import from_dlpack
from texelflow._base.dtypes import (
    COMPLEXES,
    DTYPES,
    INEXACT,
    INTEGERS,
    NUMPY_DTYPES,
    REAL,
    DType,
    exact_dtype,
)
from texelflow._base.spec import Array


def frozen_copy(value: Any, dtype: DType | None = None) -> Array:
    """A read-only, C-ordered copy of `value`, in `dtype` or else in the basic dtype of its kind."""
    if type(value) is np.ndarray and value.dtype.type is np.float32 and dtype in (None, "float32"):
        return _frozen(value.astype(np.float32, order="C"))
    array = _as_array(value, dtype)
    given = DTYPES[exact_dtype(array.dtype)].narrowed
    dtype = dtype or given
    if (given == "string") != (dtype == "string") and array.size:
        raise TypeError(f"cannot make a {dtype} tensor from {given} values")
    if dtype == "string":
        # From the original items, since numpy's text dtypes drop trailing NUL characters.
        items = np.asarray(value, dtype=object)
        copy = np.empty(items.shape, object)
        copy.reshape(-1)[:] = [_as_bytes(item) for item in items.flat]
    else:
        if given in COMPLEXES and dtype in REAL:
            array = array.real
        if dtype in INTEGERS and not np.can_cast(array.dtype, dtype):
            require_fit(dtype, array.min(initial=0).item(), array.max(initial=0).item())
        with np.errstate(over="ignore"):
            copy = array.astype(NUMPY_DTYPES[dtype], order="C")
    return _frozen(copy)


def _frozen(array: Array) -> Array:
    array.setflags(write=False)
    return array


def _as_array(value: Any, dtype: DType | None = None) -> Array:
    if type(value) is not np.ndarray and hasattr(value, "mask") and np.ma.is_masked(value):
        raise ValueError("a tensor cannot hold a masked array's gaps; use its filled() method")
    if hasattr(value, "__dlpack__") and not _converts_itself(value):
        return from_dlpack(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError("cannot make a tensor from lists of unequal lengths") from None
    integers = (int, np.integer) if dtype in INTEGERS else (int,)
    if array.dtype == np.float64 and _only(integers, value):
        array = np.asarray(value, object)  # numpy makes floats of those that span int64 and uint64.
    numbers = (int, float, np.number, np.bool_)
    if array.dtype == object and array.size and all(isinstance(v, numbers) for v in array.flat):
        whole, items = _only(integers, array.tolist()), array.ravel()
        if whole and dtype in INTEGERS:
            require_fit(dtype, int(min(items)), int(max(items)))
            return array.astype(dtype)
        array = np.array(array.tolist())
        if dtype in INEXACT and all(abs(v) < 2**1023 for v in items if isinstance(v, int)):
            return array.astype(float)
        if array.dtype == object or (whole and array.dtype.kind == "f"):
            raise ValueError("an integer does not fit in int32; pass it as a float")
    return array


def _converts_itself(value: Any) -> bool:
    """PyTorch has `__array__`, but not for its bfloat16."""
    dtype = getattr(value, "dtype", None)
    return hasattr(value, "__array__") and (
        isinstance(dtype, np.dtype) or "bfloat16" not in str(dtype)
    )


def _only(kinds: tuple[type, ...], value: Any) -> bool:
    """Whether a value, or every item of nested lists, has one of these types."""
    if isinstance(value, list | tuple | range):
        return bool(value) and all(_only(kinds, item) for item in value)
    return isinstance(value, kinds)


def _holds_arrays(value: Any) -> bool:
    """Whether nested lists hold an array or one of numpy's scalars."""
    if not isinstance(value, list | tuple):
        return hasattr(value, "dtype")
    return not set(map(type, value)) <= {bool, int, float} and any(map(_holds_arrays, value))


def require_fit(dtype: DType, *values: float) -> None:
    """Raise unless an integer dtype holds these values, once they are truncated."""
    info = DTYPES[dtype]
    for value in values:
        if not info.min - 1 < value < info.max + 1:
            raise ValueError(
                f"{value} does not fit in {dtype}; pass dtype='float32' to round it, or use a "
                "longer dtype within `with tx.all_dtypes():`"
            )


def own_dtype(value: Any) -> DType:
    """The dtype of a value within `all_dtypes`: an array's own, or a basic one that fits."""
    if hasattr(value, "dtype") or hasattr(value, "__dlpack__"):
        return exact_dtype(_as_array(value).dtype)
    typed = _holds_arrays(value)
    # numpy makes floats of a uint64 beside Python's integers.
    if _only((int, np.integer), value) and (not typed or _as_array(value).dtype.kind == "f"):
        items = np.asarray(value, object).ravel()
        for name in ("int32", "int64", "uint64"):
            if DTYPES[name].min <= min(items) and max(items) <= DTYPES[name].max:
                return "bool" if np.asarray(value).dtype == bool else name
    dtype = exact_dtype(_as_array(value).dtype)
    return dtype if typed else DTYPES[dtype].narrowed


def lossless_dtype(value: Any) -> DType:
    """As `own_dtype`, but Python's floats keep their 64 bits."""
    own = own_dtype(value)
    return exact_dtype(_as_array(value).dtype) if own in INEXACT else own


def _as_bytes(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes):
        return bytes(item)
    raise TypeError(f"tensors hold all numbers or all strings, and cannot hold {item!r:.60}")
