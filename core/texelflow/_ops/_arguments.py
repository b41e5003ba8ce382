"""How ops read their arguments."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from texelflow._base.spec import DType, as_dtype, promote
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor, holds_tensors
from texelflow._transforms.tape import MissingGradientError, needs_gradient

Ints: TypeAlias = int | Sequence[int]
Axes: TypeAlias = Ints | None
Pad: TypeAlias = Literal["valid", "same"] | int | Sequence[Sequence[int]]

_PYTHON_DTYPES: dict[type, DType] = {bool: "bool", int: "int32", float: "float32"}


def _dtype_of(value: TensorLike) -> DType:
    if isinstance(value, Operand):
        return value.spec.dtype
    if type(value) in _PYTHON_DTYPES:
        return _PYTHON_DTYPES[type(value)]
    return as_dtype(value.dtype) if isinstance(value, np.ndarray) else as_tensor(value).spec.dtype


def promoted(*values: TensorLike, at_least: DType | None = None) -> list[Tensor]:
    """Tensors of one dtype. Host values go straight to it, so 2**40 can meet a float tensor."""
    given = [as_tensor(v) if holds_tensors(v) else v for v in values]
    dtype = promote(*map(_dtype_of, given), *([at_least] if at_least else []))
    tensors = [as_tensor(value, dtype) for value in given]
    return [x if x.spec.dtype == dtype else x.astype(dtype) for x in tensors]


def ints(value: Any) -> Any:
    """One length or several as a tuple. The kernel checks the items."""
    value = attribute(value)
    return tuple(value) if isinstance(value, Iterable) else (value,)


def as_indices(value: TensorLike) -> Tensor:
    """Indices or lengths as a tensor. An empty list has no dtype of its own, and becomes int32."""
    x = as_tensor(value)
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
