"""How a quantised weight lies in a texture of integers, and how a shader reads it.

First come its codes: a lane holds those of 4 or 8 neighbouring rows, so that one fetch serves a
product's whole block. Then come the groups, row by row with one to a lane, in pairs of texels: the
bits of their scales, and their zeros. Padding has the code of its zero.
"""

import string

import numpy as np

from texelflow.extend import Array, Quantization
from texelflow_shaders import template
from texelflow_webgl._ir.layout import MAX_ELEMENTS, Layout, ceil_div


def _shifts(bits: int) -> Array:
    return np.arange(0, 32, bits, dtype=np.uint32)


def to_words(array: Array, quantization: Quantization, layout: Layout) -> Array:
    """The array whose layout is `layout.words`."""
    bits, (_, across), scales, zeros = quantization
    count, lanes, shifts = layout.planes * layout.rows, layout.lanes, _shifts(bits)
    padding = layout.texels * lanes - layout.columns
    pairs = np.reshape([scales.view(np.int32), zeros], (2, len(scales) if across == 1 else 1, -1))
    pairs = np.pad(pairs, [(0, 0), (0, 0), (0, -pairs.shape[2] % lanes)])
    codes = np.pad(quantization.encode(array.reshape(count, -1)), [(0, 0), (0, padding)])
    codes[:, layout.columns :] = 0 if across == 1 else zeros[:, -1:]
    words = np.zeros((ceil_div(count, len(shifts)), codes.shape[1]), np.uint32)
    for i, shift in enumerate(shifts):
        rows = codes[i :: len(shifts)]
        words[: len(rows)] |= rows << shift
    by_group = pairs.reshape(2, -1, lanes).swapaxes(0, 1)
    return np.concatenate([words.view(np.int32), by_group], None).reshape(-1, lanes)


def from_words(words: Array, layout: Layout) -> Array:
    """The weight, as a matrix."""
    assert layout.coding
    (bits, down, across), lanes = layout.coding, layout.lanes
    count, shifts = layout.planes * layout.rows, _shifts(bits)
    packed, by_group = np.split(words.reshape(-1, lanes), [layout.code_positions])
    rows = packed.view(np.uint32).reshape(-1, 1, layout.texels * lanes) >> shifts[:, None]
    codes = (rows & 2**bits - 1).reshape(-1, rows.shape[2])[:count, : layout.columns]
    pairs = by_group.reshape(-1, 2, lanes).swapaxes(0, 1).reshape(2, -1)
    width = layout.groups_across * (lanes if across == 1 else 1)
    scales, zeros = pairs[:, : ceil_div(count, down) * width].reshape(2, -1, width)
    return Quantization(bits, (down, across), scales.view(np.float32), zeros).decode(codes)


def decoder(name: str, words: str, layout: Layout) -> str:
    """The GLSL that reads a weight by this name, through the functions that fetch its words."""
    assert layout.coding
    bits, down, across = layout.coding
    lengths = {"word": 32 // bits, "row": down, "texel": ceil_div(across, layout.lanes)}
    facts = {
        "along_rows": across > 1,
        "whole_columns": down >= MAX_ELEMENTS,
        "whole_blocks": layout.planes == 1 or layout.rows % layout.lanes == 0,
    }
    return string.Template(template("quantized")).substitute(
        {f"{key}_shift": length.bit_length() - 1 for key, length in lengths.items()},
        **{key: str(fact).lower() for key, fact in facts.items()},
        x=name,
        words=words,
        bits=bits,
    )
