"""What a model takes and gives, and how a caller's values are matched to that."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from texelflow._base.dtypes import DType
from texelflow._runtime.tensor import Tensor, as_tensor


class TensorInfo(NamedTuple):
    """An input or output of a model. None stands for whatever is not fixed or not known."""

    name: str
    shape: tuple[int | None, ...] | None
    dtype: DType | None

    def __str__(self) -> str:
        lengths = ["..."] if self.shape is None else ["?" if n is None else n for n in self.shape]
        return f"{self.dtype or '?'}[{','.join(map(str, lengths))}]"

    def _accept(self, value: Any) -> Tensor:
        """`value` as a tensor that fits. Integers widen to floats; nothing else is converted."""
        x = as_tensor(value)
        if self.dtype == "float32" and x.spec.dtype == "int32":
            x = as_tensor(value, "float32").astype("float32")
        shape = (None,) * x.ndim if self.shape is None else self.shape
        fits = len(shape) == x.ndim and all(
            n in (None, m) for n, m in zip(shape, x.shape, strict=True)
        )
        if not fits or self.dtype not in (None, x.spec.dtype):
            kind = TypeError if fits else ValueError
            raise kind(f"the input {self.name!r} must be {self}, got {x.spec}")
        return x


def match_inputs(expected: Sequence[TensorInfo], given: Any) -> list[Tensor]:
    """From one value, a list or tuple of one per input, or a dict by name."""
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
    return [info._accept(value) for info, value in zip(expected, values, strict=True)]
