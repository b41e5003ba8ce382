"""Ops that make tensors."""

import operator

import numpy as np
import numpy.typing as npt

from texelflow._base.arrays import own_dtype
from texelflow._base.dtypes import (
    ALL_DTYPES,
    BASIC,
    COMPLEXES,
    DOUBLES,
    INTEGERS,
    KEPT_DTYPES,
    DType,
    as_dtype,
    promote,
)
from texelflow._base.spec import checked_shape
from texelflow._ops._arguments import Ints, attribute, ints
from texelflow._ops.shape import broadcast_to
from texelflow._runtime.dispatch import apply
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor, tensor
from texelflow.kernels import create as kernels

__all__ = [
    "arange",
    "array",
    "asarray",
    "eye",
    "full",
    "full_like",
    "linspace",
    "logspace",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]


def full(shape: Ints, fill_value: TensorLike, dtype: npt.DTypeLike | None = None) -> Tensor:
    """One value throughout, or a tensor that broadcasts, in its own dtype unless one is given."""
    if not isinstance(fill_value, int | float | complex | str | bytes):
        return broadcast_to(tensor(fill_value, dtype), shape)
    wanted = tensor(fill_value).spec.dtype if dtype is None else as_dtype(dtype)
    return apply(kernels.Fill(ints(shape), attribute(fill_value), wanted))


def zeros(shape: Ints, dtype: npt.DTypeLike = "float32") -> Tensor:
    """A tensor of zeros, or of empty strings."""
    return full(shape, b"" if as_dtype(dtype) == "string" else 0, dtype)


def ones(shape: Ints, dtype: npt.DTypeLike = "float32") -> Tensor:
    """A tensor of ones."""
    return full(shape, 1, dtype)


def zeros_like(x: TensorLike, dtype: npt.DTypeLike | None = None) -> Tensor:
    """Zeros in the shape of x, and in its dtype unless one is given."""
    return apply(kernels.ZerosLike(), x) if dtype is None else zeros(as_tensor(x).shape, dtype)


def ones_like(x: TensorLike, dtype: npt.DTypeLike | None = None) -> Tensor:
    """Ones in the shape of x, and in its dtype unless one is given."""
    return apply(kernels.OnesLike(), x) if dtype is None else ones(as_tensor(x).shape, dtype)


def full_like(x: TensorLike, fill_value: TensorLike, dtype: npt.DTypeLike | None = None) -> Tensor:
    """One value in the shape of x, and in its dtype unless one is given."""
    x = as_tensor(x)
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype)


def _dtypes_of(*bounds: object) -> set[DType]:
    """Those of the tensors among a range's bounds, whose digits the range must not lose."""
    return {bound.spec.dtype for bound in bounds if isinstance(bound, Operand)}


def arange(
    start: float, stop: float | None = None, step: float = 1, dtype: npt.DTypeLike | None = None
) -> Tensor:
    """start, start + step, ... short of stop; from 0 with one argument. Integers give int32."""
    held = _dtypes_of(start, stop, step)
    start, stop, step = map(attribute, (0, start, step) if stop is None else (start, stop, step))
    if dtype is None:
        whole = all(hasattr(v, "__index__") for v in (start, stop, step))
        dtype = "int32" if whole else KEPT_DTYPES[promote("float32", *held & DOUBLES)]
        if whole and (ALL_DTYPES.get() or held - BASIC):
            dtype = KEPT_DTYPES[own_dtype([int(start), int(stop)])]
    if step > 0:  # The kernel would count down.
        stop = max(start, stop)
    return apply(kernels.Range(start, stop, step, attribute(as_dtype(dtype))))


def linspace(
    start: complex,
    stop: complex,
    num: int = 50,
    *,
    endpoint: bool = True,
    dtype: npt.DTypeLike | None = None,
) -> Tensor:
    """`num` evenly spaced values from start to stop, by default as float32 or complex64."""
    doubles = _dtypes_of(start, stop) & DOUBLES
    start, stop, num = map(attribute, (start, stop, num))
    natural: DType = "complex64" if np.iscomplexobj([start, stop]) else "float32"
    wanted = promote(natural, *doubles) if dtype is None else as_dtype(dtype)
    if wanted != "float32" or natural != "float32":  # The kernel has only float32.
        if natural in COMPLEXES and wanted not in COMPLEXES:
            raise TypeError(f"linspace: {wanted} cannot hold {start} and {stop}")
        with np.errstate(all="ignore"):
            values = np.linspace(start, stop, num, endpoint)
        return as_tensor(np.floor(values) if wanted in INTEGERS else values, wanted)
    if not endpoint and num > 0:
        stop -= (stop - start) / num
    return apply(kernels.LinSpace(start.real, stop.real, num))


def eye(N: int, M: int | None = None, k: int = 0, dtype: npt.DTypeLike = "float32") -> Tensor:
    """An N x M matrix with ones on the diagonal k places above the main one."""
    rows, columns, k = map(operator.index, (N, N if M is None else M, k))
    checked_shape((rows, columns))
    k = max(-rows, min(k, columns))
    return (arange(k, rows + k).reshape(rows, 1) == arange(columns)).astype(dtype)


def asarray(value: TensorLike, dtype: npt.DTypeLike | None = None) -> Tensor:
    """`tensor`, by NumPy's name. A tensor of the right dtype is returned as it is."""
    return tensor(value, dtype)


def array(value: TensorLike, dtype: npt.DTypeLike | None = None, *, ndmin: int = 0) -> Tensor:
    """`tensor`, by NumPy's name, led by axes of length 1 until it has `ndmin`."""
    x = tensor(value, dtype)
    return x.reshape((1,) * (ndmin - x.ndim) + x.shape)


def logspace(
    start: float,
    stop: float,
    num: int = 50,
    *,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: npt.DTypeLike = "float32",
) -> Tensor:
    """`base` to each power that `linspace` gives."""
    start, stop, num, base = map(attribute, (start, stop, num, base))
    return tensor(np.logspace(start, stop, num, endpoint, base), dtype)
