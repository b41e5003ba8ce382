"""Moves transposes later, to where another cancels them or a reduction shrinks them.

A channels-first convolution or pool is recorded as a channels-last one between two transposes, so
this is what leaves a channels-first network with a change of layout only at its ends.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from texelflow._base.kernel import Kernel, KernelTable, Trait
from texelflow._base.spec import Shape, splice
from texelflow._runtime.context import Tensors
from texelflow._runtime.dispatch import apply, apply_many, as_tuple
from texelflow._runtime.graph import Node
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.passes.merge import reshaped, transposed
from texelflow._transforms.recording import made_by
from texelflow.kernels import reduce
from texelflow.kernels.normalize import LogSoftmax, Softmax
from texelflow.kernels.pool import Pooling
from texelflow.kernels.scan import Scan
from texelflow.kernels.shape import ExpandDims, Padded, Reshape, Tile, Transpose
from texelflow.kernels.slicing import Concat, Slicing, SplitV, StridedSlice

#: `rule(kernel, order, *inputs)` does to the inputs what the kernel does to them once they are
#: transposed by `order`. Its results keep their rank. None means that it cannot.
_BEFORE_TRANSPOSE = KernelTable()


def worth_sinking(nodes: Sequence[Node]) -> set[Node]:
    """The nodes that a transpose can pass through on its way to one that takes it in."""
    welcome: set[int] = set()
    found = set()
    for node in reversed(nodes):
        kernel = node.call.kernel
        leads_on = isinstance(kernel, reduce.Reduction | reduce.ArgReduction) or not (
            welcome.isdisjoint(node.outputs)
        )
        if leads_on and _BEFORE_TRANSPOSE.find(kernel, node.call.inputs):
            found.add(node)
        if node in found or isinstance(kernel, Transpose):
            welcome.update(node.inputs)
    return found


def sunk(node: Node, inputs: Tensors) -> list[Tensor] | None:
    """The node's outputs, with the transpose before it moved behind it."""
    if (order := _leading_order(inputs)) is None:
        return None
    back = Transpose(_inverse(order))

    def untransposed(x: Tensor) -> Tensor:
        if x.size == 1 and Trait.ELEMENTWISE in node.call.kernel.traits:
            return x
        return transposed(back, _in_shape(x, (1,) * (len(order) - x.ndim) + x.shape))

    rule: Any = _BEFORE_TRANSPOSE.find(node.call.kernel, node.call.inputs)
    if (results := rule(node.call.kernel, order, *map(untransposed, inputs))) is None:
        return None
    pairs = zip(as_tuple(results), node.call.outputs, strict=True)
    return [_restored(y, order, spec.shape) for y, spec in pairs]


def _leading_order(inputs: Tensors) -> Shape | None:
    """That of a transposed input which is as large as any that would have to be transposed back."""
    size, rank = max(x.size for x in inputs if x._traced), max(x.ndim for x in inputs)
    for x in inputs:
        if (x.size, x.ndim) == (size, rank) and (earlier := made_by(x, Transpose)):
            return earlier[0].order(rank)
    return None


def _inverse(order: Sequence[int]) -> Shape:
    return tuple(np.argsort(order).tolist())


def _in_shape(x: Tensor, shape: Shape) -> Tensor:
    return x if x.shape == shape else reshaped(Reshape(shape), x)


def _restored(y: Tensor, order: Shape, shape: Shape) -> Tensor:
    """y, transposed last of all, in a `shape` that may add or drop axes of length 1."""
    if tuple(y.shape[axis] for axis in order) != shape:
        places = [axis for axis, length in enumerate(shape) if length != 1]
        ranks = _inverse(_inverse([axis for axis in order if y.shape[axis] != 1]))
        moved = {place: places[rank] for place, rank in zip(places, ranks, strict=True)}
        order = tuple(moved.get(axis, axis) for axis in range(len(shape)))
        y = _in_shape(y, _unpermuted(shape, order))
    return transposed(Transpose(order), y)


def _unpermuted(per_axis: Sequence[Any], order: Shape) -> tuple[Any, ...]:
    """What is given for each axis after the transpose, for each axis before it."""
    return tuple(per_axis[axis] for axis in _inverse(order))


@_BEFORE_TRANSPOSE.register(Kernel, when=lambda k, *specs: Trait.ELEMENTWISE in k.traits)
def _elementwise(k: Kernel, order: Shape, *inputs: Tensor) -> Tensors:
    return apply_many(k, *inputs)


def _keeps_long_axes(k: Kernel, x: Any) -> bool:
    result: Any = k.infer(x)
    return [n for n in x.shape if n != 1] == [n for n in result.shape if n != 1]


@_BEFORE_TRANSPOSE.register(Reshape, ExpandDims, when=_keeps_long_axes)
def _squeeze(k: Kernel, order: Shape, x: Tensor) -> Tensor:
    return x


@_BEFORE_TRANSPOSE.register(Padded)
def _pad(k: Padded, order: Shape, x: Tensor) -> Tensor:
    return apply(k.replace(paddings=_unpermuted(k.paddings, order)), x)


@_BEFORE_TRANSPOSE.register(Tile)
def _tile(k: Tile, order: Shape, x: Tensor) -> Tensor:
    return apply(k.replace(reps=_unpermuted(k.reps, order)), x)


@_BEFORE_TRANSPOSE.register(Slicing)
def _slice(k: Slicing, order: Shape, x: Tensor) -> Tensor:
    ranges = _unpermuted(k.ranges(tuple(x.shape[axis] for axis in order)), order)
    begin, end, strides = zip(*((r.start, r.stop, r.step) for r in ranges), strict=True)
    to_the_start = sum((stop < 0) << axis for axis, stop in enumerate(end))
    return apply(StridedSlice(begin, end, strides, end_mask=to_the_start), x)


@_BEFORE_TRANSPOSE.register(Concat, SplitV, Scan, Softmax, LogSoftmax)
def _along_axis(k: Kernel, order: Shape, *inputs: Tensor) -> Tensors:
    name = "dim" if isinstance(k, Softmax) else "axis"
    return apply_many(k.replace(**{name: order[k.attributes[name]]}), *inputs)


@_BEFORE_TRANSPOSE.register(
    reduce.Sum, reduce.Mean, reduce.Prod, reduce.Min, reduce.Max, reduce.All, reduce.Any
)
def _reduction(k: reduce.Reduction, order: Shape, x: Tensor) -> Tensor:
    name = "reduction_indices" if isinstance(k, reduce.Max) else "axis"
    return apply(k.replace(keep_dims=True, **{name: [order[a] for a in k.axes(x.ndim)]}), x)


@_BEFORE_TRANSPOSE.register(reduce.ArgReduction)
def _arg_reduction(k: reduce.ArgReduction, order: Shape, x: Tensor) -> Tensor:
    axis = order[k.axis]
    return _in_shape(apply(k.replace(axis=axis), x), splice(x.shape, axis, 1))


@_BEFORE_TRANSPOSE.register(Pooling)
def _pool(k: Pooling, order: Shape, x: Tensor) -> Tensor | None:
    if (order[0], order[-1]) != (0, x.ndim - 1):
        return None
    window, space = k.window(tuple(x.shape[axis] for axis in order)), _inverse(order[1:-1])
    edges = list(zip(window.before, window.after, strict=True))
    size, strides, pad = (
        [values[a] for a in space] for values in (window.size, window.strides, edges)
    )
    return apply(k.replace(filter_size=size, strides=strides, pad=pad, dim_rounding_mode=None), x)
