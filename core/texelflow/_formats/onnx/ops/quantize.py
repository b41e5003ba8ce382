"""Quantised tensors. Their products are taken in float32, in parts that it holds exactly."""

from collections.abc import Callable

import numpy as np

from texelflow._base.spec import normalize_axis
from texelflow._formats.onnx.elements import UINT8, declared_dtype, held_as, holding, limits
from texelflow._formats.onnx.ops.casts import rounded
from texelflow._formats.onnx.ops.conv import convolved, laid_out
from texelflow._formats.onnx.ops.windows import window_over
from texelflow._formats.onnx.table import (
    Ints,
    along,
    cast,
    channels_first,
    channels_last,
    on_the_host,
    onnx_op,
    prepares,
)
from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._runtime.tensor import Tensor, from_host

#: Whole numbers up to this are exact in float32.
_EXACT = 2**24
#: The largest distance of a byte from its zero point.
_BYTE = 255


def _spread(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Scales or zero points, in a shape that broadcasts to that of x."""
    if values.size == 1:
        return values.reshape(())
    axis = normalize_axis(axis, x.ndim)
    if block_size:
        spread = ops.gather(values, np.arange(x.shape[axis]) // block_size, axis)
        return ops.broadcast_to(spread, x.shape)
    if values.shape != (x.shape[axis],):
        raise ValueError(
            f"{values.spec} is not one value for each place on axis {axis} of {x.spec}"
        )
    return along(values, axis, x.ndim)


def _centred(x: Tensor, zero_point: Tensor | None) -> Tensor:
    whole = cast(x, "float32")
    return whole if zero_point is None else whole - cast(zero_point, "float32")


@onnx_op("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    unstated = declared_dtype(UINT8) if zero_point is None else zero_point.dtype
    dtype = declared_dtype(output_dtype) if output_dtype else unstated
    working = held_as(precision) if precision else scale.spec.dtype
    y = unhalved(cast(x, working) / cast(_spread(scale, x, axis, block_size), working))
    zero = 0 if zero_point is None else cast(_spread(zero_point, x, axis, block_size), "float32")
    if "int" not in dtype.name:
        return rounded(y + zero, dtype, bool(saturate))
    info = limits(dtype)
    y = ops.clip(ops.round(y) + zero, float(info.min), float(info.max))
    return cast(y, holding(dtype))


@onnx_op("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    zero = None if zero_point is None else _spread(zero_point, x, axis, block_size)
    y = _centred(x, zero) * unhalved(_spread(scale, x, axis, block_size))
    return cast(y, held_as(output_dtype) if output_dtype else scale.spec.dtype)


@onnx_op("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    values = x if x.size else ops.zeros(1)
    low, high = ops.minimum(ops.min(values), 0), ops.maximum(ops.max(values), 0)
    scale = ops.where(high == low, 1, (high - low) / _BYTE)
    zero_point = cast(ops.clip(ops.round(-low / scale), 0, _BYTE), "uint8")
    return quantize(x, scale, zero_point), scale, zero_point


def _exactly(product: Callable[[Tensor], Tensor], x: Tensor, reach: Tensor, terms: int) -> Tensor:
    """The product as int32. Where its sums could be rounded, x is taken a few bits at a time."""
    known = on_the_host(reach)
    limit = _EXACT // max(_BYTE * terms if known is None else int(known), 1)
    base, largest, place, parts = 2 ** max(limit.bit_length() - 1, 1), _BYTE, 1, []
    while largest > max(limit, 1):
        higher = ops.floor(x * (1 / base))
        parts.append(cast(product(x - higher * base), "int32") * place)
        x, largest, place = higher, -(-largest // base), place * base
    last = cast(product(x), "int32")
    return sum(parts, last * place) if parts else last


def _with_reach(weights: Tensor, axes: Ints) -> tuple[Tensor, Tensor]:
    """Also the most that one sum can take from them, by their magnitudes."""
    sums = ops.sum(abs(weights), axes)
    return weights, ops.max(sums) if sums.size else from_host(0.0)


@prepares("MatMulInteger", takes=[1, 3], gives=2)
@prepares("QLinearMatMul", takes=[3, 5], gives=2)
def centred_factor(b: Tensor, zero_point: Tensor | None = None) -> tuple[Tensor, Tensor]:
    zero = zero_point.reshape(()) if zero_point is not None and zero_point.size == 1 else zero_point
    return _with_reach(_centred(b, zero), [-min(b.ndim, 2)])


def _by_row(values: Tensor) -> Tensor:
    return (
        values.reshape(()) if values.size == 1 else values[:, None] if values.ndim == 1 else values
    )


@onnx_op("MatMulInteger")
def integer_matmul(a: Tensor, b: Tensor, reach: Tensor, zero_point: Tensor | None = None) -> Tensor:
    centred = _centred(a, None if zero_point is None else _by_row(zero_point))
    return _exactly(lambda x: x @ b, centred, reach, a.shape[-1])


def requantized(sums: Tensor, factor: Tensor, zero_point: Tensor) -> Tensor:
    return quantize(cast(sums, "float32") * factor, from_host(1.0), zero_point)


@onnx_op("QLinearMatMul")
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    reach: Tensor,
    b_scale: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
) -> Tensor:
    factor = unhalved(_by_row(a_scale)) * unhalved(b_scale) / unhalved(_by_row(y_scale))
    return requantized(integer_matmul(a, b, reach, a_zero_point), factor, y_zero_point)


@prepares("ConvInteger", takes=[1, 3], gives=2)
@prepares("QLinearConv", takes=[3, 5], gives=2)
def centred_filter(filter: Tensor, zero_point: Tensor | None = None) -> tuple[Tensor, Tensor]:
    zero = None if zero_point is None else _spread(zero_point, filter, 0)
    return _with_reach(laid_out(_centred(filter, zero)), list(range(filter.ndim - 1)))


@onnx_op("ConvInteger")
def integer_conv(
    x: Tensor,
    filter: Tensor,
    reach: Tensor,
    zero_point: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window, _ = window_over(x.shape[2:], filter.shape[:-2], strides, dilations, pads, auto_pad)
    centred = _centred(channels_last(x), None if zero_point is None else zero_point.reshape(()))
    terms = filter.size // filter.shape[-1]
    return channels_first(
        _exactly(lambda x: convolved(x, filter, window, group), centred, reach, terms)
    )


@onnx_op("QLinearConv")
def quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor,
    filter: Tensor,
    reach: Tensor,
    filter_scale: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    sums = integer_conv(
        x, filter, reach, x_zero_point,
        auto_pad=auto_pad, dilations=dilations, group=group, pads=pads, strides=strides,
    )  # fmt: skip
    sums = sums if bias is None else sums + along(bias, 1, sums.ndim)
    factor = x_scale.reshape(()) * _spread(filter_scale, sums, 1) / y_scale.reshape(())
    return requantized(sums, factor, y_zero_point)
