import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from texelflow.extend import Array
from texelflow.kernels import detection as kernels
from texelflow_conformance._accuracy import Exact, Ulps
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import Maker
from texelflow_conformance._one_of import OneOf
from texelflow_conformance._space import Size, space


def _iou(a: list[float], b: list[float]) -> float:
    shared, area_a, area_b = 1.0, 1.0, 1.0
    for axis in (0, 1):
        (a0, a1), (b0, b1) = sorted(a[axis::2]), sorted(b[axis::2])
        shared *= max(min(a1, b1) - max(a0, b0), 0)
        area_a, area_b = area_a * (a1 - a0), area_b * (b1 - b0)
    return shared / (area_a + area_b - shared) if shared else 0.0


def _suppressed(k: kernels.NonMaxSuppression, boxes: Array, scores: Array) -> Any:
    """A queue by score, in which a box meets the picked ones only on reaching the front."""
    sigma = k.attributes.get("soft_nms_sigma", 0)
    queue = [(-score, i, 0) for i, score in enumerate(scores.tolist()) if score > k.score_threshold]
    picked: dict[int, float] = {}
    corners = boxes.tolist()
    while queue and len(picked) < k.max_output_size:
        queue.sort()
        negated, i, met = queue.pop(0)
        overlaps = [_iou(corners[i], corners[j]) for j in list(picked)[met:]]
        if any(v >= k.iou_threshold if sigma else v > k.iou_threshold for v in overlaps):
            continue
        score = -negated * (math.exp(-sum(v * v for v in overlaps) / (2 * sigma)) if sigma else 1)
        if score == -negated:
            picked[i] = score
        elif score > k.score_threshold:
            queue.append((-score, i, len(picked)))
    indices = list(picked)
    if isinstance(k, kernels.NonMaxSuppressionV4):
        indices += [0] * (k.max_output_size - len(picked)) * k.pad_to_max_output_size
        return np.array(indices, int), len(picked)
    if isinstance(k, kernels.NonMaxSuppressionV5):
        return np.array(indices, int), np.array(list(picked.values()), float)
    return np.array(indices, int)


@entry(
    kernels.NonMaxSuppressionV3,
    kernels.NonMaxSuppressionV4,
    reference=_suppressed,
    accuracy=Exact(),
)
@entry(kernels.NonMaxSuppressionV5, reference=_suppressed, accuracy=Ulps(64))
def suppression(make: Maker, kind: Any) -> Iterator[Example]:
    option = {kernels.NonMaxSuppressionV4: True, kernels.NonMaxSuppressionV5: 0.5}.get(kind)
    for extra in [(), (option,)] if option else [()]:
        for count, most, iou, floor in ((0, 3, 0.5, 0), (9, 0, 0.5, 0), (30, 40, 0.25, -math.inf)):
            yield Example(kind(most, iou, floor, *extra), make.floats(count, 4), make.floats(count))
        yield Example(kind(8, 0.5, 0.5, *extra), make.floats(40, 4), make.spiked(40).clip(-2, 2))
        # Tied scores, overlaps of exactly a half, a box with no area, and one that stands apart.
        boxes = [[0, 0, 2, 2], [2, 2, 0, 1], [0, 0, 2, 2], [1, 1, 1, 1], [5, 5, 6, 6]]
        for iou in (0, 0.5, 1):
            yield Example(kind(9, iou, 0, *extra), boxes, [1.0, 1.0, 1.0, 0.5, 0.25])
    yield Invalid(kind(2), make.floats(3, 5), make.floats(3))
    yield Invalid(kind(2), make.floats(3, 4), make.floats(2))
    for bad in (kind(-1), kind(2, 1.5), kind(2, 0.5, math.nan)):
        yield Invalid(bad, make.floats(3, 4), make.floats(3))
    if kind is kernels.NonMaxSuppressionV5:
        yield Invalid(kind(2, soft_nms_sigma=-1), make.floats(3, 4), make.floats(3))


@space(
    kernels.NonMaxSuppressionV3,
    kernels.NonMaxSuppressionV4,
    kernels.NonMaxSuppressionV5,
    count=Size(longest=512),
    most_picked=(OneOf(1, 3, 8), OneOf(20, 33, 100)),
    iou=(0.5, OneOf(0.125, 0.25, 0.75)),
    floor=(-math.inf, OneOf(0.25, 0.75)),
    extra=lambda kind: {
        kernels.NonMaxSuppressionV4: [(False,), (True,)],
        kernels.NonMaxSuppressionV5: [(0.0,), (0.5,)],
    }.get(kind, [()]),
)
def _suppression_call(
    make: Maker,
    kind: Any,
    count: int,
    most_picked: int,
    iou: float,
    floor: float,
    extra: tuple[float, ...],
) -> Example:
    """Whole corners and thresholds of few bits, so that rounding decides no overlap."""
    corners = make.ints(count, 2, low=0, high=2 * math.isqrt(count) + 2)
    boxes = np.hstack([corners, corners + make.ints(count, 2, low=4, high=9)])
    scores = make.floats(count, low=0, high=1)
    return Example(kind(most_picked, iou, floor, *extra), boxes.astype(np.float32), scores)
