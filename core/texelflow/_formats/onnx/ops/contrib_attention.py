"""onnxruntime's own attention ops, which are older than the standard one."""

import math
from typing import Any

from texelflow._formats.onnx.ops.attention import (
    Attended,
    after,
    attend,
    band,
    joined_heads,
    per_example,
    rotary_embedding,
    rotated,
    split_heads,
)
from texelflow._formats.onnx.ops.attributes import refuse, with_attributes_of
from texelflow._formats.onnx.ops.contrib_fused import plus
from texelflow._formats.onnx.ops.gather import cache_update
from texelflow._formats.onnx.ops.shape import padded, pieces
from texelflow._formats.onnx.table import Ints, cast, chosen, onnx_op
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._ops._arguments import as_indices
from texelflow._runtime.tensor import Tensor


def _unpadded(mask: Tensor, batch: int, keys: int) -> Tensor:
    """From flags for keys, or for queries and keys; or from ends, which starts may follow."""
    if mask.ndim in (2, 3):
        return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) > 0
    if mask.shape not in ((batch,), (2 * batch,)):
        raise ValueError(f"the mask {mask.spec} is not supported for a batch of {batch}")
    places = ops.arange(keys)
    before_end = places < per_example(mask[:batch])
    return before_end if len(mask) == batch else before_end & (places >= per_example(mask[batch:]))


def _attend_padded(
    heads: tuple[Tensor, Tensor, Tensor],
    past_length: int,
    mask: Tensor | None,
    bias: Tensor | None,
    *,
    mask_filter_value: float = -10000.0,
    scale: float = 0,
    unidirectional: int = 0,
) -> Attended:
    """Padding is only scored down, so a query that has nothing else still attends to it."""
    (batch, _, queries, _), keys = heads[0].shape, heads[1].shape[2]
    penalty = (
        None if mask is None else ops.where(_unpadded(mask, batch, keys), 0, mask_filter_value)
    )
    causal = band(queries, keys, past_length, -1, 0) if unidirectional and queries > 1 else None
    return attend(*heads, [bias, penalty, causal], scale or None)


@with_attributes_of(_attend_padded)
def self_attention(
    projected: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    bias: Tensor | None,
    *,
    num_heads: int,
    outputs: int,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Ints = (),
    rotary_embedding_dim: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    """Queries, keys and values lie side by side, and a cache has keys and values stacked."""
    refuse(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    widths = qkv_hidden_sizes or [projected.shape[-1] // 3] * 3
    q, k, v = (split_heads(x, num_heads) for x in pieces(projected, widths, 2))
    if past is not None:
        k, v = after(past[0], k), after(past[1], v)
    y = _attend_padded((q, k, v), k.shape[2] - q.shape[2], mask, bias, **attributes).y
    return [cast(joined_heads(y), q.spec.dtype), *([ops.stack([k, v])] if outputs > 1 else [])]


@onnx_op("com.microsoft.Attention")
@with_attributes_of(self_attention)
def projecting_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_length: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    refuse(past_sequence_length=past_length)
    return self_attention(plus(x @ weights, bias), mask, past, attention_bias, **attributes)


@onnx_op("com.microsoft.MultiHeadAttention")
@with_attributes_of(_attend_padded)
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    beams: Tensor | None = None,
    *,
    num_heads: int,
    outputs: int,
    **attributes: Any,
) -> list[Tensor]:
    """The last input that is given may hold those that follow, along a fourth axis of five."""
    refuse(past_sequence_length=past_length, cache_indirection=beams)
    *parts, last = given = [x for x in (query, key, value) if x is not None]
    if last.ndim == 5:
        given = parts + [x.reshape(*x.shape[:2], -1) for x in ops.unstack(last, 3)]
    if len(given) != 3:
        raise ValueError("it needs a query, a key and a value, apart or packed")
    if bias is not None:  # Heads that come split are a cache, which has had its bias.
        width = given[0].shape[-1]
        biases = pieces(bias, [width, width, len(bias) - 2 * width], 0)
        given = [x if x.ndim == 4 else x + b for x, b in zip(given, biases, strict=True)]
    q, new, v = (split_heads(x, num_heads) for x in given)
    k, v = after(past_key, new), after(past_value, v)
    done = _attend_padded((q, k, v), k.shape[2] - new.shape[2], mask, attention_bias, **attributes)
    return [cast(y, query.spec.dtype) for y in (joined_heads(done.y), k, v, done.masked)[:outputs]]


@onnx_op("com.microsoft.GroupQueryAttention")
def group_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_places: Tensor,
    longest: Known,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    query_seqlens: Tensor | None = None,
    *,
    kv_num_heads: int,
    num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    local_window_size: int = -1,
    qk_norm_epsilon: float = 1e-6,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = -1,
    softcap: float = 0,
    v_quant_type: str = "NONE",
) -> list[Tensor]:
    """Examples are padded at the end. The cache grows to the longest, unless it has room."""
    refuse(
        k_quant_type=int(k_quant_type != "NONE"), v_quant_type=int(v_quant_type != "NONE"),
        k_scale=k_scale, v_scale=v_scale, kv_cache_bit_width=kv_cache_bit_width,
        q_norm_weight=q_norm_weight, k_norm_weight=k_norm_weight,
        query_seqlens=query_seqlens, sliding_window_cache=sliding_window_cache,
    )  # fmt: skip
    if key is None or value is None:
        counts = [num_heads, kv_num_heads, kv_num_heads]
        q, k, v = pieces(split_heads(query, sum(counts)), counts, 1)
    else:
        q, k, v = map(split_heads, (query, key, value), (num_heads, kv_num_heads, kv_num_heads))
    queries, keys, ends = q.shape[2], longest.item(), per_example(last_places) + 1
    room = 0 if past_key is None else past_key.shape[2]
    if k.shape[2] != queries or not queries <= keys <= room + queries or not local_window_size:
        raise ValueError(
            f"{queries} queries, {k.shape[2]} new keys and {room} cached ones do not fit a total "
            f"length of {keys} and a window of {local_window_size}"
        )
    starts = 0 * ends if queries == keys else ends - queries
    if do_rotary:
        if cos is None or sin is None:
            raise ValueError("do_rotary needs cos_cache and sin_cache")
        if keys > len(cos):
            raise ValueError(f"{keys} tokens are more than the {len(cos)} rotary positions")
        if positions is None or queries == keys:  # For a prompt, only the first one counts.
            positions = _counted_on(starts if positions is None else positions[0, 0], queries)
        cos, sin = ops.gather(cos, positions), ops.gather(sin, positions)
        q, k = (rotated(x, cos, sin, rotary_interleaved) for x in (q, k))

    def cached(past: Tensor | None, new: Tensor) -> Tensor:
        if past is None or not room:
            return new
        grown = padded(past, [(0, 0), (0, 0), (0, max(keys - room, 0)), (0, 0)])
        return cache_update(grown, new, starts)

    k, v = cached(past_key, k), cached(past_value, v)
    near = band(queries, keys, starts, max(local_window_size - 1, -1), 0 if causal else -1)
    masks = [None if bias is None else bias[..., :keys], near, ops.arange(keys) < ends]
    if sinks is None and smooth_softmax == 1:
        sinks = ops.zeros(num_heads, q.dtype)
    done = attend(q, k[:, :, :keys], v[:, :, :keys], masks, scale or None, softcap, sinks)
    results = [joined_heads(done.y), k, v]
    if (
        scores := chosen("qk_output", qk_output, {0: None, 1: done.masked, 2: done.weights})
    ) is not None:
        results.append(ops.where(scores == -math.inf, 0, scores))
    return [cast(y, query.spec.dtype) for y in results]


def _counted_on(starts: Tensor, count: int) -> Tensor:
    return as_indices(starts).reshape(-1, 1) + ops.arange(count)


@onnx_op("com.microsoft.RotaryEmbedding")
def rotary_by_positions(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    """A single position is that of the first token."""
    refuse(is_packed_batching=is_packed_batching, scale=int(scale != 1))
    return rotary_embedding(
        x, cos, sin, _counted_on(positions, x.shape[-2]) if positions.size == 1 else positions,
        interleaved=interleaved,
        num_heads=num_heads or x.shape[-1] // (2 * cos.shape[-1]),
        rotary_embedding_dim=rotary_embedding_dim,
    )  # fmt: skip
