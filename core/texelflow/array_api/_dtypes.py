"""The standard's dtypes, and its functions about them."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from texelflow._base.dtypes import (
    COMPLEXES,
    DTYPES,
    FLOATS,
    INEXACT,
    INTEGERS,
    KEPT_DTYPES,
    NUMERIC,
    DType,
    all_dtypes,
    as_dtype,
    promote,
    real_part,
)
from texelflow._ops import every as ops
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, host_dtype

DataType: TypeAlias = np.dtype[Any]
Kinds: TypeAlias = DataType | str | tuple[DataType | str, ...]

_KINDS: dict[str, tuple[DType, ...]] = {
    "bool": ("bool",),
    "signed integer": tuple(name for name in INTEGERS if DTYPES[name].signed),
    "unsigned integer": tuple(name for name in INTEGERS if not DTYPES[name].signed),
    "integral": INTEGERS,
    "real floating": FLOATS,
    "complex floating": COMPLEXES,
    "numeric": NUMERIC,
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DataType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DataType


def name_of(dtype: npt.DTypeLike | Operand) -> DType:
    """Of a tensor or of a dtype, which is never narrowed."""
    if isinstance(dtype, Operand):
        return dtype.spec.dtype
    with all_dtypes():
        return as_dtype(dtype)


def kept(dtype: npt.DTypeLike | None, default: DataType | None = None) -> Any:
    """A `dtype=` argument in the form that ops do not narrow."""
    return default if dtype is None else KEPT_DTYPES[name_of(dtype)]


def astype(
    x: Tensor, dtype: DataType, /, *, copy: bool = True, device: str | None = None
) -> Tensor:
    """x in another dtype. Without `copy`, it is x itself if nothing changes."""
    y = (ops.copy(x) if copy else x) if name_of(x) == name_of(dtype) else x.astype(kept(dtype))
    return y if device is None else y.to_device(device)


def result_type(*arrays_and_dtypes: Tensor | DataType | complex) -> DataType:
    """The dtype to which ops promote these. Python's numbers take it on, if its kind holds them."""
    weak = [x for x in arrays_and_dtypes if type(x) in (bool, int, float, complex)]
    firm: list[Any] = [x for x in arrays_and_dtypes if type(x) not in (bool, int, float, complex)]
    dtype = promote(*map(name_of, firm))
    return KEPT_DTYPES[promote(dtype, *(host_dtype(x, dtype) for x in weak))]


def can_cast(from_: DataType | Tensor, to: DataType, /) -> bool:
    """Whether the first promotes to the second, and loses no value on the way."""
    return bool(np.can_cast(name_of(from_), name_of(to)))


def isdtype(dtype: DataType, kind: Kinds) -> bool:
    """Whether a dtype is another, is of a kind such as "integral", or meets one of a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return name_of(dtype) == name_of(kind)
    if kind not in _KINDS:
        raise ValueError(f"the kinds of dtype are {list(_KINDS)}, not {kind!r}")
    return name_of(dtype) in _KINDS[kind]


def finfo(type: DataType | Tensor, /) -> FloatInfo:
    """The limits of a float dtype, or of the parts of a complex one."""
    if (name := real_part(name_of(type))) not in INEXACT:
        raise ValueError(f"finfo takes a float or complex dtype, got {name}; see iinfo")
    info = np.finfo(name)
    limits = float(info.eps), float(info.max), float(info.min), float(info.smallest_normal)
    return FloatInfo(info.bits, *limits, KEPT_DTYPES[name])


def iinfo(type: DataType | Tensor, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    if (name := name_of(type)) not in INTEGERS:
        raise ValueError(f"iinfo takes an integer dtype, got {name}; see finfo")
    return IntegerInfo(DTYPES[name].bits, DTYPES[name].max, DTYPES[name].min, KEPT_DTYPES[name])
