"""Codes of few bits, packed into words. They are weights as a rule, so the host does it at load."""

import numpy as np

from texelflow._base.extras import LazyExtra
from texelflow._base.spec import Array
from texelflow._formats.onnx.elements import FLOAT, UINT8, declared_dtype, held_as, onnx, widened
from texelflow._formats.onnx.table import Ints, onnx_op
from texelflow._runtime.tensor import Tensor, from_host

_reference = LazyExtra("onnx.reference", "onnx", "an ONNX model")


def _grouping(bits: int, radix: int, size: int) -> tuple[int, Array, Array]:
    """The radix, the worth of each code in its group, and the places of a group's bits."""
    if bits and not (radix or size) and 0 < bits <= 8:
        radix, size = 2**bits, 1
    elif bits or not (2 <= radix <= 256 and 0 < size < 63 and radix**size < 2**63):
        raise ValueError("it needs either bits from 1 to 8, or a radix and a group_size that fit")
    return radix, radix ** np.arange(size), np.arange((radix**size - 1).bit_length())


def _in_groups(rows: Array, size: int) -> Array:
    """The last group is filled up with zeros."""
    filled = np.pad(rows, [*[(0, 0)] * (rows.ndim - 1), (0, -rows.shape[-1] % size)])
    return filled.reshape(*rows.shape[:-1], filled.shape[-1] // size, size)


def _digits(rows: Array, worths: Array, radix: int) -> Array:
    """Those of each number, the least first, one number after another."""
    digits = np.empty((*rows.shape, len(worths)), np.uint8)
    for i, worth in enumerate(worths):
        digits[..., i] = rows // worth % radix
    return digits.reshape(*rows.shape[:-1], rows.shape[-1] * len(worths))


@onnx_op("Pack", kind="host")
def pack(
    x: Tensor,
    *,
    axis: int = -1,
    bits: int = 0,
    group_size: int = 0,
    output_type: int = UINT8,
    radix: int = 0,
) -> Tensor:
    _, worths, places = _grouping(bits, radix, group_size)
    groups = _in_groups(np.moveaxis(x._read(), axis, -1), len(worths)) @ worths
    word = np.arange(8 * declared_dtype(output_type).itemsize)
    words = _in_groups(_digits(groups, 1 << places, 2), len(word)) @ (1 << word)
    return from_host(np.moveaxis(words, -1, axis), held_as(output_type))


@onnx_op("Unpack", kind="host")
def unpack(
    x: Tensor, count: Tensor, *, axis: int = -1, bits: int = 0, group_size: int = 0, radix: int = 0
) -> Tensor:
    radix, worths, places = _grouping(bits, radix, group_size)
    length, word = int(count.item()), np.arange(8 * x.dtype.itemsize)
    used = -(-length // len(worths)) * len(places)
    if length < 0 or x.shape[axis] != -(-used // len(word)):
        raise ValueError(f"axis {axis} of {x.spec} does not hold {length} codes")
    stream = _digits(np.moveaxis(x._read(), axis, -1), 1 << word, 2)[..., :used]
    codes = _digits(_in_groups(stream, len(places)) @ (1 << places), worths, radix)
    return from_host(np.moveaxis(codes[..., :length], -1, axis), "uint8")


@onnx_op("DequantizePacked", kind="host")
def dequantize_packed(x: Tensor, *, format: str, shape: Ints, output_dtype: int = FLOAT) -> Tensor:
    """The onnx package reads these layouts, and has their codebooks."""
    attributes = {"format": format, "shape": shape, "output_dtype": output_dtype}
    node = onnx.helper.make_node("DequantizePacked", ["x"], ["y"], **attributes)
    [y] = _reference.ReferenceEvaluator(node).run(None, {"x": x._read()})
    return from_host(widened(y), held_as(output_dtype))
