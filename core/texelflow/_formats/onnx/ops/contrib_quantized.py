"""The ops that onnxruntime's 8-bit quantisers write."""

from collections.abc import Callable
from typing import Any

from texelflow._formats.onnx.ops.attributes import with_attributes_of
from texelflow._formats.onnx.ops.contrib_attention import self_attention
from texelflow._formats.onnx.ops.contrib_fused import embed_layer_norm, plus
from texelflow._formats.onnx.ops.elementwise import leaky_relu
from texelflow._formats.onnx.ops.pool import average_pool, global_average_pool
from texelflow._formats.onnx.ops.quantize import (
    centred_factor,
    dequantize,
    integer_matmul,
    quantize,
    quantize_dynamically,
    requantized,
)
from texelflow._formats.onnx.ops.recurrent import lstm_by
from texelflow._formats.onnx.ops.reduce import softmax
from texelflow._formats.onnx.ops.shape import concat
from texelflow._formats.onnx.table import cast, onnx_op, prepares
from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._runtime.tensor import Tensor

prepares("com.microsoft.MatMulIntegerToFloat", takes=[1, 5], gives=2)(centred_factor)
prepares("com.microsoft.DynamicQuantizeMatMul", takes=[1, 3], gives=2)(centred_factor)
prepares("com.microsoft.QAttention", takes=[1, 7], gives=2)(centred_factor)


@onnx_op("com.microsoft.MatMulIntegerToFloat")
def scaled_matmul(
    a: Tensor,
    b: Tensor,
    reach: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero_point: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    sums = cast(integer_matmul(a, b, reach, a_zero_point), "float32")
    return cast(plus(sums * (unhalved(a_scale) * b_scale), bias), a_scale.spec.dtype)


@onnx_op("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(
    a: Tensor, b: Tensor, reach: Tensor, b_scale: Tensor, bias: Tensor | None = None
) -> Tensor:
    values, scale, zero_point = quantize_dynamically(a)
    return scaled_matmul(values, b, reach, scale, b_scale, zero_point, bias)


@onnx_op("com.microsoft.QAttention")
@with_attributes_of(self_attention)
def quantized_attention(
    x: Tensor,
    weights: Tensor,
    reach: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero_point: Tensor | None = None,
    past: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    projected = scaled_matmul(x, weights, reach, x_scale, weight_scale, x_zero_point, bias)
    return self_attention(projected, mask, past, None, **attributes)


@prepares("com.microsoft.QEmbedLayerNormalization", takes=[*range(2, 7), *range(8, 18)], gives=5)
def dequantized_embeddings(*given: Tensor | None) -> list[Tensor]:
    """Five weights, then their scales, then their zero points. One that is left out is empty."""
    return [
        ops.zeros(0) if x is None or scale is None else dequantize(x, scale, zero_point)
        for x, scale, zero_point in zip(given[:5], given[5:10], given[10:], strict=True)
    ]


@onnx_op("com.microsoft.QEmbedLayerNormalization")
def quantized_embed_layer_norm(
    words: Tensor,
    segments: Tensor | None,
    word_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor,
    scale: Tensor,
    offset: Tensor,
    mask: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Tensor]:
    tables = word_table, position_table, segment_table if segment_table.size else None
    return embed_layer_norm(words, segments, *tables, scale, offset, mask, epsilon=epsilon)


@prepares("com.microsoft.QGemm", takes=[3, 5], gives=2)
def centred_gemm_factor(b: Tensor, zero_point: Tensor, *, transB: int = 0) -> tuple[Tensor, Tensor]:
    return centred_factor(b.mT if transB else b, zero_point)


@onnx_op("com.microsoft.QGemm")
def quantized_gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    reach: Tensor,
    b_scale: Tensor,
    c: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero_point: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
) -> Tensor:
    sums = plus(integer_matmul(a.mT if transA else a, b, reach, a_zero_point), c)
    factor = alpha * a_scale * b_scale
    if y_scale is not None and y_zero_point is not None:
        return requantized(sums, factor / y_scale, y_zero_point)
    if y_scale is not y_zero_point:
        raise ValueError("y_scale and y_zero_point must be given together")
    return cast(sums, "float32") * factor


@prepares("com.microsoft.DynamicQuantizeLSTM", takes=[1, 2, 8, 9, 10, 11], gives=2)
def dequantized_lstm_weights(
    weights: Tensor,
    recurrent: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    recurrent_scale: Tensor,
    recurrent_zero_point: Tensor,
) -> list[Tensor]:
    """A scale is for a direction, or for one of its columns."""
    triples = (weights, scale, zero_point), (recurrent, recurrent_scale, recurrent_zero_point)
    return [
        (cast(x, "float32") - zero.reshape(len(x), 1, -1)) * factor.reshape(len(x), 1, -1)
        for x, factor, zero in triples
    ]


def _product_in_bytes(x: Tensor, weights: Tensor) -> Tensor:
    return ops.stack([dequantize(*quantize_dynamically(part)) for part in x]) @ weights


@onnx_op("com.microsoft.DynamicQuantizeLSTM")
@with_attributes_of(lstm_by)
def dynamic_lstm(
    x: Tensor,
    weights: Tensor,
    recurrent: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    memory: Tensor | None = None,
    peepholes: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    inputs = x, weights, recurrent, biases, lengths, hidden, memory, peepholes
    return lstm_by(_product_in_bytes, *inputs, **attributes)


def _quantized_like(x: Tensor, y: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    return quantize(y, scale, ops.zeros((), x.dtype) if zero_point is None else zero_point)


def _add_unary(name: str, function: Callable[..., Tensor]) -> None:
    @onnx_op(f"com.microsoft.QLinear{name}")
    @with_attributes_of(function)
    def unary(
        x: Tensor,
        scale: Tensor,
        zero_point: Tensor | None,
        y_scale: Tensor,
        y_zero_point: Tensor | None = None,
        **attributes: Any,
    ) -> Tensor:
        y = function(dequantize(x, scale, zero_point), **attributes)
        return _quantized_like(x, y, y_scale, y_zero_point)


def _add_binary(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @onnx_op(f"com.microsoft.QLinear{name}")
    def binary(
        a: Tensor,
        a_scale: Tensor,
        a_zero_point: Tensor | None,
        b: Tensor,
        b_scale: Tensor,
        b_zero_point: Tensor | None,
        y_scale: Tensor,
        y_zero_point: Tensor | None = None,
    ) -> Tensor:
        y = function(dequantize(a, a_scale, a_zero_point), dequantize(b, b_scale, b_zero_point))
        return _quantized_like(a, y, y_scale, y_zero_point)


def _in_either_layout(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @with_attributes_of(pool)
    def pooled(x: Tensor, *, channels_last: int = 0, **attributes: Any) -> Tensor:
        if not channels_last:
            return pool(x, **attributes)
        return ops.moveaxis(pool(ops.moveaxis(x, -1, 1), **attributes), 1, -1)

    return pooled


def _softmax(x: Tensor, *, opset: int, axis: int = -1) -> Tensor:
    """This `opset` is an attribute: that of the Softmax which was quantised."""
    return softmax(x, opset=opset, axis=axis)


_add_unary("Sigmoid", ops.sigmoid)
_add_unary("LeakyRelu", leaky_relu)
_add_unary("Softmax", _softmax)
_add_unary("AveragePool", _in_either_layout(average_pool))
_add_unary("GlobalAveragePool", _in_either_layout(global_average_pool))
_add_binary("Add", ops.add)
_add_binary("Mul", ops.multiply)


@onnx_op("com.microsoft.QLinearConcat")
def quantized_concat(scale: Tensor, zero_point: Tensor, *triples: Tensor, axis: int) -> Tensor:
    if not triples or len(triples) % 3:
        raise ValueError("each part needs its values, a scale and a zero point")
    parts = (dequantize(*triples[i : i + 3]) for i in range(0, len(triples), 3))
    return quantize(concat(*parts, axis=axis), scale, zero_point)


@onnx_op("com.microsoft.QLinearWhere")
def quantized_where(
    condition: Tensor,
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
) -> Tensor:
    pair = dequantize(a, a_scale, a_zero_point), dequantize(b, b_scale, b_zero_point)
    return quantize(ops.where(condition, *pair), y_scale, y_zero_point)
