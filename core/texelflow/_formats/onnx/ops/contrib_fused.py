"""What onnxruntime's optimisers make of several standard ops, taken apart again."""

from collections.abc import Sequence
from typing import Any

from texelflow._formats.onnx.ops.activations import named
from texelflow._formats.onnx.ops.attributes import with_attributes_of
from texelflow._formats.onnx.ops.conv import conv, laid_out
from texelflow._formats.onnx.ops.linalg import gemm
from texelflow._formats.onnx.ops.normalize import layer_norm, rms_norm
from texelflow._formats.onnx.table import cast, onnx_op, prepares
from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._runtime.tensor import Tensor


def _activated(y: Tensor, name: str, *numbers: float | None) -> Tensor:
    sources = (iter(() if number is None else [number]) for number in numbers)
    return named(name, *sources)(y) if name else y


def plus(x: Tensor, *others: Tensor | None) -> Tensor:
    for other in others:
        x = x if other is None else x + other
    return x


prepares("com.microsoft.FusedConv", takes=[1])(laid_out)


@onnx_op("com.microsoft.FusedConv")
@with_attributes_of(conv)
def fused_conv(
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Tensor:
    y = plus(conv(x, filter, bias, **attributes), residual)
    return _activated(y, activation, *activation_params, None, None)


@onnx_op("com.microsoft.FusedGemm")
@with_attributes_of(gemm)
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **attributes: Any,
) -> Tensor:
    second = activation_gamma if activation == "Selu" else activation_beta
    return _activated(gemm(a, b, c, **attributes), activation, activation_alpha, second)


@onnx_op("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def turned(x: Tensor, batch: int, matrix: int) -> Tensor:
        x = ops.moveaxis(x, 0, -2) if batch else x
        return x.mT if matrix and x.ndim > 1 else x

    # With float16, it is often alpha that keeps the result finite.
    left, right = (a, b) if alpha == 1 else (unhalved(a), unhalved(b))
    y = turned(left, transBatchA, transA) @ turned(right, transBatchB, transB)
    return cast(y if alpha == 1 else y * alpha, a.spec.dtype)


@onnx_op("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def bias_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return ops.gelu(plus(x, bias))


@onnx_op("com.microsoft.FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return ops.gelu(plus(x, bias), approximate=True)


@onnx_op("com.microsoft.QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    wide = unhalved(x)
    return cast(wide * ops.sigmoid(wide * alpha), x.spec.dtype)


@onnx_op("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    offset: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    outputs: int,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = plus(unhalved(x), skip, bias)
    y, *statistics = layer_norm(total, scale, offset, outputs=outputs, epsilon=epsilon)
    return [cast(y, x.spec.dtype), *statistics, cast(total, x.spec.dtype)]


@onnx_op("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> list[Tensor]:
    total = plus(unhalved(x), skip, bias)
    y, factor = rms_norm(total, scale, epsilon=epsilon)
    return [y, ops.zeros_like(factor), factor, cast(total, x.spec.dtype)]


@onnx_op("com.microsoft.EmbedLayerNormalization")
def embed_layer_norm(
    words: Tensor,
    segments: Tensor | None,
    word_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    scale: Tensor,
    offset: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Tensor]:
    """Also each example's length. `mask_index_type` says only whether the file uses that."""
    batch, length = words.spec.require(ndim=2).shape
    if positions is None and length > len(position_table):
        raise ValueError(f"{length} tokens are more than the {len(position_table)} positions")
    places = position_table[:length] if positions is None else ops.gather(position_table, positions)
    total = unhalved(ops.gather(word_table, words)) + places
    if segments is not None and segment_table is not None:
        total = total + ops.gather(segment_table, segments)
    elif segments is not segment_table:
        raise ValueError("segment_ids and segment_embedding must be given together")
    [y] = layer_norm(total, scale, offset, epsilon=epsilon)
    lengths = ops.zeros(batch, "int32") if mask is None else ops.sum(cast(mask == 1, "int32"), 1)
    return [cast(y, scale.spec.dtype), lengths, cast(total, scale.spec.dtype)]
