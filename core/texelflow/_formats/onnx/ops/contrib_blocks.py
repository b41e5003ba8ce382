"""Weights of a few bits, with a scale for each block of them."""

import numpy as np

from texelflow._base.spec import normalize_axis
from texelflow._formats.onnx.ops.attributes import refuse
from texelflow._formats.onnx.ops.contrib_fused import plus
from texelflow._formats.onnx.ops.quantize import dequantize
from texelflow._formats.onnx.table import chosen, onnx_op, prepares
from texelflow._ops import every as ops
from texelflow._ops._indexing import from_the_start
from texelflow._runtime.tensor import Tensor, from_host


def _unpacked(x: Tensor, bits: int) -> Tensor:
    """Each byte of the last axis holds several values, the first in its lowest bits."""
    x.spec.require("uint8")
    each = chosen("bits", bits, {2: 4, 4: 2, 8: 1})
    shifts = from_host(np.arange(each) * bits, "uint8")
    values = ops.bitwise_and(ops.right_shift(x[..., None], shifts), 2**bits - 1)
    return values.reshape(*x.shape[:-1], x.shape[-1] * each)


def _middle(bits: int) -> Tensor:
    return from_host(2 ** (bits - 1), "uint8")


@prepares("com.microsoft.MatMulNBits", takes=[1, 2, 3, 4])
def dequantized_factor(
    packed: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    blocks: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Tensor:
    """`blocks` names the block of each of the K rows, if they are not in order."""
    refuse(weight_prepacked=weight_prepacked)
    count = -(-K // block_size)
    if (packed.size * 8, scales.size) != (N * count * block_size * bits, N * count):
        raise ValueError(
            f"the weights {packed.spec} and scales {scales.spec} are not {N} times {count} blocks "
            f"of {block_size} values with {bits} bits"
        )
    scales, zeros = scales.reshape(N, count), _middle(bits)
    if zero_points is not None:
        zeros = zero_points.reshape(N, -1)
        zeros = zeros if zeros.spec.kind == "float" else _unpacked(zeros, bits)[:, :count]
    if blocks is not None:
        scales, zeros = (ops.gather(x, blocks[:K], 1) if x.ndim else x for x in (scales, zeros))
    values = _unpacked(packed.reshape(N, -1), bits)[:, :K]
    return dequantize(values, scales, zeros, block_size=block_size if blocks is None else 1).mT


@onnx_op("com.microsoft.MatMulNBits")
def few_bits_matmul(
    a: Tensor, b: Tensor, bias: Tensor | None = None, *, accuracy_level: int = 0
) -> Tensor:
    """`accuracy_level` allows a coarser product, and this one is never that."""
    return plus(a @ b, bias)


#: What each code of 4 bits stands for, in bitsandbytes' FP4 and NF4.
_FP4 = np.outer([1, -1], [0, 1 / 16, 8, 12, 4, 6, 2, 3]).ravel() / 12
_NF4 = (
    *(-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.09105004, 0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1),
)


@prepares("com.microsoft.MatMulBnb4", takes=[1, 2])
def looked_up_factor(
    packed: Tensor, scales: Tensor, *, K: int, N: int, block_size: int, quant_type: int
) -> Tensor:
    """The blocks run on from row to row, and a byte's first code is in its high bits."""
    if (packed.size, scales.size) != (-(-N * K // 2), -(-N * K // block_size)):
        raise ValueError(
            f"the weights {packed.spec} and scales {scales.spec} are not {N} times {K} values in "
            f"blocks of {block_size}"
        )
    table = from_host(chosen("quant_type", quant_type, {0: _FP4, 1: _NF4}), scales.spec.dtype)
    codes = _unpacked(packed.reshape(-1, 1), 4)[:, ::-1].ravel()[: N * K]
    factors = ops.repeat(scales.ravel(), min(block_size, N * K))[: N * K]
    return (ops.take(table, codes) * factors).reshape(N, K)


@onnx_op("com.microsoft.MatMulBnb4")
def looked_up_matmul(a: Tensor, b: Tensor, *, transB: int = 1, training_mode: int = 0) -> Tensor:
    refuse(transB=1 - transB)
    return ops.matmul(a, b, transpose_b=True)


@onnx_op("com.microsoft.GatherBlockQuantized")
def gather_quantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    packed: bool = True,
) -> Tensor:
    """The reader clears `packed` where the data's own type has few bits."""
    axis, blocked = (normalize_axis(i, data.ndim) for i in (gather_axis, quantize_axis))
    if packed and bits < 8 and not axis < blocked == data.ndim - 1:
        raise ValueError(
            "packed data must be quantised along its last axis, and gathered by another"
        )
    places = from_the_start(indices.ravel(), data.shape[axis])
    block = block_size or data.shape[blocked]
    # How many neighbours along the gathered axis share a scale.
    span = block if axis == blocked else data.shape[axis] // scales.shape[axis]
    values, factors = ops.gather(data, places, axis), ops.gather(scales, places // span, axis)
    zeros = None if zero_points is None else ops.gather(zero_points, places // span, axis)
    if packed:
        values = _unpacked(values, bits)
        zeros = _middle(bits) if zeros is None else _unpacked(zeros, bits)[..., : factors.shape[-1]]
    y = dequantize(values, factors, zeros, axis=blocked, block_size=1 if axis == blocked else block)
    return y.reshape(*y.shape[:axis], *indices.shape, *y.shape[axis + 1 :])
