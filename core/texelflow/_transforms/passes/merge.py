"""Lets a kernel do the work of the one before it, which saves a copy of the tensor."""

from typing import Any

from texelflow._base.kernel import Kernel, KernelTable
from texelflow._runtime.context import Tensors, active_backend
from texelflow._runtime.dispatch import apply, resolve
from texelflow._runtime.graph import Node
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.recording import made_by
from texelflow.kernels.conv import Convolution, FusedConvolution
from texelflow.kernels.matmul import BatchMatMul, FusedMatMul
from texelflow.kernels.shape import PadV2, Reshape, Transpose
from texelflow.kernels.unary import Cast, RoundToHalf

_MERGES = KernelTable()


def merged(node: Node, inputs: Tensors) -> Any:
    merge = _MERGES.find(node.call.kernel, node.call.inputs)
    return merge and merge(node.call.kernel, *inputs)


def _if_native(kernel: Kernel, *inputs: Tensor) -> Tensor | None:
    """The backend's own code may cover only the plainer call, and is worth more than the copy."""
    call = resolve(active_backend(), kernel, tuple(x.spec for x in inputs))
    return apply(kernel, *inputs) if call.route == "native" else None


@_MERGES.register(Transpose)
def transposed(k: Transpose, x: Tensor) -> Tensor:
    order = k.order(x.ndim)
    if earlier := made_by(x, Transpose):
        first, x = earlier
        order = tuple(first.order(x.ndim)[axis] for axis in order)
    return x if order == tuple(range(x.ndim)) else apply(Transpose(order), x)


@_MERGES.register(Reshape)
def reshaped(k: Reshape, x: Tensor) -> Tensor:
    shape = k.infer(x.spec).shape
    if earlier := made_by(x, Reshape):
        _, x = earlier
    return x if x.shape == shape else apply(Reshape(shape), x)


def _before_halving(x: Tensor) -> Tensor | None:
    """The values of a float16 in float32, if it was cast from that and then only rearranged."""
    if cast := made_by(x, Cast):
        return _if_native(RoundToHalf(), cast[1]) if cast[1].spec.dtype == "float32" else None
    moved: Any = made_by(x, Transpose) or made_by(x, Reshape)
    wide = _before_halving(moved[1]) if moved else None
    return None if wide is None else apply(moved[0], wide)


@_MERGES.register(Cast, when=lambda k, x: (x.dtype, k.dtype) == ("float16", "float32"))
def rounded_only(k: Cast, x: Tensor) -> Tensor | None:
    return _before_halving(x)


@_MERGES.register(BatchMatMul, FusedMatMul)
def transposing_itself(k: Any, a: Tensor, b: Tensor, *extras: Tensor) -> Tensor | None:
    def unswapped(x: Tensor) -> Tensor:
        earlier, swap = made_by(x, Transpose), (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)
        return earlier[1] if earlier and earlier[0].order(x.ndim) == swap else x

    left, right = unswapped(a), unswapped(b)
    if left is a and right is b:
        return None
    flip_a, flip_b = k.transpose_a ^ (left is not a), k.transpose_b ^ (right is not b)
    return _if_native(k.replace(transpose_a=flip_a, transpose_b=flip_b), left, right, *extras)


@_MERGES.register(Convolution, FusedConvolution)
def padding_itself(k: Any, x: Tensor, filter: Tensor, *extras: Tensor) -> Tensor | None:
    if not (earlier := made_by(x, PadV2)):
        return None
    pad, image = earlier
    batch, *space, channels = pad.paddings
    if pad.constant_value or not image.size or not batch == channels == (0, 0):
        return None
    window = k.window(x.shape, filter.shape)
    edges = zip(space, window.before, window.after, strict=True)
    pairs = [(head + before, tail + after) for (head, tail), before, after in edges]
    return _if_native(k.replace(pad=pairs, dim_rounding_mode=None), image, filter, *extras)
