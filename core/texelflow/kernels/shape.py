"""Kernels that rearrange all of a tensor's elements, of any dtype."""

import math
from typing import Literal

from texelflow._base.dtypes import NUMERIC
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import (
    Shape,
    Spec,
    broadcast_shapes,
    checked_shape,
    normalize_axis,
    splice,
)
from texelflow.kernels._values import require_element

Pairs = tuple[tuple[int, int], ...]


class Identity(Kernel):
    """x itself."""

    traits = Trait.MOVES

    def infer(self, x: Spec) -> Spec:
        return x


class Reshape(Kernel):
    """The same elements in the same order. One length may be -1, for whatever is left."""

    traits = Trait.MOVES
    shape: Shape

    def infer(self, x: Spec) -> Spec:
        shape = self.shape
        if shape.count(-1) == 1 and (known := -math.prod(shape)) > 0:
            shape = splice(shape, shape.index(-1), x.size // known)
        if min(shape, default=0) < 0 or math.prod(shape) != x.size:
            raise ValueError(f"cannot arrange {x.size} elements in the shape {list(self.shape)}")
        return x.with_shape(shape)


class ExpandDims(Kernel):
    """Inserts an axis of length 1."""

    traits = Trait.MOVES
    inputs = ("input",)

    dim: int = 0

    def infer(self, x: Spec) -> Spec:
        axis = normalize_axis(self.dim, x.ndim + 1)
        return x.with_shape((*x.shape[:axis], 1, *x.shape[axis:]))


class Transpose(Kernel):
    """Output axis i is input axis perm[i]. Without `perm`, the axes are reversed."""

    traits = Trait.MOVES
    perm: tuple[int, ...] | None = None

    def order(self, ndim: int) -> Shape:
        if self.perm is None:
            return tuple(reversed(range(ndim)))
        order = tuple(normalize_axis(axis, ndim) for axis in self.perm)
        if sorted(order) != list(range(ndim)):
            raise ValueError(f"{list(self.perm)} must name each of the {ndim} axes once")
        return order

    def infer(self, x: Spec) -> Spec:
        return x.with_shape(x.shape[axis] for axis in self.order(x.ndim))


class BroadcastTo(Kernel):
    """Repeats x along new leading axes and those of length 1."""

    traits = Trait.MOVES
    shape: Shape
    #: If given, it must be the shape of x.
    input_shape: Shape | None = None

    def infer(self, x: Spec) -> Spec:
        fits = broadcast_shapes(x.shape, checked_shape(self.shape)) == self.shape
        if not fits or self.input_shape not in (None, x.shape):
            raise ValueError(f"cannot broadcast {list(x.shape)} to {list(self.shape)}")
        return x.with_shape(self.shape)


class Tile(Kernel):
    """Repeats the whole of each axis."""

    traits = Trait.MOVES
    reps: tuple[int, ...]

    def infer(self, x: Spec) -> Spec:
        if len(self.reps) != x.ndim or min(self.reps, default=0) < 0:
            raise ValueError(
                f"reps needs a non-negative count for each axis, got {list(self.reps)}"
            )
        return x.with_shape(n * count for n, count in zip(x.shape, self.reps, strict=True))


class Padded(Kernel, abstract=True):
    #: (before, after) for each axis.
    paddings: Pairs

    def infer(self, x: Spec) -> Spec:
        return x.with_shape(_grown(x.shape, self.paddings, "paddings"))


def _grown(shape: Shape, pairs: Pairs, what: str, sign: int = 1) -> Shape:
    if len(pairs) != len(shape) or min(map(min, pairs), default=0) < 0:
        raise ValueError(f"{what} needs {len(shape)} non-negative pairs, got {list(pairs)}")
    return checked_shape(tuple(n + sign * sum(pair) for n, pair in zip(shape, pairs, strict=True)))


class PadV2(Padded):
    """Surrounds x with a constant."""

    traits = Trait.COPIES | Trait.MOVES

    constant_value: float = 0.0

    def infer(self, x: Spec) -> Spec:
        require_element(x.require("bool", *NUMERIC).dtype, self.constant_value)
        return super().infer(x)


class MirrorPad(Padded):
    """Surrounds x with its mirror image, which repeats the edge only in "symmetric" mode."""

    traits = Trait.MOVES
    mode: Literal["reflect", "symmetric"] = "reflect"

    def infer(self, x: Spec) -> Spec:
        padded = super().infer(x)
        for length, pair in zip(x.shape, self.paddings, strict=True):
            if max(pair) > max(0, length - (self.mode == "reflect")):
                raise ValueError(
                    f"cannot {self.mode}-pad an axis of length {length} by {max(pair)}"
                )
        return padded


def _spatial(x: Spec, block_shape: Shape) -> Shape:
    if min(block_shape, default=0) < 1:
        raise ValueError(f"block_shape must hold positive lengths, got {list(block_shape)}")
    return x.require(min_ndim=len(block_shape) + 1).shape[1 : len(block_shape) + 1]


class SpaceToBatchND(Kernel):
    """Pads the axes after the first with zeros, and moves each position in a block to the batch."""

    traits = Trait.MOVES
    block_shape: Shape
    paddings: Pairs

    def infer(self, x: Spec) -> Spec:
        padded = _grown(_spatial(x, self.block_shape), self.paddings, "paddings")
        pairs = list(zip(padded, self.block_shape, strict=True))
        if any(length % block for length, block in pairs):
            raise ValueError(f"blocks of {list(self.block_shape)} do not fill {list(padded)}")
        batch = x.shape[0] * math.prod(self.block_shape)
        return x.with_shape((batch, *(n // b for n, b in pairs), *x.shape[len(pairs) + 1 :]))


class BatchToSpaceND(Kernel):
    """The inverse of SpaceToBatchND."""

    traits = Trait.MOVES
    block_shape: Shape
    crops: Pairs

    def infer(self, x: Spec) -> Spec:
        pairs = zip(_spatial(x, self.block_shape), self.block_shape, strict=True)
        spatial = _grown(tuple(n * block for n, block in pairs), self.crops, "crops", sign=-1)
        batch, rest = divmod(x.shape[0], math.prod(self.block_shape))
        if rest:
            raise ValueError(
                f"a batch of {x.shape[0]} does not fill blocks of {list(self.block_shape)}"
            )
        return x.with_shape((batch, *spatial, *x.shape[len(spatial) + 1 :]))


class DepthToSpace(Kernel):
    """Spreads each pixel's channels over a square of pixels."""

    traits = Trait.MOVES
    block_size: int
    data_format: Literal["NHWC", "NCHW"] = "NHWC"

    def infer(self, x: Spec) -> Spec:
        last, block = self.data_format == "NHWC", self.block_size
        channel_axis = 3 if last else 1
        channels = x.require(ndim=4).shape[channel_axis]
        if block < 1 or channels % block**2:
            raise ValueError(f"{channels} channels do not fill squares of side {block}")
        spread = (x.shape[0], *(length * block for length in x.shape[1:]))
        return x.with_shape(splice(spread, channel_axis, channels // block**2))
