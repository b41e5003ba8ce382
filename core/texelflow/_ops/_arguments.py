"""How ops read their arguments."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from texelflow._base import dtypes
from texelflow._base.arrays import own_dtype
from texelflow._base.dtypes import (
    ALL_DTYPES,
    BASIC,
    KEPT_DTYPES,
    DType,
    dtype_for,
    promote,
    summed,
)
from texelflow._runtime.dispatch import as_int32
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor, holds_tensors, host_dtype
from texelflow._transforms.tape import MissingGradientError, needs_gradient

Ints: TypeAlias = int | Sequence[int]
Axes: TypeAlias = Ints | None
Pad: TypeAlias = Literal["valid", "same"] | int | Sequence[Sequence[int]]


def promoted(*values: TensorLike, at_least: DType | None = None) -> list[Tensor]:
    """Tensors of one dtype, of at least this one's kind.

    Host values go straight to it, so 2**40 can meet a float tensor.
    """
    if not at_least and all(type(v) is Tensor for v in values):
        alike: list[Any] = list(values)
        if len({x.spec.dtype for x in alike}) == 1:
            return alike
    given = [as_tensor(v) if holds_tensors(v) else v for v in values]
    firm = [
        v.spec.dtype if isinstance(v, Operand) else dtype_for(v.dtype)
        for v in given
        if isinstance(v, Operand | np.ndarray | np.generic)
    ]
    held = [v.spec.dtype for v in given if isinstance(v, Operand)] or firm
    if held:
        dtype = promote(*(host_dtype(v, promote(*held)) for v in given))
    elif ALL_DTYPES.get() and given and all(type(v) is int for v in given):
        dtype = own_dtype(given)
    else:
        dtype = promote(
            *(own_dtype(v) if ALL_DTYPES.get() else host_dtype(v, "bool") for v in given)
        )
    dtype = dtypes.at_least(dtype, at_least or "bool")
    if at_least and "string" in (dtype, at_least):
        dtype = promote(dtype, at_least)
    tensors = [as_tensor(value, dtype) for value in given]
    return [x if x.spec.dtype == dtype else x.astype(KEPT_DTYPES[dtype]) for x in tensors]


def beside(x: Tensor, value: TensorLike) -> Tensor:
    """`value` as a tensor. One from the host that is to meet a float x is not narrowed first."""
    return as_tensor(value, host_dtype(value, x.spec.dtype) if x.spec.kind == "float" else None)


def as_terms(value: TensorLike) -> Tensor:
    """For a sum or a product: short integers get 32 bits."""
    x = as_tensor(value)
    return x if x.spec.dtype in BASIC else x.astype(KEPT_DTYPES[summed(x.spec.dtype)])


def unhalved(x: Tensor) -> Tensor:
    """float16 as float32, for a formula of several steps that should round once."""
    return x.astype("float32") if x.spec.kind == "float" and x.dtype.itemsize < 4 else x


def ints(value: Any) -> Any:
    """One length or several as a tuple. The kernel checks the items."""
    value = attribute(value)
    return tuple(value) if isinstance(value, Iterable) else (value,)


def listed(value: Any) -> tuple[Any, ...]:
    """As `ints`, but a traced tensor is not read: it gives its scalars."""
    if isinstance(value, Operand) and (x := as_tensor(value))._traced is not None:
        return tuple(x) if x.ndim else (x,)
    return tuple(ints(value))


def as_indices(value: TensorLike) -> Tensor:
    """Indices or lengths as a tensor. Integers become int32, as does an empty list."""
    x = as_tensor(value)
    if x.spec.kind == "integer" and x.spec.dtype not in BASIC:
        return as_int32(x)
    return x if x.spec.size or not isinstance(value, Sequence) else as_tensor(value, "int32")


def attribute(value: Any) -> Any:
    """An argument that the kernel will convert and check, whatever its static type."""
    if isinstance(value, Operand):
        value = as_tensor(value)
        if needs_gradient(value):
            raise MissingGradientError(
                f"this op takes a plain number where it got a {value.spec} whose gradient is "
                "needed; apply that to the op's result, or wrap it in tx.stop_gradient"
            )
    return value.tolist() if isinstance(value, Tensor | np.ndarray) else value


def number(value: Any) -> float:
    return float(attribute(value))


def window_attributes(
    strides: Ints, pad: Pad, rounding: str | None, data_format: str, *others: Ints
) -> list[Any]:
    """The attributes of a sliding kernel, in their order."""
    pairs = attribute(pad)
    if isinstance(pairs, list | tuple) and len(pairs) == len(str(data_format)):
        axes = zip(data_format, pairs, strict=True)
        if any(np.any(pair) for axis, pair in axes if axis in "NC"):
            raise ValueError(f"only spatial axes can be padded, got {pairs} for {data_format}")
    return [attribute(strides), pairs, rounding, data_format, *map(attribute, others)]
