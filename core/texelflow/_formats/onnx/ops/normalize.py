"""Ops that rescale values by their statistics, which are never taken in float16."""

import math

from texelflow._base.spec import normalize_axis
from texelflow._formats.onnx.elements import FLOAT
from texelflow._formats.onnx.table import (
    Ints,
    along,
    cast,
    channels_first,
    channels_last,
    chosen,
    onnx_op,
)
from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._runtime.tensor import Tensor


def _by_channel(x: Tensor, values: Tensor) -> Tensor:
    return values if values.ndim > 1 else along(values, min(1, x.ndim - 1), x.ndim)


@onnx_op("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    opset: int,
    outputs: int,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> list[Tensor]:
    given, running = (mean, variance), []
    if training_mode or (opset < 14 and outputs > 1):
        mean, variance = own = ops.moments(unhalved(x), [0, *range(2, x.ndim)] if spatial else 0)
        pairs = zip(given, own, strict=True)
        running = [cast(a * momentum + b * (1 - momentum), a.spec.dtype) for a, b in pairs]
    mean, variance, offset, scale = (_by_channel(x, v) for v in (mean, variance, offset, scale))
    y = ops.batch_norm(x, mean, variance, offset, scale, epsilon)
    return [cast(y, x.spec.dtype), *running]


@onnx_op("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, offset: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    space = list(range(2, x.ndim))
    return ops.layer_norm(
        x, _by_channel(x, scale), _by_channel(x, offset), axis=space, epsilon=epsilon
    )


@onnx_op("GroupNormalization")
def group_norm(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = FLOAT,
) -> Tensor:
    """Before opset 21, the scale and offset have a value for each group, and not each channel."""
    shape = len(x), math.prod(x.shape[2:]), num_groups, x.shape[1] // num_groups
    scale, offset = (v.reshape(num_groups, -1) for v in (scale, offset))
    last = ops.moveaxis(x, 1, -1)
    y = ops.layer_norm(last.reshape(shape), scale, offset, axis=(1, 3), epsilon=epsilon)
    return ops.moveaxis(y.reshape(last.shape), -1, 1)


def _from(axis: int, x: Tensor) -> list[int]:
    return list(range(normalize_axis(axis, x.ndim), x.ndim))


@onnx_op("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    offset: Tensor | None = None,
    *,
    outputs: int = 1,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = FLOAT,
) -> list[Tensor]:
    y = ops.layer_norm(x, scale, offset, axis=_from(axis, x), epsilon=epsilon)
    if outputs == 1:
        return [y]
    mean, variance = ops.moments(unhalved(x), _from(axis, x), keepdims=True)
    return [y, cast(mean, "float32"), cast(ops.rsqrt(variance + epsilon), "float32")]


@onnx_op("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = FLOAT
) -> tuple[Tensor, Tensor]:
    wide = unhalved(x)
    factor = ops.rsqrt(ops.mean(wide * wide, _from(axis, x), keepdims=True) + epsilon)
    return cast(wide * factor * scale, scale.spec.dtype), factor


@onnx_op("MeanVarianceNormalization")
def standardized(x: Tensor, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9) -> Tensor:
    """Its early functions lose the variance of values that lie far from 0."""
    mean, variance = ops.moments(wide := unhalved(x), list(axes or range(x.ndim)), keepdims=True)
    return cast((wide - mean) / (ops.sqrt(variance) + epsilon), x.spec.dtype)


@onnx_op("LpNormalization")
def unit_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    wide = unhalved(x)
    norm = ops.norm(wide, chosen("p", p, {1: 1, 2: 2}), axis, keepdims=True)
    return cast(wide / ops.where(norm == 0, 1, norm), x.spec.dtype)


@onnx_op("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    last = unhalved(channels_last(x))
    if size % 2 and x.ndim == 4:
        y = ops.local_response_normalization(last, size // 2, bias, alpha / size, beta)
    else:
        squares = ops.pad(last * last, [*[(0, 0)] * (x.ndim - 1), ((size - 1) // 2, size // 2)])
        total = ops.add_n([squares[..., i : i + x.shape[1]] for i in range(size)])
        y = last / (bias + alpha / size * total) ** beta
    return channels_first(cast(y, x.spec.dtype))
