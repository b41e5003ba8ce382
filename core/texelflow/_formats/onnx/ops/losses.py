"""Losses of classifiers."""

import math

from texelflow._formats.onnx.table import cast, chosen, onnx_op
from texelflow._ops import every as ops
from texelflow._ops._arguments import as_indices, unhalved
from texelflow._runtime.tensor import Tensor


@onnx_op("NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    x: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Tensor:
    """A label that is no class gives NaN, since an error would take a read-back."""
    batch, classes, *others = x.spec.require(min_ndim=2).shape
    if labels.shape != (batch, *others) or (weights is not None and weights.shape != (classes,)):
        raise ValueError(
            f"{x.spec} needs labels of the shape {[batch, *others]}, and a weight per class"
        )
    given = as_indices(labels)
    places, wide = given.clip(0, classes - 1), unhalved(x)
    losses = ops.where(
        places == given, -ops.take_along_axis(wide, places[:, None], 1)[:, 0], math.nan
    )
    shares = ops.ones_like(losses) if weights is None else ops.gather(unhalved(weights), places)
    losses = losses * shares
    if ignore_index is not None:
        losses, shares = (ops.where(labels == ignore_index, 0, y) for y in (losses, shares))
    if chosen("reduction", reduction, {"none": False, "sum": True, "mean": True}):
        losses = ops.sum(losses) / ops.sum(shares) if reduction == "mean" else ops.sum(losses)
    return cast(losses, x.spec.dtype)


@onnx_op("SoftmaxCrossEntropyLoss")
def cross_entropy(
    scores: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> list[Tensor]:
    logs = ops.log_softmax(unhalved(scores), 1)
    loss = negative_log_likelihood(
        logs, labels, weights, ignore_index=ignore_index, reduction=reduction
    )
    return [cast(y, scores.spec.dtype) for y in (loss, logs)]
