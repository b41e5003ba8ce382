"""Ops that thin out overlapping boxes. They run on the host, so call them outside `jit`."""

import math

from texelflow._ops._arguments import attribute
from texelflow._runtime.dispatch import apply, apply_many
from texelflow._runtime.tensor import Tensor, TensorLike
from texelflow.kernels import detection as kernels

__all__ = ["non_max_suppression", "non_max_suppression_padded", "non_max_suppression_with_scores"]


def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
) -> Tensor:
    """The indices of the best boxes, best first, leaving out those that overlap a better one.

    Each row of `boxes` is two opposite corners, (y1, x1, y2, x2). A box is left out if its score is
    not above `score_threshold`, or its intersection over union with a kept box is above
    `iou_threshold`.
    """
    limits = map(attribute, (max_output_size, iou_threshold, score_threshold))
    return apply(kernels.NonMaxSuppressionV3(*limits), boxes, scores)


def non_max_suppression_padded(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    *,
    pad_to_max_output_size: bool = False,
) -> tuple[Tensor, Tensor]:
    """The indices from `non_max_suppression`, padded with zeros if asked, and how many count."""
    limits = map(
        attribute, (max_output_size, iou_threshold, score_threshold, pad_to_max_output_size)
    )
    indices, count = apply_many(kernels.NonMaxSuppressionV4(*limits), boxes, scores)
    return indices, count


def non_max_suppression_with_scores(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    soft_nms_sigma: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """The indices from `non_max_suppression`, and their scores.

    With a positive sigma, each kept box multiplies the other scores by exp(-iou**2 / (2 * sigma)),
    and drops a box whose overlap reaches `iou_threshold`.
    """
    limits = map(attribute, (max_output_size, iou_threshold, score_threshold, soft_nms_sigma))
    indices, final = apply_many(kernels.NonMaxSuppressionV5(*limits), boxes, scores)
    return indices, final
