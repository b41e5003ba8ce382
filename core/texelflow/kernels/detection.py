"""Kernels that thin out overlapping boxes."""

import math

import numpy as np

from texelflow._base.dtypes import FLOATS
from texelflow._base.kernel import HostKernel
from texelflow._base.spec import Array, Spec


def _overlaps(box: Array, others: Array) -> Array:
    """Intersection over union. Rows hold the low corner, the high corner and the area."""
    sides = np.minimum(box[2:4, None], others[2:4]) - np.maximum(box[:2, None], others[:2])
    shared = np.maximum(sides, 0).prod(0)
    ratio = shared / (box[4] + others[4] - shared)
    return np.where(ratio > 0, ratio, 0)


class NonMaxSuppression(HostKernel, abstract=True):
    """Picks boxes, best score first, and drops those that overlap a picked one too much.

    A box is two opposite corners. The lowest index wins a tie.
    """

    inputs = ("boxes", "scores")
    widen = {"boxes": "float32", "scores": "float32"}

    max_output_size: int
    iou_threshold: float = 0.5
    score_threshold: float = -math.inf

    def infer(self, boxes: Spec, scores: Spec) -> tuple[()]:
        [count] = scores.require(*FLOATS, ndim=1).shape
        if boxes.require(*FLOATS).shape != (count, 4):
            raise ValueError(f"{count} scores need boxes of shape [{count}, 4]")
        if self.max_output_size < 0:
            raise ValueError(f"max_output_size cannot be negative, got {self.max_output_size}")
        if not 0 <= self.iou_threshold <= 1:
            raise ValueError(f"iou_threshold must be from 0 to 1, got {self.iou_threshold}")
        if math.isnan(self.score_threshold):
            raise ValueError("score_threshold cannot be NaN")
        return ()

    @np.errstate(all="ignore")
    def _select(self, boxes: Array, scores: Array, sigma: float = 0.0) -> tuple[Array, Array]:
        """The indices and final scores of the picked boxes."""
        dtype, exact = scores.dtype, np.promote_types(scores.dtype, np.float32)
        boxes, scores = boxes.astype(exact, copy=False), scores.astype(exact, copy=False)
        left = np.flatnonzero(scores > self.score_threshold)
        corners = boxes[left].T.reshape(2, 2, -1)
        low, high = corners.min(0), corners.max(0)
        table, current = np.vstack([low, high, (high - low).prod(0)]), scores[left]
        picked: list[int] = []
        final: list[float] = []
        while left.size and len(picked) < self.max_output_size:
            # Decay lifts a negative score, which must not let it jump the queue.
            best = np.minimum(current, scores[left]).argmax()
            picked.append(left[best])
            final.append(current[best])
            overlap = _overlaps(table[:, best], table)
            if sigma:
                current = current * np.exp(-0.5 / sigma * overlap * overlap)
                keep = (overlap < self.iou_threshold) & (current > self.score_threshold)
            else:
                keep = overlap <= self.iou_threshold
            keep[best] = False
            left, table, current = left[keep], table.compress(keep, 1), current[keep]
        return np.array(picked, np.int32), np.array(final, dtype)


class NonMaxSuppressionV3(NonMaxSuppression):
    """Gives the indices of the picked boxes."""

    def compute(self, boxes: Array, scores: Array) -> Array:
        return self._select(boxes, scores)[0]


class NonMaxSuppressionV4(NonMaxSuppression):
    """Gives the indices, padded with zeros if asked, and how many of them count."""

    several_outputs = True

    pad_to_max_output_size: bool = False

    def compute(self, boxes: Array, scores: Array) -> tuple[Array, Array]:
        picked, _ = self._select(boxes, scores)
        spare = self.max_output_size - len(picked) if self.pad_to_max_output_size else 0
        return np.pad(picked, (0, spare)), np.array(len(picked), np.int32)


class NonMaxSuppressionV5(NonMaxSuppression):
    """Gives the indices and scores. With a positive sigma, overlaps also lower the scores."""

    several_outputs = True

    soft_nms_sigma: float = 0.0

    def infer(self, boxes: Spec, scores: Spec) -> tuple[()]:
        if not self.soft_nms_sigma >= 0:
            raise ValueError(f"soft_nms_sigma must be 0 or more, got {self.soft_nms_sigma}")
        return super().infer(boxes, scores)

    def compute(self, boxes: Array, scores: Array) -> tuple[Array, Array]:
        return self._select(boxes, scores, self.soft_nms_sigma)
