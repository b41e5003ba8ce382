"""Functions that make tensors. With `device`, they make them on that backend."""

from collections.abc import Callable
from typing import Any

import numpy as np

from texelflow._base.dtypes import KEPT_DTYPES, all_dtypes
from texelflow._ops import every as ops
from texelflow._ops._arguments import Ints
from texelflow._runtime.context import CONTEXT, backend, get_backend
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, TracingError, tensor
from texelflow.array_api._dtypes import DataType, astype, kept

_FLOAT = KEPT_DTYPES["float32"]


def made_on(device: str | None, op: Callable[..., Tensor], *args: Any, **options: Any) -> Tensor:
    if device is None:
        return op(*args, **options)
    if CONTEXT.get().recorder is not None and device != get_backend():
        raise TracingError(f"under jit all work stays on {get_backend()!r}, not on {device!r}")
    with backend(device):
        return op(*args, **options).to_device(device)


def asarray(
    obj: Any,
    /,
    *,
    dtype: DataType | None = None,
    device: str | None = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor in the dtype that is asked for, or else in the array's own.

    Anything but a tensor of that dtype and device is copied, so `copy=False` raises ValueError.
    """
    if isinstance(obj, Operand):
        x = obj._current()
        y = astype(x, x.dtype if dtype is None else dtype, copy=bool(copy), device=device)
        if copy is False and (y.spec, y.device) != (x.spec, x.device):
            raise ValueError(f"asarray cannot make {y.spec} on {y.device!r} without a copy")
        return y
    if copy is False:
        raise ValueError(f"a tensor never changes, so it must copy a {type(obj).__name__}")
    if not isinstance(obj, int | float | complex | list | tuple | range | str | bytes):
        obj = np.asarray(obj) if not hasattr(obj, "__dlpack__") else obj  # A buffer has a dtype.
    with all_dtypes():
        return made_on(device, tensor, obj, dtype)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor from any library's array in host memory. See `asarray`."""
    return asarray(x if isinstance(x, Operand) else np.from_dlpack(x), device=device, copy=copy)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DataType | None = None,
    device: str | None = None,
) -> Tensor:
    """start, start + step, ... short of stop; from 0 with one argument."""
    return made_on(device, ops.arange, start, stop, step, kept(dtype))


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: DataType | None = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced values from start to stop."""
    count = num if endpoint or num < 1 else num + 1  # The same roundings with an end and without.
    return made_on(device, lambda: ops.linspace(start, stop, count, dtype=kept(dtype))[:num])


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DataType | None = None,
    device: str | None = None,
) -> Tensor:
    """A matrix with ones on the diagonal k places above the main one."""
    return made_on(device, ops.eye, n_rows, n_cols, k, kept(dtype, _FLOAT))


def full(
    shape: Ints, fill_value: complex, *, dtype: DataType | None = None, device: str | None = None
) -> Tensor:
    """One value throughout."""
    return made_on(device, ops.full, shape, fill_value, kept(dtype))


def zeros(shape: Ints, *, dtype: DataType | None = None, device: str | None = None) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0, dtype=kept(dtype, _FLOAT), device=device)


def ones(shape: Ints, *, dtype: DataType | None = None, device: str | None = None) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1, dtype=kept(dtype, _FLOAT), device=device)


def full_like(
    x: Tensor, /, fill_value: complex, *, dtype: DataType | None = None, device: str | None = None
) -> Tensor:
    """One value in the shape of x, and by default in its dtype and on its device."""
    if device is None and CONTEXT.get().recorder is None and x.device != get_backend():
        device = x.device
    return full(x.shape, fill_value, dtype=kept(dtype, x.dtype), device=device)


def zeros_like(x: Tensor, /, *, dtype: DataType | None = None, device: str | None = None) -> Tensor:
    """Zeros in the shape of x, and by default in its dtype."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Tensor, /, *, dtype: DataType | None = None, device: str | None = None) -> Tensor:
    """Ones in the shape of x, and by default in its dtype."""
    return full_like(x, 1, dtype=dtype, device=device)
