"""Ops that make a tensor from a shape or a few numbers, and those that draw one."""

import math

import numpy as np

from texelflow._base.dtypes import KEPT_DTYPES
from texelflow._formats.onnx.elements import FLOAT, held_as, onnx
from texelflow._formats.onnx.table import Ints, cast, integers, onnx_op
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor, from_host

_ZERO = from_host([0.0])


@onnx_op("ConstantOfShape")
def constant_of_shape(shape: Known, *, value: Tensor = _ZERO) -> Tensor:
    return ops.broadcast_to(value.reshape(()), integers(shape))


@onnx_op("EyeLike")
def eye_like(x: Tensor, *, dtype: int = 0, k: int = 0) -> Tensor:
    rows, columns = x.spec.require(ndim=2).shape
    return from_host(np.eye(rows, columns, k, bool), held_as(dtype) if dtype else x.spec.dtype)


@onnx_op("Range", kind="host")
def arange(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = FLOAT) -> Tensor:
    first, last, step = start.item(), limit.item(), delta.item()
    if not step:
        raise ValueError("its step is 0")
    whole = start.spec.kind == "integer"
    count = len(range(first, last, step)) if whole else math.ceil((last - first) / step)
    return from_host(first + np.arange(max(count, 0)) * step, start.spec.dtype)


def _seed(seed: float | None) -> int | None:
    return None if seed is None else int(np.float32(seed).view(np.uint32))


@onnx_op("RandomUniform", kind="random")
def uniform(
    *, shape: Ints, dtype: int = FLOAT, low: float = 0, high: float = 1, seed: float | None = None
) -> Tensor:
    return ops.random_uniform(shape, low, high, seed=_seed(seed), dtype=KEPT_DTYPES[held_as(dtype)])


@onnx_op("RandomNormal", kind="random")
def normal(
    *, shape: Ints, dtype: int = FLOAT, mean: float = 0, scale: float = 1, seed: float | None = None
) -> Tensor:
    kept = KEPT_DTYPES[held_as(dtype)]
    return ops.random_normal(shape, mean, scale, seed=_seed(seed), dtype=kept)


def _type_of(x: Tensor) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(x.spec.dtype)))


@onnx_op("RandomUniformLike", kind="random")
def uniform_like(
    x: Tensor, *, dtype: int = 0, low: float = 0, high: float = 1, seed: float | None = None
) -> Tensor:
    return uniform(shape=x.shape, dtype=dtype or _type_of(x), low=low, high=high, seed=seed)


@onnx_op("RandomNormalLike", kind="random")
def normal_like(
    x: Tensor, *, dtype: int = 0, mean: float = 0, scale: float = 1, seed: float | None = None
) -> Tensor:
    return normal(shape=x.shape, dtype=dtype or _type_of(x), mean=mean, scale=scale, seed=seed)


@onnx_op("Bernoulli", kind="random")
def bernoulli(chance: Tensor, *, dtype: int = 0, seed: float | None = None) -> Tensor:
    return cast(uniform(shape=chance.shape, seed=seed) < chance, held_as(dtype or _type_of(chance)))


@onnx_op("Multinomial", kind="random")
def multinomial(
    logits: Tensor, *, dtype: int = 0, sample_size: int = 1, seed: float | None = None
) -> Tensor:
    samples = ops.multinomial(logits, sample_size, seed=_seed(seed))
    return cast(samples, held_as(dtype)) if dtype else samples


@onnx_op("Dropout")
def no_dropout(
    x: Tensor,
    given: Tensor | None = None,
    training: Tensor | None = None,
    *,
    outputs: int,
    opset: int,
    ratio: float = 0.5,
    seed: int = 0,
) -> list[Tensor]:
    kept = from_host(True, "bool" if opset >= 10 else x.spec.dtype)
    return [x, ops.broadcast_to(kept, x.shape)] if outputs > 1 else [x]


@onnx_op("Dropout.training", kind="random")
def dropout(
    x: Tensor, ratio: Known | None = None, training: Known | None = None, *, seed: int | None = None
) -> tuple[Tensor, Tensor]:
    rate = 0.0 if not training else 0.5 if ratio is None else float(ratio.item())
    kept = ops.random_uniform(x.shape, seed=seed) >= rate
    return ops.where(kept, x / (1 - rate), 0), kept
