"""What a model takes and gives, and how a caller's values are matched to that."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from texelflow._base.dtypes import BASIC, DTYPES, KEPT_DTYPES, DType
from texelflow._runtime.tensor import Tensor, as_tensor, from_host, host_dtype


class TensorInfo(NamedTuple):
    """An input or output of a model. None stands for whatever is not fixed or not known."""

    name: str
    shape: tuple[int | None, ...] | None
    dtype: DType | None

    def __str__(self) -> str:
        lengths = ["..."] if self.shape is None else ["?" if n is None else n for n in self.shape]
        return f"{self.dtype or '?'}[{','.join(map(str, lengths))}]"

    def _accept(self, value: Any) -> Tensor:
        """`value` as a tensor that fits. Only integers that become floats may be rounded."""
        x = self._as_tensor(value)
        if self.dtype is not None and _converts(x, self.dtype):
            checked = x._host is not None and x.spec.kind == "integer"
            x = from_host(x._host, self.dtype) if checked else x.astype(KEPT_DTYPES[self.dtype])
        shape = (None,) * x.ndim if self.shape is None else self.shape
        fits = len(shape) == x.ndim and all(
            n in (None, m) for n, m in zip(shape, x.shape, strict=True)
        )
        if not fits or self.dtype not in (None, x.spec.dtype):
            kind = TypeError if fits else ValueError
            alike = fits and self.dtype and DTYPES[self.dtype].kind == x.spec.kind
            advice = "; if it may lose bits, convert it with astype" if alike else ""
            raise kind(f"the input {self.name!r} must be {self}, got {x.spec}{advice}")
        return x

    def _as_tensor(self, value: Any) -> Tensor:
        """An array that has the input's dtype is not narrowed."""
        if self.dtype is None or self.dtype in BASIC:
            return as_tensor(value)
        return as_tensor(value, host_dtype(value, self.dtype))


def _converts(x: Tensor, dtype: DType) -> bool:
    kinds = x.spec.kind, DTYPES[dtype].kind
    if x.spec.dtype == dtype or kinds[0] != kinds[1]:
        return kinds == ("integer", "float")
    # Integers from the host are checked as they are converted.
    return np.can_cast(x.dtype, dtype) or (kinds[0] == "integer" and x._host is not None)


def match_inputs(expected: Sequence[TensorInfo], given: Any) -> list[Tensor]:
    """From one value, a list or tuple of one per input, or a dict by name."""
    return [info._accept(value) for info, value in paired_inputs(expected, given)]


def paired_inputs(expected: Sequence[TensorInfo], given: Any) -> list[tuple[TensorInfo, Any]]:
    names = [info.name for info in expected]
    if isinstance(given, Mapping):
        by_name = {str(key).removesuffix(":0"): value for key, value in given.items()}
        if len(by_name) != len(given) or by_name.keys() != {n.removesuffix(":0") for n in names}:
            raise ValueError(f"the model takes the inputs {names}, got {list(given)}")
        values = [by_name[name.removesuffix(":0")] for name in names]
    elif len(expected) == 1:
        wrapped = isinstance(given, list | tuple) and len(given) == 1 and hasattr(given[0], "shape")
        rank = None if expected[0].shape is None else len(expected[0].shape)
        values = list(given) if wrapped and rank in (None, len(given[0].shape)) else [given]
    elif isinstance(given, list | tuple) and len(given) == len(expected):
        values = list(given)
    else:
        raise ValueError(f"the model takes the inputs {names}; pass them as a list or a dict")
    return list(zip(expected, values, strict=True))
