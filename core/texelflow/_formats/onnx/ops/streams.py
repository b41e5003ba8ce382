"""The layers of decoders whose state keeps its size, however long the text."""

from typing import Any

from texelflow._formats.onnx.ops.attention import joined_heads, split_heads
from texelflow._formats.onnx.ops.conv import conv, laid_out
from texelflow._formats.onnx.table import cast, chosen, onnx_op, prepares
from texelflow._mapping.scan import scan
from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._ops.attention import headwise_product
from texelflow._runtime.tensor import Tensor

#: Whether each takes `decay`, and `beta`.
_UPDATE_RULES = {
    "linear": (False, False),
    "gated": (True, False),
    "delta": (False, True),
    "gated_delta": (True, True),
}


def _by_step(x: Tensor, heads: int) -> Tensor:
    """As [length, batch, heads, 1, depth]."""
    return ops.moveaxis(split_heads(unhalved(x), heads), 2, 0)[:, :, :, None]


@onnx_op("LinearAttention")
def linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    outputs: int,
    kv_num_heads: int,
    q_num_heads: int,
    chunk_size: int = 64,
    scale: float = 0,
    update_rule: str = "gated_delta",
    v_num_heads: int = 0,
) -> list[Tensor]:
    """`chunk_size` is a hint for tuning, which changes no result."""
    wanted = chosen("update_rule", update_rule, _UPDATE_RULES)
    for name, x, needed in zip(("decay", "beta"), (decay, beta), wanted, strict=True):
        if needed != (x is not None):
            raise ValueError(f"the rule {update_rule!r} {'needs' if needed else 'takes no'} {name}")
    heads = v_num_heads or kv_num_heads
    q, k, v = map(_by_step, (query, key, value), (q_num_heads, kv_num_heads, heads))
    if v_num_heads:
        q, k = (ops.repeat(x, heads // kv_num_heads, 2) for x in (q, k))
    shape = len(query), heads, k.shape[-1], v.shape[-1]
    if past is not None and past.shape != shape:
        raise ValueError(f"past_state must have the shape {list(shape)}, got {past.spec}")
    kept = None if decay is None else ops.exp(_by_step(decay, heads)).mT
    rates = None if beta is None else _by_step(beta, beta.shape[-1])

    def step(state: Tensor, row: Any) -> tuple[Tensor, Any]:
        q, k, v, kept, rate = row
        state = state if kept is None else state * kept
        state = state + k.mT * (v if rate is None else rate * (v - k @ state))
        return state, (headwise_product(q, state), state if outputs > 2 else None)

    start = ops.zeros(shape, q.dtype) if past is None else cast(past, q.spec.dtype)
    state, (y, states) = scan(step, start, (q, k, v, kept, rates))
    y = joined_heads(ops.moveaxis(y[:, :, :, 0], 0, 2)) * (scale or shape[2] ** -0.5)
    carried = [state] if states is None else [state, ops.moveaxis(states, 0, 1)]
    dtype = (query if past is None else past).spec.dtype
    return [cast(y, query.spec.dtype), *(cast(x, dtype) for x in carried)]


prepares("CausalConvWithState", takes=[1])(laid_out)


@onnx_op("CausalConvWithState")
def causal_conv(
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    batch, channels, length = x.spec.require(ndim=3).shape
    shape = batch, channels, (len(filter) - 1) * dilation
    if past is not None and past.shape != shape:
        raise ValueError(f"past_state must have the shape {list(shape)}, got {past.spec}")
    whole = ops.concatenate([ops.zeros(shape, x.dtype) if past is None else past, x], 2)
    y = conv(whole, filter, bias, dilations=[dilation], group=channels) if length else x
    gated = chosen("activation", activation, {"none": False, "silu": True, "swish": True})
    return ops.silu(y) if gated else y, whole[..., length:]
