"""Casts from and to dtypes that a backend lacks."""

from texelflow._base.carriers import is_long
from texelflow._base.dtypes import DTYPES, KEPT_DTYPES, DType
from texelflow._ops import every as ops
from texelflow._rules._emulation import halves as two
from texelflow._rules._emulation.carrying import is_lacking, packed, unpacked
from texelflow._rules._emulation.halves import Halves, halves, joined
from texelflow._runtime.dispatch import EMULATIONS
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow.kernels.unary import Cast


def _saturated(x: Tensor, dtype: DType) -> Halves:
    """From floats to an integer dtype, with 0 for NaN."""
    info = DTYPES[dtype]
    low, high = x <= float(info.min), x >= float(info.max + 1)
    size = ops.floor(abs(ops.where(low | high | ops.isnan(x), 0.0, x)))
    inside = two.negated_where(x < 0, two.from_float(size))
    return two.chosen(low, two.constant(info.min), two.chosen(high, two.constant(info.max), inside))


def _from_long(x: Tensor, dtype: DType) -> Tensor:
    parts, kind = halves(x), DTYPES[dtype].kind
    if is_long(dtype):
        return joined(parts, dtype)
    if kind == "integer":
        return packed(parts.low, dtype)
    if kind == "bool":
        return (parts.low | parts.high) != 0
    if not DTYPES[x.spec.dtype].signed:
        return packed(two.to_float(parts), dtype)
    size = two.to_float(two.negated_where(parts.high < 0, parts))
    return packed(ops.where(parts.high < 0, -size, size), dtype)


@EMULATIONS.register(Cast)
def cast(k: Cast, x: Tensor) -> Tensor:
    source, target = DTYPES[x.spec.dtype], DTYPES[k.dtype]
    if is_long(x.spec.dtype) and is_lacking(x.spec.dtype):
        return _from_long(x, k.dtype)
    is_unsigned_word = x.spec.dtype == "uint32"
    x = unpacked(x) if is_lacking(x.spec.dtype) or source.kind == "float" else x
    if source.kind == "float" and target.kind == "integer" and is_lacking(k.dtype):
        if target.bits < 32:
            return packed(ops.clip(x.astype("int32"), target.min, target.max), k.dtype, fits=True)
        parts = _saturated(x, k.dtype)
        return joined(parts, k.dtype) if is_long(k.dtype) else packed(parts.low, k.dtype)
    if is_long(k.dtype) and is_lacking(k.dtype):
        low = x.astype("int32")
        return joined(Halves(low, low >> 31 if source.signed else as_tensor(0)), k.dtype)
    basic = KEPT_DTYPES[target.narrowed if is_lacking(k.dtype) else k.dtype]
    if is_unsigned_word and (target.kind == "float" or is_long(k.dtype)):
        x, wide = x.astype("int32"), KEPT_DTYPES[k.dtype if target.bits > 32 else "float32"]
        upper, lower = two.zeros_shifted_in(x, 16).astype(wide), (x & 0xFFFF).astype(wide)
        return packed(upper * 2**16 + lower, k.dtype)
    holds_all = target.kind == "integer" and target.min <= source.min and source.max <= target.max
    return packed(x.astype(basic), k.dtype, fits=holds_all)
