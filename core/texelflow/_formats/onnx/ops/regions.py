"""Ops of detectors, which choose boxes and pool what lies within them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from texelflow._base.spec import Array
from texelflow._formats.onnx.ops.attributes import with_attributes_of
from texelflow._formats.onnx.ops.sampling import Tap, corner_terms, linear_taps, picked
from texelflow._formats.onnx.table import (
    Ints,
    along,
    cast,
    channels_first,
    channels_last,
    chosen,
    int64,
    onnx_op,
)
from texelflow._graphs.interpreter import on_host
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._ops._indexing import from_the_start
from texelflow._runtime.tensor import Tensor, from_host


@onnx_op("NonMaxSuppression", kind="host")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    batch, _, count = scores.spec.require(ndim=3).shape
    if boxes.shape != (batch, count, 4):
        raise ValueError(f"the scores {scores.spec} need boxes of the shape {[batch, count, 4]}")
    corners, values = boxes._read(), scores._read()
    if chosen("center_point_box", center_point_box, {0: False, 1: True}):
        centres, reach = corners[..., :2], corners[..., 2:] / 2
        corners = np.concatenate([centres - reach, centres + reach], -1)
    limit = 0 if most is None else max(min(most.item(), count), 0)
    overlap = 0.0 if iou_threshold is None else iou_threshold.item()
    least = -math.inf if score_threshold is None else score_threshold.item()
    rows = []
    with on_host():
        for image, kind in np.argwhere((values > least).any(2)):
            kept = ops.non_max_suppression(
                corners[image], values[image, kind], limit, overlap, least
            )
            rows += [(image, kind, box) for box in kept.tolist()]
    return int64(np.reshape(rows, (-1, 3)))


def _by_equal_counts(counts: Array, pool: Callable[[Array, Ints], Tensor]) -> Tensor:
    """Regions whose bins read equally many cells down and across are pooled together."""
    if not len(counts):
        return pool(np.arange(0), (1, 1))
    distinct = np.unique(counts, axis=0)
    groups = [np.flatnonzero((counts == each).all(1)) for each in distinct]
    parts = [pool(group, each.tolist()) for group, each in zip(groups, distinct, strict=True)]
    return ops.gather(ops.concatenate(parts), np.argsort(np.concatenate(groups)))


def _on_axis(values: Tensor, axis: int) -> Tensor:
    """From [regions, bins, samples] into [regions, rows, columns, samples down, samples across]."""
    return values[:, None, :, None, :] if axis else values[:, :, None, :, None]


def _aligned(
    x: Tensor,
    regions: Tensor,
    images: Tensor,
    *,
    opset: int,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    if regions.shape != (*images.spec.require(ndim=1).shape, 4):
        raise ValueError(f"{images.size} batch indices need as many boxes, got {regions.spec}")
    usual = "half_pixel" if opset >= 16 else "output_half_pixel"
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0.0}
    shift = chosen(
        "coordinate_transformation_mode", coordinate_transformation_mode or usual, shifts
    )
    averages = chosen("mode", mode.lower(), {"avg": True, "max": False})
    last, bins = channels_last(unhalved(x)), (output_height, output_width)
    images = from_the_start(images, x.spec.require(ndim=4).shape[0])
    # From here on, heights come before widths.
    ends, starts = ops.split(ops.flip(unhalved(regions) * spatial_scale - shift, 1), 2, 1)
    spans = ends - starts if shift else ops.maximum(ends - starts, 1)
    steps = spans / from_host(bins, spans.spec.dtype)

    def taps(start: Tensor, step: Tensor, axis: int, count: int) -> list[Tap]:
        places = np.arange(bins[axis])[:, None] + (np.arange(count) + 0.5) / count
        start, step = (along(values[:, axis], 0, 3) for values in (start, step))
        position = _on_axis(start + step * from_host(places, step.spec.dtype), axis)
        near = (position >= -1) & (position <= x.shape[2 + axis])
        inside = linear_taps(position.clip(0, x.shape[2 + axis] - 1))
        return [Tap(cell, ops.where(near, share, 0)) for cell, share in inside]

    def pool(which: Array | slice, counts: Ints) -> Tensor:
        start, step = starts[which], steps[which]
        if min(counts) < 1:
            return ops.zeros((len(start), *bins, x.shape[1]), last.dtype)
        axes = [taps(start, step, axis, count) for axis, count in enumerate(counts)]
        terms = corner_terms(last, along(images[which], 0, 5), axes)
        if averages:
            return ops.mean(functools.reduce(ops.add, terms), (3, 4))
        return ops.max(functools.reduce(ops.maximum, terms), (3, 4))

    if sampling_ratio > 0:
        y = pool(slice(None), (sampling_ratio, sampling_ratio))
    else:
        corners = regions._read().astype(spans.dtype)[:, ::-1] * spatial_scale - shift
        lengths = np.maximum(corners[:, :2] - corners[:, 2:], 0 if shift else 1)
        y = _by_equal_counts(_whole(np.ceil(lengths / np.array(bins, lengths.dtype))), pool)
    return channels_first(cast(y, x.spec.dtype))


def _whole(values: Array) -> Array:
    if not (abs(values) < 2**31).all():
        raise ValueError("a region's corner is NaN, or lies far outside any image")
    return values.astype(int)


onnx_op("RoiAlign.fixed")(_aligned)


@onnx_op("RoiAlign")
@with_attributes_of(_aligned)
def adaptively_aligned(x: Tensor, regions: Known, images: Tensor, **attributes: Any) -> Tensor:
    """Without a `sampling_ratio`, a region's size decides how many samples it takes."""
    return _aligned(x, regions, images, **attributes)


@onnx_op("MaxRoiPool")
def region_max_pool(
    x: Tensor, regions: Known, *, pooled_shape: Ints, spatial_scale: float = 1.0
) -> Tensor:
    x.spec.require(ndim=4)
    if regions.shape[1:] != (5,) or len(pooled_shape) != 2:
        raise ValueError(f"regions are [count, 5] and pooled to two lengths, got {regions.spec}")
    rows, last = regions._read().astype(np.float32), channels_last(x)
    images, scaled = from_the_start(_whole(rows[:, 0]), len(x)), rows[:, 1:] * spatial_scale
    corners = _whole(np.trunc(scaled + np.copysign(0.5, scaled)))
    bounds = []
    for axis, bins in enumerate(pooled_shape):
        first, final = corners[:, 1 - axis, None], corners[:, 3 - axis, None]
        step = np.maximum(final - first + 1, 1).astype(np.float32) / bins
        edges = step * np.arange(bins + 1, dtype=np.float32)
        pair = np.floor(edges[:, :-1]), np.ceil(edges[:, 1:])
        bounds.append([(first + edge).clip(0, x.shape[2 + axis])[..., None] for edge in pair])

    def pool(which: Array, counts: Ints) -> Tensor:
        cells, filled = [], from_host(True)
        for axis, (start, end) in enumerate(bounds):
            # A short bin reads its last cell again.
            read = np.minimum(start[which] + np.arange(counts[axis]), end[which] - 1)
            cells.append(_on_axis(from_host(read, "int32"), axis))
            filled = filled & _on_axis(from_host((start < end)[which]), axis)
        largest = ops.max(picked(last, along(images[which], 0, 5), cells), (3, 4))
        return ops.where(filled[..., 0], largest, 0)

    counts = np.stack([(end - start).max((1, 2), initial=1) for start, end in bounds], 1)
    return channels_first(_by_equal_counts(counts.astype(int), pool))
