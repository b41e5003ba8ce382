"""Draws programs: a free chain of steps, or one around an example of any kernel."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from texelflow.extend import KERNELS, Array, Kernel, Shape, Spec, infer, splice
from texelflow_conformance._checks import REFUSALS
from texelflow_conformance._entry import Example
from texelflow_conformance._maker import Maker
from texelflow_conformance._programs.bounds import Bounds, bounds_of
from texelflow_conformance._programs.program import Input, Program, Step, Value, spec_of

_Item = TypeVar("_Item")

MAX_ELEMENTS = 20000
# Mostly short, so that several fit in one tensor, and else on both sides of a tile or a block.
_LENGTHS = (*(1, 2, 3, 4, 5) * 3, 6, 7, 8, 8, 9, 12, 15, 16, 17, 31, 32, 33, 64, 65, 128, 129, 257)


class Unfit(ValueError):
    """A step would be too large, or leave too little to judge."""


class _Builder:
    def __init__(self, make: Maker) -> None:
        self.make = make
        self.values: list[Value] = []
        self.bounds: list[Bounds] = []
        #: Whole numbers keep most results exact, so that ties and jumps can be judged.
        self.whole = self.chance(0.5)

    def chance(self, probability: float) -> bool:
        return bool(self.make.random.random() < probability)

    def between(self, least: int, most: int) -> int:
        return int(self.make.random.integers(least, most + 1))

    def pick(self, items: Sequence[_Item]) -> _Item:
        return items[self.between(0, len(items) - 1)]

    def order(self, count: int) -> list[int]:
        return list(map(int, self.make.random.permutation(count)))

    def spec(self, i: int) -> Spec:
        return self.bounds[i].spec

    def add(self, value: Value) -> int:
        if spec_of(value, [x.spec for x in self.bounds]).size > 4 * MAX_ELEMENTS:
            raise Unfit
        bounds = bounds_of(value, self.bounds)
        if 2 * bounds.known.sum() < bounds.spec.size:
            raise Unfit
        self.values.append(value)
        self.bounds.append(bounds)
        return len(self.values) - 1

    def call(self, name: str, *reads: int, **attributes: Any) -> int:
        return self.apply(KERNELS[name](**attributes), *reads)

    def apply(self, kernel: Kernel, *reads: int) -> int:
        outputs = infer(kernel, list(map(self.spec, reads)))
        return self.add(Step(kernel, reads, self.between(0, len(outputs) - 1)))

    def given(self, array: Array, constant: float = 0.3) -> int:
        return self.add(Input(np.asarray(array), self.chance(constant)))

    def noise(self, shape: Sequence[int], dtype: str) -> Array:
        if dtype == "float32" and not self.whole:
            return self.make.floats(*shape)
        if dtype == "bool":
            return self.make.bools(*shape)
        return self.make.ints(*shape, low=-3, high=4).astype(dtype)

    def new(self, shape: Sequence[int], dtype: str = "float32") -> int:
        if math.prod(shape) > MAX_ELEMENTS:
            raise Unfit
        return self.given(self.noise(shape, dtype))

    def partner(self, i: int) -> int:
        """A value that broadcasts with this one: often an earlier one, so that work is shared."""
        x = self.spec(i)

        def fits(y: Spec) -> bool:
            pairs = zip(x.shape[::-1], y.shape[::-1], strict=False)
            return y.dtype == x.dtype and all(1 in (m, n) or m == n for m, n in pairs)

        if self.chance(0.4):
            return self.pick([j for j, y in enumerate(self.bounds) if fits(y.spec)])
        shape = [self.pick([1, n, n, n if n > 1 else self.between(2, 5)]) for n in x.shape]
        return self.new(shape[self.between(0, x.ndim) :], x.dtype)

    def as_float(self, i: int) -> int:
        return i if self.spec(i).dtype == "float32" else self.call("Cast", i, dtype="float32")

    def axis(self, i: int) -> int:
        if not self.spec(i).ndim:
            raise Unfit
        return self.between(0, self.spec(i).ndim - 1)

    def factored(self, size: int, rank: int) -> Shape:
        shape = []
        for _ in range(rank - 1):
            shape.append(self.pick([n for n in range(1, 34) if size % n == 0]))
            size //= shape[-1]
        return size, *shape


def _unary(b: _Builder, i: int) -> int:
    if b.chance(0.3):
        positive = b.call("Add", b.call("Abs", b.as_float(i)), b.given(np.array(1, np.float32), 1))
        names = ["Sqrt", "Rsqrt", "Log", "Log1p", "Reciprocal"]
        return b.call(b.pick(names), positive) if b.chance(0.7) else b.call("RealDiv", 0, positive)
    smooth = ["Exp", "Expm1", "Tanh", "Sigmoid", "Softplus", "Elu", "Selu", "Erf", "Sin", "Cos"]
    kinked = ["Neg", "Abs", "Relu", "Relu", "Relu6", "Square", "Floor", "Round", "Sign"]
    kernels = [KERNELS[name]() for name in kinked + smooth * (not b.whole)]
    kernels += [KERNELS["LeakyRelu"](0.25), KERNELS["ClipByValue"](-1, 2), KERNELS["Step"]()]
    kernels += [KERNELS["Cast"](dtype) for dtype in ("int32", "float32")]
    return b.apply(b.pick(kernels), b.as_float(i) if b.spec(i).dtype == "bool" else i)


def _binary(b: _Builder, i: int) -> int:
    pair = [i, b.partner(i)][:: b.pick([1, -1])]
    if b.chance(0.2):
        mask = b.call(b.pick(["Less", "GreaterEqual", "Equal", "NotEqual"]), *pair)
        return b.call("Select", mask, i, b.partner(i)) if b.chance(0.8) else mask
    names = ["Add", "Sub", "Multiply"] * 3 + ["Maximum", "Minimum", "SquaredDifference", "Prelu"]
    return b.call(b.pick([*names, "Mod"]), *pair)


def _reshape(b: _Builder, i: int) -> int:
    x = b.spec(i)
    kept = x.shape[-1:] if b.chance(0.5) else ()
    shape = b.factored(x.size // max(1, math.prod(kept)), b.between(1, 3))
    return b.call("Reshape", i, shape=(*shape, *kept))


def _transpose(b: _Builder, i: int) -> int:
    return b.call("Transpose", i, perm=b.order(b.spec(i).ndim))


def _slice(b: _Builder, i: int) -> int:
    def cut(n: int) -> tuple[int, int, int]:
        start, stop = b.between(0, n // 2), b.between(n // 2 + 1, max(1, n))
        return b.pick(
            [(0, n, 1), (start, stop, b.pick([1, 1, 2])), (stop, -n - 1, -b.between(1, 2))]
        )

    begin, end, strides = zip(*map(cut, b.spec(i).shape), strict=True)
    return b.call("StridedSlice", i, begin=begin, end=end, strides=strides)


def _grow(b: _Builder, i: int) -> int:
    shape = b.spec(i).shape
    paddings = [(b.between(0, 2), b.between(0, 2)) if b.chance(0.5) else (0, 0) for _ in shape]
    kernels = [
        KERNELS["PadV2"](paddings, b.pick([0, 0, 2])),
        KERNELS["PadV2"](paddings),
        KERNELS["MirrorPad"](paddings, b.pick(["reflect", "symmetric"])),
        KERNELS["Tile"]([b.pick([1, 1, 2, 3]) for _ in shape]),
        KERNELS["BroadcastTo"]((2, *(n if n != 1 else b.between(1, 5) for n in shape))),
    ]
    return b.apply(b.pick(kernels), i)


def _join(b: _Builder, i: int) -> int:
    x, axis = b.spec(i), b.axis(i)
    other = b.new(splice(x.shape, axis, b.between(0, 5)), x.dtype)
    return b.call("Concat", *(b.pick([i, other]) for _ in range(b.between(0, 3))), i, axis=axis)


def _gather(b: _Builder, i: int) -> int:
    axis, shape = b.axis(i), [b.between(1, 5) for _ in range(b.between(0, 2))]
    indices = b.given(b.make.ints(*shape, low=0, high=b.spec(i).shape[axis]))
    return b.call("GatherV2", i, indices, axis=axis)


def _reduce(b: _Builder, i: int) -> int:
    axes = b.order(b.spec(i).ndim)[: b.between(1, 2)]
    name = b.pick(["Sum", "Sum", "Mean", "Max", "Min"])
    return b.apply(KERNELS[name](b.chance(0.6), axes), i)


def _along_axis(b: _Builder, i: int) -> int:
    axis = b.axis(i)
    kernels = [KERNELS[name](axis) for name in ("Softmax", "LogSoftmax", "ArgMax")]
    return b.apply(b.pick([*kernels, KERNELS["Cumsum"](axis, b.chance(0.5), b.chance(0.5))]), i)


def _product(b: _Builder, i: int) -> int:
    x, flips, on_left = b.spec(i), (b.chance(0.25), b.chance(0.25)), b.chance(0.7)
    batch = [b.pick([1, n]) for n in x.shape[:-2]] if b.chance(0.4) else []
    if on_left:
        sides = [x.shape[-2 if flips[0] else -1], b.pick(_LENGTHS)][:: -1 if flips[1] else 1]
    else:
        sides = [b.pick(_LENGTHS), x.shape[-1 if flips[1] else -2]][:: -1 if flips[0] else 1]
    pair = [i, b.new(batch + sides, x.dtype)][:: 1 if on_left else -1]
    return b.apply(KERNELS["BatchMatMul"](*flips), *pair)


def _image(b: _Builder, i: int) -> int:
    if (x := b.spec(i := b.as_float(i))).ndim != 4:
        kept = x.shape[-1:] or (1,)
        i = b.call("Reshape", i, shape=(*b.factored(x.size // max(1, *kept), 3), *kept))
    size, channels = [b.pick([1, 2, 3, 3, 5]) for _ in range(2)], b.spec(i).shape[-1]
    window = {"strides": b.pick([1, 1, 2, 3]), "pad": b.pick(["same", "same", "valid"])}
    name = b.pick(["Conv2D"] * 3 + ["DepthwiseConv2dNative"] * 2 + ["MaxPool", "AvgPool", "Resize"])
    if name == "Resize":
        name += b.pick(["Bilinear", "NearestNeighbor"])
        lengths = b.between(1, 12), b.between(1, 12)
        return b.call(name, i, size=lengths, half_pixel_centers=b.chance(0.5))
    if "Pool" in name:
        return b.call(name, i, filter_size=size, **window)
    produced = b.pick(_LENGTHS if name == "Conv2D" else [1, 1, 2])
    return b.call(name, i, b.new([*size, channels, produced]), **window)


_MOVES: list[Callable[[_Builder, int], int]] = [_unary, _binary] * 4
_MOVES += [_reshape, _transpose, _reduce, _product, _image] * 2
_MOVES += [_slice, _grow, _join, _gather, _along_axis]


def _disguised(b: _Builder, x: Array, depth: int) -> int:
    """Steps that give exactly these values, and that a compiler may fuse into their reader."""
    way = b.between(0, 6) if depth and x.ndim and x.size else None
    axis, dtype = b.between(0, max(0, x.ndim - 1)), x.dtype.name

    def inner(array: Array) -> int:
        return _disguised(b, array, depth - 1)

    if way == 0:
        order = b.order(x.ndim)
        return b.call("Transpose", inner(x.transpose(np.argsort(order))), perm=order)
    if way == 1:
        return b.call("Reshape", inner(x.reshape(b.factored(x.size, 2))), shape=x.shape)
    if way == 2:
        before, after = (b.noise(splice(x.shape, axis, b.between(0, 3)), dtype) for _ in range(2))
        begin = splice((0,) * x.ndim, axis, before.shape[axis])
        whole = inner(np.concatenate([before, x, after], axis))
        return b.call("Slice", whole, begin=begin, size=x.shape)
    if way == 3:
        parts = np.split(x, [b.between(0, x.shape[axis])], axis)
        return b.call("Concat", *map(inner, parts), axis=axis)
    if way == 4:
        return b.call("Reverse", inner(np.flip(x, axis)), dims=axis)
    if way == 5:
        return b.call("LogicalNot", inner(~x)) if dtype == "bool" else b.call("Neg", inner(-x))
    if way == 6:
        mask, noise = b.make.bools(*x.shape[axis:]), b.noise(x.shape, dtype)
        sides = np.where(mask, x, noise), np.where(mask, noise, x)
        return b.call("Select", b.given(mask), *map(inner, sides))
    return b.given(x)


def _grown(b: _Builder, first: int, count: int, mode: str) -> Program:
    """With up to `count` further steps, each on the result of the one before."""
    results = [first]
    for _ in range(3 * count):
        if len(results) > count or not b.spec(results[-1]).size:
            break
        with contextlib.suppress(*REFUSALS):  # What such a move had added is pruned.
            if b.spec(i := b.pick(_MOVES)(b, results[-1])).size <= MAX_ELEMENTS:
                results.append(i)
    # A second output makes a compiler store a value that it would have fused.
    outputs = list(dict.fromkeys([results[-1], b.pick(results if b.chance(0.3) else results[-1:])]))
    if "gradient" in mode:
        outputs = [i for i in outputs if b.spec(i).dtype == "float32"]
    program = Program(b.values, outputs, mode).pruned()
    if not program.steps or not b.spec(results[-1]).size or not program.parameters:
        raise Unfit
    if "gradient" in mode and not program.moving:
        raise Unfit
    return program


def free_program(make: Maker, mode: str) -> Program:
    """Raises Unfit where chance gave nothing to run."""
    b = _Builder(make)
    shape = [b.pick(_LENGTHS) for _ in range(b.pick([1, 2, 2, 3, 3, 4, 4, 4, 5]))]
    if math.prod(shape) > MAX_ELEMENTS:
        raise Unfit
    dtype = "int32" if "gradient" not in mode and b.chance(0.2) else "float32"
    return _grown(b, b.given(b.noise(shape, dtype), 0), b.between(2, 9), mode)


def program_around(example: Example, make: Maker, mode: str) -> Program:
    """The example's inputs come out of other steps, and more steps follow it."""
    b = _Builder(make)
    reads = [_disguised(b, x, b.between(0, 2)) for x in example.inputs]
    return _grown(b, b.apply(example.kernel, *reads), b.between(0, 4), mode)
