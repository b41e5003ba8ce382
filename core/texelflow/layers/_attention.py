"""Layers in which each step of one sequence takes a weighted mean of the steps of another."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal, Self

import numpy as np

from texelflow._base.spec import Shape, normalize_axes
from texelflow._ops import every as ops
from texelflow._ops.attention import attention_scores, attention_weights, headwise_product
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow.layers._fields import Count, Counts, Rate, whole
from texelflow.layers._layer import DIALECT, ranks, with_fields
from texelflow.layers._linear import WithBias, WithKernel
from texelflow.layers._noise import Seeded
from texelflow.layers._registry import register
from texelflow.layers._run import mask_of, set_mask
from texelflow.layers._symbols import OpenShape, fixed_length


def _as_mask(given: TensorLike | None) -> Tensor | None:
    return None if given is None else as_tensor(given).astype("bool")


def _joined(masks: Sequence[TensorLike]) -> Tensor | None:
    return functools.reduce(ops.logical_and, map(as_tensor, masks)) if masks else None


class _Attending(Seeded):
    dropout: float

    def _weights(self, scores: Tensor, allowed: Tensor | None) -> Tensor:
        return attention_weights(scores if allowed is None else ops.where(allowed, scores, -np.inf))

    def _dropped(self, weights: Tensor, training: bool) -> Tensor:
        drops = training and self.dropout
        return weights * self._dropout_factors(weights.shape, self.dropout) if drops else weights


@with_fields
class _Heads(_Attending, WithBias, WithKernel):
    """Projects query, key and value to heads, attends within each, and projects them back."""

    _: KW_ONLY
    sliding_window: int | None = None
    use_gate: bool = False

    supports_masking = True
    _ranks = ranks(3)
    _dialects = ("keras2",)
    _idle_keys = ("flash_attention", "query_shape", "key_shape", "value_shape")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sliding_window is not None:
            whole(self.sliding_window)

    def _head_shapes(self) -> tuple[Shape, Shape, Shape]:
        """The number of heads and their depth, for query, key and value."""
        raise NotImplementedError

    def _features(self, query_shape: OpenShape) -> Shape:
        return (fixed_length(query_shape, -1),)

    def _axes(self, ndim: int) -> Shape:
        return tuple(range(1, ndim - 1))

    def build(
        self,
        query_shape: OpenShape,
        value_shape: OpenShape | None = None,
        key_shape: OpenShape | None = None,
    ) -> None:
        if value_shape is None:
            raise TypeError("it takes a query and a value; for self-attention, write layer(x, x)")
        query, key, value = self._head_shapes()
        mixed = (query[0], value[1])
        self._add_projection("query", (fixed_length(query_shape, -1),), query)
        self._add_projection("key", (fixed_length(key_shape or value_shape, -1),), key)
        if self.use_gate:
            self._add_projection("gate", (fixed_length(query_shape, -1),), mixed)
        self._add_projection("value", (fixed_length(value_shape, -1),), value)
        self._add_projection("attention_output", mixed, self._features(query_shape))

    def _add_projection(self, part: str, summed: Shape, made: Shape) -> None:
        kernel = self._add_kernel(f"{part}/kernel", (*summed, *made), math.prod(summed))
        bias = self._weight(f"{part}/bias", made, "bias") if self.use_bias else None
        setattr(self, f"{part}_kernel", kernel)
        setattr(self, f"{part}_bias", bias)

    def _project(self, part: str, x: Tensor, summed: int = 1) -> Tensor:
        kernel, bias = getattr(self, f"{part}_kernel"), getattr(self, f"{part}_bias")
        kept, rows = x.shape[:-summed], math.prod(x.shape[-summed:])
        if x.shape[-summed:] != kernel.shape[:summed]:
            raise ValueError(
                f"the {part} of {self.name!r} needs {len(kernel)} features, got {x.spec}"
            )
        bias = None if bias is None else bias.ravel()
        y = ops.matmul(x.reshape(*kept, rows), kernel.reshape(rows, -1), bias=bias)
        return y.reshape(*kept, *kernel.shape[summed:])

    def _infer(self, inputs: Any, options: Mapping[str, Any]) -> Any:
        unmasked = {key: x for key, x in options.items() if not key.endswith("_mask")}
        return super()._infer(inputs, unmasked)

    def call(
        self,
        query: Tensor,
        value: Tensor,
        key: Tensor | None = None,
        query_mask: TensorLike | None = None,
        value_mask: TensorLike | None = None,
        key_mask: TensorLike | None = None,
        attention_mask: TensorLike | None = None,
        return_attention_scores: bool = False,
        training: bool = False,
        use_causal_mask: bool = False,
    ) -> Any:
        """Masks are true where attention is allowed. `attention_mask` is (batch, queries, keys).

        The scores, if they are returned after the output, are (batch, heads, queries, keys).
        """
        key = value if key is None else key
        if value.ndim != query.ndim or key.shape[:-1] != value.shape[:-1]:
            raise ValueError(
                f"{self.name!r} needs one rank throughout, and a key for each value; got the query "
                f"{query.spec}, the value {value.spec} and the key {key.spec}"
            )
        axes = self._axes(query.ndim)
        others = [i for i in range(query.ndim - 1) if i not in axes]
        order = (*others, query.ndim - 1, *axes, query.ndim)
        lengths = [tuple(x.shape[i] for i in axes) for x in (query, key)]

        def folded(x: Tensor) -> Tensor:
            """From (..., heads, depth) to (batch axes, heads, steps, depth)."""
            x, cut = x.transpose(order), len(others) + 1
            return x.reshape(*x.shape[:cut], math.prod(x.shape[cut:-1]), x.shape[-1])

        given = zip((query_mask, key_mask, value_mask), (query, key, value), strict=True)
        own = [_as_mask(mask_of(x) if mask is None else mask) for mask, x in given]
        masks: list[TensorLike] = [
            folded(mask[..., None, None]).mT if i else folded(mask[..., None, None])
            for i, mask in enumerate(own)
            if mask is not None
        ]
        if (pairs := _as_mask(attention_mask)) is not None:
            masks.append(self._folded_pairs(pairs, len(others) + 1, *lengths))
        if use_causal_mask or self.sliding_window:
            behind = np.subtract.outer(*(np.arange(math.prod(n)) for n in lengths))
            near = np.abs(behind) < (self.sliding_window or np.inf)
            masks.append(near & (behind >= 0) if use_causal_mask else near)
        parts = {"query": query, "key": key, "value": value}
        q, k, v = (folded(self._project(part, x)) for part, x in parts.items())
        allowed, weights = _joined(masks), None
        if allowed is not None and self._spreads(query, return_attention_scores):
            attends = ops.any(allowed, -1, keepdims=True)
            q, allowed = ops.where(attends, q, 0), allowed | ~attends
        if return_attention_scores or (training and self.dropout):
            weights = self._weights(attention_scores(q, k), allowed)
            mixed = headwise_product(self._dropped(weights, training), v)
        else:
            mixed = ops.attention(q, k, v, mask=allowed)
        mixed = mixed.reshape(*mixed.shape[:-2], *lengths[0], mixed.shape[-1])
        mixed = mixed.transpose(np.argsort(order).tolist())
        if self.use_gate:
            mixed = mixed * ops.sigmoid(self._project("gate", query))
        y = self._project("attention_output", mixed, 2)
        if own[0] is not None:
            set_mask(y, own[0])
        if weights is None or not return_attention_scores:
            return y
        return y, weights.reshape(*weights.shape[:-2], *lengths[0], *lengths[1])

    def _spreads(self, query: Tensor, returns_scores: bool) -> bool:
        """Whether a query that may attend to nothing takes the mean of all values, or else zeros.

        Keras 3 has two ways to compute, which differ in this, and later layers may count padding.
        """
        return self._dialect == "keras2" or not (self.dropout or returns_scores or query.ndim > 3)

    def _folded_pairs(self, mask: Tensor, leading: int, queries: Shape, keys: Shape) -> Tensor:
        pair = (*queries, *keys)
        mask = mask.reshape(*[1] * (len(pair) - mask.ndim), *mask.shape)
        front, back = mask.shape[: -len(pair)], mask.shape[-len(pair) :]
        if len(front) > leading or any(m not in (1, n) for m, n in zip(back, pair, strict=True)):
            raise ValueError(
                f"the attention_mask of {self.name!r} must broadcast to (batch, "
                f"{', '.join(map(str, pair))}), got {mask.spec}"
            )
        front = (*front, *[1] * (leading - len(front)))
        mask = ops.broadcast_to(mask.reshape(*front, *back), (*front, *pair))
        return mask.reshape(*front, math.prod(queries), math.prod(keys))


@register
@with_fields
class MultiHeadAttention(_Heads):
    """layer(query, value, key=None): attention in `num_heads` heads, each of depth `key_dim`.

    It attends along `attention_axes`, by default all between the batch and the features. The output
    has the query's features, or `output_shape`. A step sees those less than `sliding_window` away.
    """

    num_heads: Count
    key_dim: Count
    value_dim: int | None = None
    dropout: Rate = 0.0
    _: KW_ONLY
    output_shape: Any = None
    attention_axes: int | Sequence[int] | None = None

    def _head_shapes(self) -> tuple[Shape, Shape, Shape]:
        keys = self.num_heads, self.key_dim
        return keys, keys, (self.num_heads, whole(self.value_dim or self.key_dim))

    def _features(self, query_shape: OpenShape) -> Shape:
        given: Counts = self.output_shape or super()._features(query_shape)
        return tuple(map(whole, given if isinstance(given, Sequence) else [given]))

    def _axes(self, ndim: int) -> Shape:
        if self.attention_axes is None:
            return super()._axes(ndim)
        axes = normalize_axes(self.attention_axes, ndim)
        if not axes or ndim - 1 in axes:
            raise ValueError(f"attention_axes must name axes before the features, got {axes}")
        return axes

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        from_keras_2 = {DIALECT: "keras2"} if "query_shape" in config else {}
        return super().from_config({**config, **from_keras_2})


@register
@with_fields
class GroupedQueryAttention(_Heads):
    """`MultiHeadAttention` in which neighbouring query heads share a head of key and value."""

    head_dim: Count
    num_query_heads: Count
    num_key_value_heads: Count
    dropout: Rate = 0.0

    _ranks = ranks(3, 3)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_query_heads % self.num_key_value_heads:
            raise ValueError("num_query_heads must be a multiple of num_key_value_heads")

    def _head_shapes(self) -> tuple[Shape, Shape, Shape]:
        shared = self.num_key_value_heads, self.head_dim
        return (self.num_query_heads, self.head_dim), shared, shared


class _OneHead(_Attending):
    """Takes [query, value] or [query, value, key], and projects none of them."""

    _takes_list = True
    _fixed_keys = {"causal": False}

    def _check(self, inputs: Any) -> None:
        if not isinstance(inputs, list | tuple) or len(inputs) not in (2, 3):
            raise ValueError("it takes [query, value] or [query, value, key]")

    def _scaled_query(self, query: Tensor) -> Tensor | None:
        """What gives the scores as a product with the key, if anything does."""
        return None

    def _additive_scores(self, sums: Tensor) -> Tensor:
        raise NotImplementedError

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        return _as_mask(mask[0]) if mask else None

    def call(
        self,
        inputs: Sequence[Tensor],
        mask: Sequence[TensorLike | None] | None = None,
        training: bool = False,
        return_attention_scores: bool = False,
        use_causal_mask: bool = False,
    ) -> Any:
        """`mask` is [query_mask, value_mask]. A masked query gives zeros."""
        query, value, key = inputs[0], inputs[1], inputs[-1]
        if mask is not None and (not isinstance(mask, list | tuple) or len(mask) < 2):
            raise ValueError(f"the mask of {self.name!r} is a list: [query_mask, value_mask]")
        query_mask, value_mask = map(_as_mask, mask[:2] if mask else (None, None))
        masks: list[TensorLike] = [] if value_mask is None else [value_mask[..., None, :]]
        if use_causal_mask:
            masks.append(np.tri(query.shape[-2], key.shape[-2], dtype=bool))
        scaled, weights = self._scaled_query(query), None
        if scaled is not None and not (return_attention_scores or (training and self.dropout)):
            y = ops.attention(scaled, key, value, mask=_joined(masks), scale=1.0)
        else:
            if scaled is None:
                scores = self._additive_scores(query[..., None, :] + key[..., None, :, :])
            else:
                scores = attention_scores(scaled, key, 1.0)
            weights = self._dropped(self._weights(scores, _joined(masks)), training)
            y = weights @ value
        y = y if query_mask is None else ops.where(query_mask[..., None], y, 0)
        return (y, weights) if return_attention_scores else y


@register
@with_fields
class Attention(_OneHead):
    """Luong's attention on [query, value] or [query, value, key], by unscaled dot products.

    `use_scale` learns a factor for them. With score_mode="concat", a score is a learned multiple
    of the sum of tanh(query + key).
    """

    use_scale: bool = False
    score_mode: Literal["dot", "concat"] = "dot"
    dropout: Rate = 0.0

    def build(self, input_shape: Any) -> None:
        self.scale = self.add_weight("scale", (), "ones") if self.use_scale else None
        if self.score_mode == "concat":
            self.concat_score_weight = self.add_weight("concat_score_weight", (), "ones")

    def _scaled(self, x: Tensor) -> Tensor:
        return x if self.scale is None else x * self.scale

    def _scaled_query(self, query: Tensor) -> Tensor | None:
        return self._scaled(query) if self.score_mode == "dot" else None

    def _additive_scores(self, sums: Tensor) -> Tensor:
        return ops.tanh(self._scaled(sums)).sum(-1) * self.concat_score_weight


@register
@with_fields
class AdditiveAttention(_OneHead):
    """Bahdanau's attention: like `Attention`, with scores of sum(scale * tanh(query + key))."""

    use_scale: bool = True
    dropout: Rate = 0.0

    _idle_keys = ("score_mode",)

    def build(self, input_shape: Any) -> None:
        shape = (fixed_length(input_shape[0], -1),)
        self.scale = self.add_weight("scale", shape) if self.use_scale else None

    def _additive_scores(self, sums: Tensor) -> Tensor:
        return (ops.tanh(sums) if self.scale is None else ops.tanh(sums) * self.scale).sum(-1)
