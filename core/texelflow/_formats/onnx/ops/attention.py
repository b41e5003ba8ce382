"""Attention and rotary embeddings. Within, tensors are [batch, heads, length, depth]."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

from texelflow._formats.onnx.ops.shape import concat, padded
from texelflow._formats.onnx.table import along, cast, chosen, onnx_op
from texelflow._ops import every as ops
from texelflow._ops._arguments import as_indices, unhalved
from texelflow._ops.attention import attended, attention_scores, attention_weights, headwise_product
from texelflow._runtime.tensor import Tensor


def split_heads(x: Tensor, heads: int) -> Tensor:
    """From [batch, length, heads * depth], unless they are split already."""
    if x.ndim == 4:
        return x
    batch, length, width = x.spec.require(ndim=3).shape
    if heads < 1 or width % heads:
        raise ValueError(f"{x.spec} cannot be split into {heads} heads")
    return ops.swapaxes(x.reshape(batch, length, heads, width // heads), 1, 2)


def joined_heads(y: Tensor) -> Tensor:
    batch, heads, length, depth = y.shape
    return ops.swapaxes(y, 1, 2).reshape(batch, length, heads * depth)


def after(past: Tensor | None, new: Tensor) -> Tensor:
    return new if past is None else concat(past, new, axis=2)


def per_example(lengths: Tensor) -> Tensor:
    return along(as_indices(lengths), 0, 4)


def band(queries: int, keys: int, offset: Tensor | int, left: int, right: int) -> Tensor | None:
    """Whether each key lies so near the query's place, `offset` and up. -1 is no bound."""
    if isinstance(offset, int) and offset + right >= keys - 1:  # As for a decoder's next token.
        right = -1
    if left < 0 and right < 0:
        return None
    ahead = ops.arange(keys) - (ops.arange(queries)[:, None] + offset)
    bounds = [distance <= most for distance, most in ((-ahead, left), (ahead, right)) if most >= 0]
    return functools.reduce(ops.logical_and, bounds)


class Attended(NamedTuple):
    """The result, and the scores after each step toward it. None is float16."""

    y: Tensor
    scaled: Tensor
    capped: Tensor
    masked: Tensor
    weights: Tensor


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    masks: Iterable[Tensor | None],
    scale: float | None,
    softcap: float = 0,
    sinks: Tensor | None = None,
) -> Attended:
    """A mask selects as bools, or else is added. `sinks` is each head's score for no key."""
    scaled = attention_scores(unhalved(query), unhalved(key), scale)
    masked = capped = ops.tanh(scaled / softcap) * softcap if softcap > 0 else scaled
    for mask in masks:
        if mask is not None and mask.spec.kind == "bool":
            masked = ops.where(mask, masked, -math.inf)
        elif mask is not None:
            masked = masked + cast(mask, masked.spec.dtype)
    if masked.shape != scaled.shape:
        raise ValueError(f"a mask does not broadcast to the scores' shape, {list(scaled.shape)}")
    if sinks is None:
        y = attended(masked, unhalved(value))
        return Attended(y, scaled, capped, masked, attention_weights(masked))
    column = ops.broadcast_to(along(unhalved(sinks), 1, 4), (*masked.shape[:3], 1))
    weights = attention_weights(ops.concatenate([masked, column], -1))[..., :-1]
    return Attended(headwise_product(weights, unhalved(value)), scaled, capped, masked, weights)


@onnx_op("Attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    opset: int,
    outputs: int,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0,
    softmax_precision: int = 0,
) -> list[Tensor]:
    """The softmax is never taken in less than float32, whatever `softmax_precision` allows."""
    if (past_key is None) != (past_value is None):
        raise ValueError("past_key and past_value must be given together")
    if past_key is not None and lengths is not None:
        raise ValueError("nonpad_kv_seqlen is for a cache outside the op, so not with past_key")
    if min(left_window_size, right_window_size) < -1:
        raise ValueError("a window's size is at least 0, or -1 for no bound")
    q, new = split_heads(query, q_num_heads), split_heads(key, kv_num_heads)
    k, v = after(past_key, new), after(past_value, split_heads(value, kv_num_heads))
    queries, keys = q.shape[2], k.shape[2]
    if mask is not None and mask.ndim and (opset >= 24 or mask.shape[-1] != 1):
        widths = [*[(0, 0)] * (mask.ndim - 1), (0, max(keys - mask.shape[-1], 0))]
        mask = padded(mask, widths, fill=-math.inf if mask.spec.kind == "float" else 0)
    offset = keys - new.shape[2] if lengths is None else per_example(lengths) - queries
    near = band(queries, keys, offset, left_window_size, 0 if is_causal else right_window_size)
    filled = None if lengths is None else ops.arange(keys) < per_example(lengths)
    y, *steps = attend(q, k, v, [mask, near, filled], scale, softcap)
    scores = chosen("qk_matmul_output_mode", qk_matmul_output_mode, dict(enumerate(steps)))
    results = [cast(y if query.ndim == 4 else joined_heads(y), query.spec.dtype), k, v]
    return [*results, cast(scores, query.spec.dtype)] if outputs > 3 else results


def rotated(x: Tensor, cos: Tensor, sin: Tensor, interleaved: int) -> Tensor:
    """Turn as many pairs at the start of each head as there are angles, [batch, length, pairs]."""
    pairs, wide = cos.spec.require(ndim=3).shape[2], unhalved(x)
    if 2 * pairs > x.shape[3]:
        raise ValueError(f"{pairs} angles are too many for heads of {x.shape[3]} values")
    cos, sin, part = unhalved(cos)[:, None], unhalved(sin)[:, None], wide[..., : 2 * pairs]
    a, b = (part[..., 0::2], part[..., 1::2]) if interleaved else ops.split(part, 2, -1)
    halves = [a * cos - b * sin, a * sin + b * cos]
    turned = [ops.stack(halves, -1).reshape(part.shape)] if interleaved else halves
    return cast(concat(*turned, wide[..., 2 * pairs :], axis=-1), x.spec.dtype)


@onnx_op("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = split_heads(x, num_heads)
    if cos.shape[-1] != (pairs := (rotary_embedding_dim or heads.shape[3]) // 2):
        raise ValueError(f"the caches need {pairs} angles for each position, got {cos.spec}")
    if positions is not None:
        cos, sin = ops.gather(cos, positions), ops.gather(sin, positions)
    y = rotated(heads, cos, sin, interleaved)
    return y if x.ndim == 4 else joined_heads(y)
