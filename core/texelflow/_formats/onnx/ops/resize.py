"""Resize: the host works out which cells each output reads, and a kernel or a gather reads them."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from texelflow._base.spec import Array, normalize_axis
from texelflow._formats.onnx.table import (
    Ints,
    along,
    cast,
    channels_first,
    channels_last,
    chosen,
    integers,
    onnx_op,
)
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._ops._arguments import unhalved
from texelflow._runtime.dispatch import apply
from texelflow._runtime.tensor import Tensor, from_host
from texelflow.kernels.resize import Resize, ResizeBilinear, ResizeNearestNeighbor


class _Axis(NamedTuple):
    old: int
    new: int
    scale: float
    start: float = 0.0
    end: float = 1.0

    def positions(self, mode: str) -> Array:
        """Where in the input each output lies."""
        old, new, scale, start, end = self
        i, exact = np.arange(new), old * scale
        centred, share = (i + 0.5) / scale - 0.5, i / max(new - 1, 1)
        formulas = {
            "half_pixel": centred,
            "half_pixel_symmetric": centred + old / 2 * (1 - new / exact),
            "pytorch_half_pixel": centred if new > 1 else 0.0 * i,
            "align_corners": share * (old - 1),
            "asymmetric": i / scale,
            "tf_half_pixel_for_nn": (i + 0.5) / scale,
            "tf_crop_and_resize": (start + (end - start) * (share if new > 1 else i + 0.5))
            * (old - 1),
        }
        # Rounded, so that a position which lands on a cell, or midway, does so exactly.
        return np.asarray(chosen("coordinate_transformation_mode", mode, formulas)).round(9)


class _Taps(NamedTuple):
    """For each output along an axis, the cells that it reads and their shares."""

    cells: Array
    shares: Array

    def is_like(self, kernel: Resize, old: int) -> bool:
        lower, _, share = kernel.sources(old, len(self.cells), "float64")
        expected = lower if kernel.nearest else lower + share
        return bool(np.allclose((self.cells * self.shares).sum(1), expected, 0, 1e-7))


def cubic_weights(distances: Array, a: float) -> Array:
    near = ((a + 2) * distances - (a + 3)) * distances**2 + 1
    far = (((distances - 5) * distances + 8) * distances - 4) * a
    return np.where(distances <= 1, near, np.where(distances < 2, far, 0))


def _nearest(positions: Array, axis: _Axis, rounding: str) -> _Taps:
    ways = {
        "round_prefer_floor": np.ceil(positions - 0.5),
        "round_prefer_ceil": np.floor(positions + 0.5),
        "floor": np.floor(positions),
        "ceil": np.ceil(positions),
    }
    cells = chosen("nearest_mode", rounding, ways).clip(0, axis.old - 1).astype(int)[:, None]
    return _Taps(cells, np.ones(cells.shape))


def _blended(positions: Array, axis: _Axis, a: float | None, antialias: int, inside: int) -> _Taps:
    """Linear, or cubic with the coefficient a. `inside` leaves out the cells past the ends."""
    narrowing = min(axis.scale, 1) if antialias else 1
    reach = math.ceil((1 if a is None else 2) / narrowing)
    cells = np.floor(positions).astype(int)[:, None] + np.arange(1 - reach, reach + 1)
    distances = np.abs(cells - positions[:, None]) * narrowing
    shares = np.maximum(1 - distances, 0) if a is None else cubic_weights(distances, a)
    if inside:
        shares = shares * ((cells >= 0) & (cells < axis.old))
    totals = shares.sum(1, keepdims=True)
    return _Taps(cells.clip(0, axis.old - 1), shares / np.where(totals, totals, 1))


def _by_kernel(x: Tensor, taps: dict[int, _Taps], kind: type[Resize]) -> Tensor | None:
    """For channels-last images, if a kernel reads the same cells."""
    if x.ndim != 4 or taps.keys() - {1, 2} or not all(len(t.cells) for t in taps.values()):
        return None
    height, width = (len(taps[i].cells) if i in taps else x.shape[i] for i in (1, 2))
    for corners, centres in ((False, False), (False, True), (True, False)):
        kernel = kind((height, width), corners, centres)
        if all(each.is_like(kernel, x.shape[i]) for i, each in taps.items()):
            return apply(kernel, x)
    return None


def _by_gathers(x: Tensor, taps: dict[int, _Taps]) -> Tensor:
    for axis, (cells, shares) in taps.items():
        if cells.shape[1] == 1:
            x = ops.gather(x, cells[:, 0], axis)
        else:
            weights = from_host(shares, x.spec.dtype).reshape(
                *cells.shape, *[1] * (x.ndim - axis - 1)
            )
            x = ops.sum(ops.gather(x, cells, axis) * weights, axis + 1)
    return x


def _as_meant(scale: float) -> float:
    """float32's 1/3 is a little more, and would put each position just before its cell."""
    simple = float(Fraction(scale).limit_denominator(1000))
    return simple if np.float32(simple) == scale else scale


def _axes(
    x: Tensor, which: Ints, roi: list[float], scales: list[float], sizes: list[int], policy: str
) -> dict[int, _Axis]:
    old = [x.shape[axis] for axis in which]
    if len(sizes or scales) != len(old) or min(sizes or scales) < 0 or (scales and 0 in scales):
        raise ValueError(f"it needs a positive scale or a size for each of {len(old)} axes")
    if sizes:
        scales = [new / n if n else 1 for new, n in zip(sizes, old, strict=True)]
        policies = {"stretch": None, "not_larger": min, "not_smaller": max}
        if pick := chosen("keep_aspect_ratio_policy", policy, policies):
            scales = [pick(scales)] * len(old)
            sizes = [int(n * scales[0] + 0.5) for n in old]
    else:  # In float32, where 10 * 0.7 is 7.
        sizes = [
            int(np.float32(n) * np.float32(scale)) for n, scale in zip(old, scales, strict=True)
        ]
        scales = [*map(_as_meant, scales)]
    return {
        normalize_axis(axis, x.ndim): _Axis(old[i], sizes[i], scales[i], *roi[i :: len(old)])
        for i, axis in enumerate(which)
    }


def _floats(x: Tensor | None) -> list[float]:
    return [] if x is None else [float(value) for value in x._read().flat]


@onnx_op("Resize")
def resize(
    x: Tensor,
    roi: Known | None = None,
    scales: Known | None = None,
    sizes: Known | None = None,
    *,
    opset: int = 11,
    antialias: int = 0,
    axes: Ints | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    mapping = coordinate_transformation_mode
    if opset < 11:
        roi, scales, mapping = None, roi, "asymmetric"
    crops = mapping == "tf_crop_and_resize"
    blends = chosen(
        "mode", mode, {"nearest": False, "linear": True, "bilinear": True, "cubic": True}
    )
    region, which = _floats(roi) if crops else [], axes or range(x.ndim)
    every = _axes(x, which, region, _floats(scales), integers(sizes), keep_aspect_ratio_policy)
    changed = {i: axis for i, axis in every.items() if axis[1:] != (axis.old, 1, 0, 1)}
    if 0 in (axis.new for axis in every.values()):
        return ops.zeros(
            [every[i].new if i in every else n for i, n in enumerate(x.shape)], x.dtype
        )
    spatial = x.ndim > 2 and min(changed, default=0) > 1
    y, taps, outside = channels_last(x) if spatial else x, {}, {}
    for i, axis in changed.items():
        positions = axis.positions(mapping)
        outside[i - spatial] = (positions < 0) | (positions > axis.old - 1)
        if blends:
            a = cubic_coeff_a if mode == "cubic" else None
            taps[i - spatial] = _blended(positions, axis, a, antialias, exclude_outside)
        else:
            rounding = nearest_mode if opset >= 11 else "ceil" if axis.scale < 1 else "floor"
            taps[i - spatial] = _nearest(positions, axis, rounding)
    if blends:
        y = unhalved(y) if y.spec.kind == "float" else cast(y, "float32")
    kind = ResizeBilinear if blends else ResizeNearestNeighbor
    plain = y.spec.kind == "float" and all(t.cells.shape[1] <= 2 for t in taps.values())
    by_kernel = _by_kernel(y, taps, kind) if plain and taps else None
    y = _by_gathers(y, taps) if by_kernel is None else by_kernel
    for i, beyond in outside.items() if crops else ():
        y = ops.where(along(from_host(beyond), i, y.ndim), extrapolation_value, y)
    if x.spec.kind == "integer" and blends and (antialias or mode == "cubic"):
        # Its overshoot must not wrap around. Plain blends are cut off, as in onnxruntime.
        y = ops.clip(ops.round(y), *map(float, (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)))
    y = cast(y, x.spec.dtype)
    return channels_first(y) if spatial else y


@onnx_op("Upsample")
def upsample(
    x: Tensor, given: Known | None = None, *, mode: str = "nearest", scales: tuple[float, ...] = ()
) -> Tensor:
    return resize(x, from_host(scales) if given is None else given, opset=10, mode=mode)
