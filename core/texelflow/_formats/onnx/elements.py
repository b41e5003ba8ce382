"""ONNX's element types, and the dtypes that hold them."""

import functools
from typing import Any

import numpy as np

from texelflow._base.dtypes import NUMPY_DTYPES, DType, exact_dtype
from texelflow._base.extras import LazyExtra

onnx = LazyExtra("onnx", "onnx", "an ONNX model")
#: It comes with onnx, and knows the limits of the types that numpy lacks.
ml_dtypes = LazyExtra("ml_dtypes", "onnx", "an ONNX model")

FLOAT, UINT8, STRING, DOUBLE = 1, 2, 8, 11


def declared_dtype(code: int) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = onnx.helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise ValueError(f"{code} is no element type that onnx {onnx.__version__} knows") from None
    return dtype


def is_widened(dtype: np.dtype[Any]) -> bool:
    """Whether this is bfloat16, or a type of few bits, which no tensor has."""
    return str(dtype.type.__module__) == "ml_dtypes"


def holding(dtype: np.dtype[Any]) -> DType:
    if not is_widened(dtype):
        return exact_dtype(dtype)
    return "int8" if dtype.name[0] == "i" else "uint8" if dtype.name[0] == "u" else "float32"


@functools.cache
def held_as(code: int) -> DType:
    return holding(declared_dtype(code))


def widened(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return array.astype(NUMPY_DTYPES[holding(array.dtype)]) if is_widened(array.dtype) else array


def limits(dtype: np.dtype[Any]) -> Any:
    """The `iinfo` or `finfo` of a declared dtype."""
    return (ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo)(dtype)
