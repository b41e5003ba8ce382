"""Turns what users pass as data into arrays of the five tensor dtypes."""

from typing import Any

import numpy as np

from texelflow._base.spec import NUMPY_DTYPES, Array, DType, as_dtype

_INT32 = np.iinfo(np.int32)


def frozen_copy(value: Any, dtype: DType | None = None) -> Array:
    """A read-only, C-ordered copy of `value`, in `dtype` or else in the dtype that fits it."""
    array = _as_array(value)
    given = as_dtype(array.dtype)
    dtype = dtype or given
    if (given == "string") != (dtype == "string") and array.size:
        raise TypeError(f"cannot make a {dtype} tensor from {given} values")
    if dtype == "string":
        # From the original items, since numpy's text dtypes drop trailing NUL characters.
        items = np.asarray(value, dtype=object)
        copy = np.empty(items.shape, object)
        copy.reshape(-1)[:] = [_as_bytes(item) for item in items.flat]
    else:
        if given == "complex64" and dtype in ("int32", "float32"):
            array = array.real
        if dtype == "int32" and not np.can_cast(array.dtype, np.int32):
            _require_int32_range(array)
        with np.errstate(over="ignore"):
            copy = array.astype(NUMPY_DTYPES[dtype], order="C")
    copy.flags.writeable = False
    return copy


def _as_array(value: Any) -> Array:
    if type(value) is not np.ndarray and hasattr(value, "mask") and np.ma.is_masked(value):
        raise ValueError("a tensor cannot hold a masked array's gaps; use its filled() method")
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError("cannot make a tensor from lists of unequal lengths") from None
    if array.dtype == np.float64 and isinstance(value, list | tuple) and _only_integers(value):
        array = np.asarray(value, object)  # numpy makes floats of those that span int64 and uint64.
    numbers = (int, float, np.number, np.bool_)
    if array.dtype == object and array.size and all(isinstance(v, numbers) for v in array.flat):
        whole, array = _only_integers(array.tolist()), np.array(array.tolist())
        if array.dtype == object or (whole and array.dtype.kind == "f"):
            raise ValueError("an integer does not fit in int32; pass it as a float")
    return array


def _only_integers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_only_integers, value))
    return isinstance(value, int)


def _require_int32_range(array: Array) -> None:
    for extreme in (array.min(initial=0).item(), array.max(initial=0).item()):
        if not _INT32.min - 1 < extreme < _INT32.max + 1:
            raise ValueError(f"{extreme} does not fit in int32; pass dtype='float32' to round it")


def _as_bytes(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes):
        return bytes(item)
    raise TypeError(f"tensors hold all numbers or all strings, and cannot hold {item!r:.60}")
