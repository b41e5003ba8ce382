"""For each element of each value of a program, the interval in which a right backend's lies.

A kernel's interval holds its reference's results for all inputs within theirs, widened by the
kernel's accuracy. So errors may add up, cancel or cross a jump, and raise no false alarm. Where
nothing can be said, both ends are NaN, and the element is not judged.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from texelflow.extend import Array, Kernel, Spec, Trait, infer
from texelflow_conformance._entry import ENTRIES
from texelflow_conformance._programs.program import Input, Program, Step, Value
from texelflow_conformance._trial import expected

#: Beyond this, a product within a kernel may overflow though its result would not.
_LARGEST = 1e15
#: More than all the terms of a sum can lose by being flushed to zero.
_UNDERFLOW = 1e-30
_SMALLEST_NORMAL = float(np.finfo(np.float32).tiny)
_LARGEST_ANGLE = 1e4

#: These are exact on whole numbers, as long as float32 can hold each partial result.
_WHOLE = {"Add", "Sub", "Multiply", "Square", "AddN", "Sum", "Cumsum", "BatchMatMul"}
#: Elementwise kernels that may turn or jump elsewhere than at 0 and where their inputs meet.
_WAVY = {"Tan", "Mod", "FloorDiv", "Atan2", "BitwiseAnd"}
#: These only move elements, so one that is unknown spoils no other.
_MOVING = {
    *("Identity", "Reshape", "ExpandDims", "Transpose", "BroadcastTo", "Tile", "PadV2"),
    *("MirrorPad", "Slice", "StridedSlice", "Reverse", "Concat", "Pack", "Unpack", "SplitV"),
    *("GatherV2", "GatherNd", "DepthToSpace", "SpaceToBatchND", "BatchToSpaceND"),
}
#: No result of these falls when a float input grows.
_RISING = _MOVING | {
    *("AddN", "Sum", "Mean", "Max", "Min", "Cumsum", "UnsortedSegmentSum", "ScatterNd"),
    *("MaxPool", "AvgPool", "AvgPoolGrad", "ResizeBilinear", "ResizeNearestNeighbor"),
    *("ResizeBilinearGrad", "ResizeNearestNeighborGrad"),
}
#: Sums of products of one element from each of two inputs.
_BILINEAR = {
    *("BatchMatMul", "Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"),
    *(f"DepthwiseConv2dNative{end}" for end in ("", "BackpropInput", "BackpropFilter")),
}


class Bounds(NamedTuple):
    """Both ends are float64, whatever the value's own dtype."""

    low: Array
    high: Array
    spec: Spec

    @property
    def known(self) -> Array:
        return np.asarray(~np.isnan(self.low))

    @property
    def is_exact(self) -> bool:
        return bool((self.low == self.high).all())

    @property
    def middle(self) -> Array:
        return np.asarray((self.low + self.high) / 2)

    @property
    def radius(self) -> Array:
        return np.asarray((self.high - self.low) / 2)

    @property
    def size(self) -> Array:
        return np.asarray(np.maximum(np.abs(self.low), np.abs(self.high)))


_Ends = tuple[Array, Array]
#: From a point for each input, to the reference's result and the error that it is allowed.
_At = Callable[[Sequence[Array]], _Ends]


def _settled(low: Array, high: Array, spec: Spec) -> Bounds:
    if spec.dtype == "float32":
        # Rounding keeps order, so a float32 between the ends is between the rounded ends too.
        low, high = (np.asarray(end, np.float32).astype(np.float64) for end in (low, high))
        low = np.where((low > 0) & (low < _SMALLEST_NORMAL), 0, low)
        high = np.where((high < 0) & (high > -_SMALLEST_NORMAL), 0, high)
    known = (np.abs(low) <= _LARGEST) & (np.abs(high) <= _LARGEST)
    low, high = (np.broadcast_to(np.where(known, end, np.nan), spec.shape) for end in (low, high))
    return Bounds(low, high, spec)


def _at(step: Step, inputs: Sequence[Bounds], points: Sequence[Array]) -> _Ends:
    kinds = {"int32": np.int64, "bool": np.bool_}
    wide = [
        np.asarray(np.nan_to_num(point), kinds[x.spec.dtype])
        if x.spec.dtype in kinds
        else np.asarray(point)
        for x, point in zip(inputs, points, strict=True)
    ]
    entry = ENTRIES[step.kernel.name]
    want, allowed = expected(entry, entry.accuracy, step.kernel, wide)
    y, error = want[step.pick].astype(np.float64), allowed[step.pick]
    return y, error + _UNDERFLOW * (error > 0)


def _from_exact(at: _At, kernel: Kernel, inputs: Sequence[Bounds]) -> _Ends:
    y, error = at([x.low for x in inputs])
    if kernel.name in _WHOLE and not any((x.low % 1).any() for x in inputs):
        error = np.where(error < 1, 0, error)
    return y - error, y + error


def _elementwise(at: _At, kernel: Kernel, inputs: Sequence[Bounds]) -> _Ends:
    """A function that is monotone between those points has its extremes among them."""
    ends = [[x.low] if x.is_exact else [x.low, x.high, np.clip(0, x.low, x.high)] for x in inputs]
    points = list(itertools.product(*ends))
    if len(inputs) == 2:
        a, b = inputs
        nearest = np.clip(b.low, a.low, a.high)
        points.append((nearest, np.clip(nearest, b.low, b.high)))
    results = [at(np.broadcast_arrays(*point)) for point in points]
    steep = 2 * inputs[0].radius if kernel.name in ("Sin", "Cos") else 0
    low = functools.reduce(np.minimum, (y - error - steep for y, error in results))
    return low, functools.reduce(np.maximum, (y + error + steep for y, error in results))


def _is_unknown_elementwise(kernel: Kernel, inputs: Sequence[Bounds], output: Spec) -> Array:
    first, last, name = inputs[0], inputs[-1], kernel.name
    vague = [x.low != x.high for x in inputs]
    reasons = [~x.known for x in inputs]
    if name in _WAVY:
        reasons += vague
    if name == "Pow":
        reasons.append(vague[1] & (first.low <= 0))
    if name in ("Sin", "Cos", "Tan"):
        reasons.append(first.size > _LARGEST_ANGLE)
    if name in ("Atan2", "FloorDiv") and first.spec.dtype == "float32":  # A zero's sign is lost.
        reasons.append((first if name == "Atan2" else last).low == 0)
    if output.dtype == "int32":  # What wraps round is not monotone.
        large = functools.reduce(np.logical_or, (x.size > 2**15 for x in inputs))
        reasons += [each & (large | (name == "Pow")) for each in vague]
    return functools.reduce(np.logical_or, reasons)


def _rising(at: _At, inputs: Sequence[Bounds]) -> _Ends:
    (low, _), (high, _) = at([x.low for x in inputs]), at([x.high for x in inputs])
    _, error = at([x.size if x.spec.dtype == "float32" else x.low for x in inputs])
    return low - error, high + error


def _bilinear(at: _At, inputs: Sequence[Bounds]) -> _Ends:
    middles = [x.middle for x in inputs]
    most, error = at([x.size for x in inputs])
    y, reach = at(middles)[0], most - at(list(map(np.abs, middles)))[0] + error
    return y - reach, y + reach


def _normalizing(at: _At, kernel: Kernel, x: Bounds) -> _Ends:
    """Moving each logit by r moves the logarithm of a result by 2r at most."""
    [axis] = kernel.attributes.values()
    (y, error), reach = at([x.middle]), 3 * x.radius.max(axis, keepdims=True)
    if kernel.name == "LogSoftmax":
        return y - error - reach, y + error + reach
    return (y - error) * np.exp(-reach) - _UNDERFLOW, (y + error + _UNDERFLOW) * np.exp(reach)


def _ends(step: Step, inputs: Sequence[Bounds], output: Spec) -> _Ends | None:
    kernel, at = step.kernel, functools.partial(_at, step, inputs)
    name, vague = kernel.name, [x for x in inputs if not x.is_exact]
    if Trait.ELEMENTWISE in kernel.traits and name != "AddN":
        ends = (_elementwise if vague else _from_exact)(at, kernel, inputs)
        unknown = _is_unknown_elementwise(kernel, inputs, output)
        return np.where(unknown, np.nan, ends[0]), ends[1]
    if not vague:
        return _from_exact(at, kernel, inputs)
    if any(x.spec.dtype != "float32" for x in vague):
        return None
    if name not in _MOVING and not all(x.known.all() for x in vague):
        return None
    if name in _RISING or (name == "MaxPoolGrad" and all(x.is_exact for x in inputs[1:])):
        return _rising(at, inputs)
    if name in _BILINEAR:
        return _bilinear(at, inputs)
    return _normalizing(at, kernel, *inputs) if name in ("Softmax", "LogSoftmax") else None


def _widened(kernel: Kernel, inputs: Sequence[Bounds]) -> list[Bounds]:
    """After the casts that core makes for the kernel."""
    floors = (kernel.widen.get(name.rstrip("[]?")) for name in kernel.input_names(len(inputs)))
    return [
        _settled(x.low, x.high, x.spec.with_dtype(floor))
        if floor and x.spec.dtype != "float32"
        else x
        for x, floor in zip(inputs, floors, strict=True)
    ]


def bounds_of(value: Value, earlier: Sequence[Bounds]) -> Bounds:
    """Raises if the kernel refuses its inputs. No value may be complex or a string."""
    with np.errstate(all="ignore"):
        if isinstance(value, Input):
            x = value.array.astype(np.float64)
            slack = 1e-6 * np.abs(x).max(initial=0, where=np.isfinite(x)) if value.computed else 0
            return _settled(x - slack, x + slack, Spec.of(value.array))
        inputs = _widened(value.kernel, [earlier[i] for i in value.reads])
        output = infer(value.kernel, [x.spec for x in inputs])[value.pick]
        nothing = np.full(output.shape, np.nan)
        ends = _ends(value, inputs, output) if output.size else None
        low, high = ends or (nothing, nothing)
        return _settled(low, high, output)


def all_bounds(program: Program) -> list[Bounds]:
    found: list[Bounds] = []
    for value in program.values:
        found.append(bounds_of(value, found))
    return found
