"""Batching rules: one call of a kernel for all examples.

`rule(kernel, size, *inputs)` gets at least one mapped input. It gives each output with the examples
along a first axis, which the caller reshapes; or None, for a call that it leaves to the fallback.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from texelflow._base.kernel import Kernel
from texelflow._base.spec import splice
from texelflow._mapping.values import Value
from texelflow._ops import every as ops
from texelflow._runtime.context import Tensors
from texelflow._runtime.dispatch import apply, apply_many, infer
from texelflow._runtime.tensor import Tensor
from texelflow.kernels import complex as parts
from texelflow.kernels import (
    conv,
    conv_backprop,
    gather,
    lrn,
    matmul,
    morphology,
    normalize,
    pool,
    pool_backprop,
    reduce,
    resize,
    resize_backprop,
    scan,
    scatter,
    shape,
    slicing,
    sort,
    spectral,
)

_Rule = TypeVar("_Rule", bound=Callable[..., Any])

#: By exact class, since a subclass may mean something else than its base.
RULES: dict[type[Kernel], Callable[..., Any]] = {}
#: These have a gradient of their own, but that of their decomposition is as good.
DECOMPOSABLE = (
    *(conv.Conv2D, conv_backprop.Conv2DBackpropInput, conv_backprop.Conv2DBackpropFilter),
    *(conv.Conv3D, conv_backprop.Conv3DBackpropInputV2, conv_backprop.Conv3DBackpropFilterV2),
)


def _rule(*kernels: type[Kernel]) -> Callable[[_Rule], _Rule]:
    def add(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(kernels, function))
        return function

    return add


def _aligned(x: Value, ndim: int) -> Tensor:
    """Ready to broadcast among examples of this rank."""
    if not x.mapped:
        return x.tensor
    return x.tensor.reshape(len(x.tensor), *(1,) * (ndim - x.ndim), *x.shape)


@_rule(parts.Complex, parts.Real, parts.Imag, parts.ComplexAbs)
def elementwise(k: Kernel, size: int, *inputs: Value) -> Tensors:
    y = infer(k, [x.spec for x in inputs])[0]
    tensors = [_aligned(x, y.ndim) for x in inputs]
    try:
        infer(k, [x.spec for x in tensors])
    except ValueError:  # It does not broadcast every input.
        tensors = [ops.broadcast_to(x, (size, *y.shape)) for x in tensors]
    return apply_many(k, *tensors)


@_rule(shape.Identity, shape.Reshape, shape.ExpandDims)
def same_order(k: Kernel, size: int, x: Value) -> Tensor:
    return x.tensor


@_rule(shape.Transpose)
def transpose(k: shape.Transpose, size: int, x: Value) -> Tensor:
    return ops.transpose(x.tensor, [0, *(axis + 1 for axis in k.order(x.ndim))])


@_rule(shape.BroadcastTo)
def broadcast_to(k: shape.BroadcastTo, size: int, x: Value) -> Tensor:
    return ops.broadcast_to(_aligned(x, len(k.shape)), (size, *k.shape))


@_rule(shape.Tile)
def tile(k: shape.Tile, size: int, x: Value) -> Tensor:
    return apply(k.replace(reps=(1, *k.reps)), x.tensor)


@_rule(shape.PadV2, shape.MirrorPad)
def pad(k: shape.Padded, size: int, x: Value) -> Tensor:
    return apply(k.replace(paddings=((0, 0), *k.paddings)), x.tensor)


@_rule(slicing.Slice, slicing.StridedSlice, slicing.Reverse)
def sliced(k: slicing.Slicing, size: int, x: Value) -> Tensor:
    return x.tensor[:, *map(slicing.as_slice, k.ranges(x.shape))]


@_rule(slicing.Concat, slicing.Pack, slicing.Unpack, slicing.SplitV)
@_rule(reduce.ArgMax, reduce.ArgMin, scan.Cumsum, scan.Cumprod)
@_rule(normalize.Softmax, normalize.LogSoftmax)
def along_axis(k: Kernel, size: int, *inputs: Value) -> Tensors:
    name = "dim" if isinstance(k, normalize.Softmax) else "axis"
    axis = k.attributes[name]
    return apply_many(k.replace(**{name: axis + (axis >= 0)}), *(x.whole(size) for x in inputs))


@_rule(reduce.Sum, reduce.Mean, reduce.Prod, reduce.Min, reduce.Max, reduce.All, reduce.Any)
def reduction(k: reduce.Reduction, size: int, x: Value) -> Tensor:
    name = "reduction_indices" if isinstance(k, reduce.Max) else "axis"
    return apply(k.replace(**{name: [axis + 1 for axis in k.axes(x.ndim)]}), x.tensor)


@_rule(sort.TopK, spectral.FFT, spectral.IFFT)
def along_last_axis(k: Kernel, size: int, x: Value) -> Tensors:
    return apply_many(k, x.tensor)


@_rule(sort.SearchSorted, sort.LowerBound, sort.UpperBound)
def search(k: sort.Search, size: int, sequence: Value, values: Value) -> Tensor:
    if not sequence.mapped and sequence.ndim == 1:
        return apply(k, sequence.tensor, values.tensor.reshape(-1))
    return apply(k, sequence.whole(size), values.whole(size))


@_rule(matmul.BatchMatMul)
def product(k: matmul.BatchMatMul, size: int, a: Value, b: Value) -> Tensor:
    def swapped(x: Tensor, really: bool = True) -> Tensor:
        return ops.moveaxis(x, -1, -2) if really else x

    def rows_times(rows: Tensor, matrix: Tensor, transposed: bool) -> Tensor:
        """One plain product, whose gradient needs no copy of the matrix for each example."""
        *outer, inner = rows.shape
        y = apply(
            matmul.BatchMatMul(False, transposed), rows.reshape(math.prod(outer), inner), matrix
        )
        return y.reshape(*outer, y.shape[1])

    if not b.mapped and b.ndim == 2:
        return rows_times(swapped(a.tensor, k.transpose_a), b.tensor, k.transpose_b)
    if not a.mapped and a.ndim == 2:
        return swapped(
            rows_times(swapped(b.tensor, not k.transpose_b), a.tensor, not k.transpose_a)
        )
    ndim = max(a.ndim, b.ndim)
    return apply(k, _aligned(a, ndim), _aligned(b, ndim))


@_rule(gather.GatherV2)
def gathered(k: gather.GatherV2, size: int, x: Value, indices: Value) -> Tensor:
    axis, paired = k.axes(x.shape, indices.shape)
    if not x.mapped:
        picks = ops.moveaxis(indices.tensor, 0, paired)
        return ops.moveaxis(apply(gather.GatherV2(axis, paired), x.tensor, picks), axis, 0)
    if not indices.mapped and not paired:
        return apply(gather.GatherV2(axis + 1), x.tensor, indices.tensor)
    return apply(gather.GatherV2(axis + 1, paired + 1), x.tensor, indices.whole(size))


def _example_numbers(size: int, ndim: int) -> Tensor:
    return ops.arange(size).reshape(size, *(1,) * ndim)


@_rule(scatter.UnsortedSegmentSum)
def segment_sum(k: scatter.UnsortedSegmentSum, size: int, x: Value, ids: Value) -> Tensor:
    if not ids.mapped:
        return ops.moveaxis(apply(k, ops.moveaxis(x.tensor, 0, ids.ndim), ids.tensor), 1, 0)
    starts = _example_numbers(size, ids.ndim) * k.num_segments
    moved = ids.tensor + starts
    inside = (moved >= starts) & (moved < starts + k.num_segments)
    wider = k.replace(num_segments=size * k.num_segments)
    return apply(wider, x.whole(size), ops.where(inside, moved, -1))


@_rule(scatter.TensorScatterUpdate)
def update(k: Kernel, size: int, tensor: Value, indices: Value, updates: Value) -> Tensor:
    entries, depth = scatter.coordinate_axes(indices.shape)
    examples = ops.broadcast_to(_example_numbers(size, len(entries) + 1), (size, *entries, 1))
    coordinates = ops.concatenate(
        [examples, indices.whole(size).reshape(size, *entries, depth)], -1
    )
    return apply(k, tensor.whole(size), coordinates, updates.whole(size))


def _joined(x: Value, size: int, axis: int) -> Tensor:
    """The examples one after another along an axis of theirs."""
    return ops.moveaxis(x.whole(size), 0, axis).reshape(splice(x.shape, axis, size * x.shape[axis]))


def _grown(k: Kernel, size: int, **axes: int) -> Kernel:
    """With room for all examples along an axis of those of these shapes that it has."""
    shapes = {name: (k.attributes[name], axes[name]) for name in axes.keys() & k.attributes}
    return k.replace(**{name: splice(x, i, size * x[i]) for name, (x, i) in shapes.items()})


@_rule(conv.Conv2D, conv_backprop.Conv2DBackpropInput)
@_rule(conv.Conv3D, conv_backprop.Conv3DBackpropInputV2)
@_rule(pool.MaxPool, pool.MaxPool3D, pool_backprop.MaxPoolGrad, pool_backprop.MaxPool3DGrad)
@_rule(pool.AvgPool, pool.AvgPool3D, pool_backprop.AvgPoolGrad, pool_backprop.AvgPool3DGrad)
@_rule(resize.ResizeBilinear, resize_backprop.ResizeBilinearGrad)
@_rule(resize.ResizeNearestNeighbor, resize_backprop.ResizeNearestNeighborGrad)
@_rule(lrn.LRN, lrn.LRNGrad, shape.DepthToSpace)
def more_images(k: Kernel, size: int, *inputs: Value) -> Tensors | None:
    pairs = list(zip(inputs, k.inputs, strict=True))
    if any(x.mapped and name == "filter" for x, name in pairs):
        return None
    tensors = [x.tensor if name == "filter" else _joined(x, size, 0) for x, name in pairs]
    return apply_many(_grown(k, size, input_shape=0), *tensors)


@_rule(conv.DepthwiseConv2dNative, conv_backprop.DepthwiseConv2dNativeBackpropInput)
@_rule(conv_backprop.DepthwiseConv2dNativeBackpropFilter, morphology.Dilation2DBackpropFilter)
@_rule(morphology.Dilation2D, morphology.Dilation2DBackpropInput)
def more_channels(k: conv.Dilated, size: int, *inputs: Value) -> Tensor | Tensors:
    """Each channel has a filter of its own, so each example can."""
    gives_filter = k.name.endswith("Filter")
    if not gives_filter and (images := more_images(k, size, *inputs)):
        return images
    channels = 1 if k.channels_first else 3
    axes = [2 if name == "filter" else channels for name in k.inputs]
    tensors = [_joined(x, size, axis) for x, axis in zip(inputs, axes, strict=True)]
    y = apply(_grown(k, size, input_shape=channels, filter_shape=2), *tensors)
    axis = 2 if gives_filter else channels
    return ops.moveaxis(y.reshape(splice(y.shape, axis, size, y.shape[axis] // size)), axis, 0)


@_rule(pool_backprop.MaxPoolWithArgmax)
def pool_with_positions(k: pool_backprop.MaxPoolWithArgmax, size: int, x: Value) -> Tensors:
    y, positions = apply_many(k, _joined(x, size, 0))
    if k.include_batch_in_index:
        positions = positions.reshape(size, -1)
        starts = _example_numbers(size, 1) * x.spec.size
        positions = ops.where(positions < 0, positions, positions - starts)
    return y, positions
