"""Changes of type."""

from typing import Any

import numpy as np

from texelflow._base.dtypes import NUMPY_DTYPES, DType
from texelflow._formats.onnx.elements import declared_dtype, held_as, is_widened, limits, widened
from texelflow._formats.onnx.table import cast, chosen, onnx_op
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, from_host


@onnx_op("Cast")
def cast_to(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """A type that no tensor has is held in a wider one, which gets its rounded values."""
    if not is_widened(dtype := declared_dtype(to)):
        return _converted(x, held_as(to))
    info = limits(dtype)
    if "int" in dtype.name:
        return cast((cast(x, "int32") - info.min) % 2**info.bits + info.min, held_as(to))
    return rounded(_converted(x, "float32"), dtype, bool(saturate), round_mode)


@onnx_op("Cast.text", kind="host")
def cast_to_text(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _converted(x, "string")


@onnx_op("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _converted(x, like.spec.dtype)


@onnx_op("BitCast")
def bit_cast(x: Known, *, to: int) -> Tensor:
    if (dtype := declared_dtype(to)).itemsize != x.dtype.itemsize:
        raise ValueError(f"{x.spec} and {dtype} differ in their number of bits")
    return from_host(widened(x.numpy().view(dtype)), held_as(to))


def _converted(x: Tensor, dtype: DType) -> Tensor:
    if (x.spec.dtype == "string") == (dtype == "string"):
        return cast(x, dtype)
    items = x._read().flat
    if dtype == "string":
        values = np.array([_as_text(item) for item in items], object)
    else:
        values = np.array([_as_number(item) for item in items]).astype(NUMPY_DTYPES[dtype])
    return from_host(values.reshape(x.shape), dtype)


def _as_text(value: Any) -> str:
    if not isinstance(value, np.floating):
        return str(int(value))
    text = np.format_float_positional(value, trim="-")
    return {"nan": "NaN", "inf": "INF", "-inf": "-INF"}.get(text, text)


def _as_number(text: bytes) -> float:
    return int(text) if text.strip().lstrip(b"+-").isdigit() else float(text)


def rounded(x: Tensor, dtype: np.dtype[Any], saturate: bool, mode: str = "up") -> Tensor:
    """float32, rounded to a float type of fewer bits."""
    info = limits(dtype)
    # A table, since a GPU's exp2 is not exact. A logarithm that is off by one so near a power of
    # two picks a spacing on which that power lies as well.
    powers = np.arange(max(int(np.log2(float(info.smallest_normal))), info.nmant - 126), 128)
    places = ops.clip(ops.floor(ops.log2(abs(x))) - int(powers[0]), 0, len(powers) - 1)
    spacing = ops.gather(np.exp2(powers - info.nmant), cast(places, "int32"))
    steps = x / spacing
    modes = {"up": ops.ceil(steps), "down": ops.floor(steps), "nearest": ops.floor(steps + 0.5)}
    y = (ops.round(steps) if info.nmant else chosen("round_mode", mode, modes)) * spacing
    with np.errstate(invalid="ignore"):
        overflow = float(np.array(np.inf).astype(dtype))
    if (saturate and info.bits == 8) or info.bits < 8:
        return ops.clip(y, float(info.min), float(info.max))
    return ops.where(abs(y) > float(info.max), ops.sign(y) * overflow, y)
