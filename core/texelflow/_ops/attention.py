"""Scaled dot-product attention, and its steps for callers that work between them."""

import math

import numpy as np

from texelflow._ops import reduce
from texelflow._ops._arguments import promoted, unhalved
from texelflow._ops.binary import where
from texelflow._ops.matmul import matmul
from texelflow._ops.unary import exp
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor
from texelflow._transforms.autodiff import stop_gradient

__all__ = ["attention"]


def headwise_product(a: Tensor, b: Tensor, transpose_b: bool = False) -> Tensor:
    """a @ b, where a head of b, on the third axis from the end, may serve several of a's."""
    if min(a.ndim, b.ndim) < 3 or 1 in (a.shape[-3], b.shape[-3]) or a.shape[-3] == b.shape[-3]:
        return matmul(a, b, transpose_b=transpose_b)
    (*batch, heads, rows, columns), shared = a.shape, b.shape[-3]
    if not shared or heads % shared:
        raise ValueError(f"attention: {heads} query heads cannot share {shared} key heads evenly")
    y = matmul(
        a.reshape(*batch, shared, heads // shared * rows, columns), b, transpose_b=transpose_b
    )
    return y.reshape(*y.shape[:-3], heads, rows, y.shape[-1])


def attention_scores(query: Tensor, key: Tensor, scale: float | None = None) -> Tensor:
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else scale
    return headwise_product(query, key, transpose_b=True) * scale


def _weights_and_totals(scores: Tensor) -> tuple[Tensor, Tensor | int]:
    if not scores.size:
        return scores, 1
    largest = reduce.max(stop_gradient(scores), -1, keepdims=True)
    weights = exp(scores - where(largest == -math.inf, 0, largest))
    total = reduce.sum(weights, -1, keepdims=True)
    return weights, where(total == 0, 1, total)


def attention_weights(scores: Tensor) -> Tensor:
    """The softmax of each row, or zeros where all of it is -inf."""
    weights, totals = _weights_and_totals(scores)
    return weights / totals


def attended(scores: Tensor, value: Tensor) -> Tensor:
    """attention_weights(scores) @ value. Divided last, which a GPU does in the product's pass."""
    weights, totals = _weights_and_totals(scores)
    return headwise_product(weights, value) / totals


def attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    *,
    mask: TensorLike | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """softmax(query @ key.mT * scale) @ value, for shapes [..., heads, length, depth].

    `scale` defaults to depth ** -0.5. Neighbouring query heads may share a head of key and value.
    `mask` broadcasts to [..., queries, keys]: a bool one is true where a query may attend, and a
    float one is added to the scores. With `causal`, query i attends to keys 0 to i. A query that
    may attend to nothing gives zeros.
    """
    given = promoted(query, key, value, at_least="float32")
    q, k, v = map(unhalved, given)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            "attention: query and key need the same depth, and key and value the same length, "
            f"got {q.spec}, {k.spec} and {v.spec}"
        )
    scores = attention_scores(q, k, scale)
    if mask is not None:
        if (mask := as_tensor(mask)).spec.kind not in ("bool", "float"):
            raise TypeError(
                f"attention: a mask selects as bools or adds as floats, got {mask.spec}"
            )
        selects = mask.spec.kind == "bool"
        scores = where(mask, scores, -math.inf) if selects else scores + mask.astype(scores.dtype)
    if causal:
        scores = where(np.tri(*scores.shape[-2:], dtype=bool), scores, -math.inf)
    return attended(scores, v).astype(given[0].dtype)
