"""From a tensor to its carrier, and back. Neither costs a backend any work."""

from texelflow._base.carriers import Relabel, carrier_spec, is_long, to_carrier
from texelflow._base.dtypes import DTYPES, DType
from texelflow._runtime.context import active_backend
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, from_host
from texelflow._transforms.recording import made_by
from texelflow.kernels.unary import Cast, RoundToHalf


def is_lacking(dtype: DType) -> bool:
    return dtype not in active_backend().dtypes


def carrier(x: Tensor) -> Tensor:
    if x._host is not None:  # So that a trace knows a constant's value.
        return from_host(to_carrier(x._host))
    if earlier := made_by(x, Relabel):
        return earlier[1]
    return apply(Relabel(*carrier_spec(x.spec)), x)


def carried(c: Tensor, dtype: DType) -> Tensor:
    """The carrier must hold only values of that dtype."""
    return apply(Relabel(c.shape[is_long(dtype) :], dtype), c)


def unpacked(x: Tensor) -> Tensor:
    """A dtype of up to 32 bits as int32 or float32, whether or not the backend has it."""
    basic = DTYPES[x.spec.dtype].narrowed
    if x.spec.dtype == basic:
        return x
    return carrier(x) if is_lacking(x.spec.dtype) else apply(Cast(basic), x)


def packed(y: Tensor, dtype: DType, fits: bool = False) -> Tensor:
    """The reverse of `unpacked`. Unless y is known to fit, it is wrapped round or rounded."""
    info = DTYPES[dtype]
    if y.spec.dtype == dtype:
        return y
    if not is_lacking(dtype):
        return apply(Cast(dtype), y)
    if info.kind == "float" and not fits:
        y = apply(RoundToHalf(), y)
    elif info.bits < 32 and not fits:
        mask = info.max - info.min
        y = ((y - info.min) & mask) + info.min if info.signed else y & mask
    return carried(y, dtype)


def signed_bits(value: float) -> int:
    """The int32 that has a whole number's low bits."""
    return (int(value) + 2**31) % 2**32 - 2**31
