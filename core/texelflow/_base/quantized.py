"""Weights that are whole multiples of a few scales, and how to tell them from their values.

Going by values finds them in any format, also once a weight has been transposed or rescaled.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from texelflow._base.spec import Array

_WHOLE_AXIS = 2**30
#: Smallest on a device first, where a group's scale and zero take 64 bits.
_BITS_AND_LENGTHS = list(itertools.product((4, 8), (_WHOLE_AXIS, 256, 128, 64, 32, 16)))
#: Of a group's largest magnitude. It covers a few roundings in float32.
_TOLERANCE = 2**-21
_BLOCK = 2**17


class Quantization(NamedTuple):
    """Each float32 of a weight is `(code - zero) * scale`, with a code of so many `bits`.

    The weight is seen as a matrix, whose columns are its last axis.
    """

    bits: int
    #: The rows and columns that share a scale and a zero. One is 1, and the other a power of two
    #: from 16 up, which may be past the length of its axis.
    group: tuple[int, int]
    #: float32 and uint8 matrices, with an element for each group.
    scales: Array
    zeros: Array

    def encode(self, matrix: Array) -> Array:
        """The codes, as uint8."""
        codes = np.empty(matrix.shape, np.uint8)
        for rows, scales, zeros in self._by_rows(matrix):
            codes[rows] = np.rint(matrix[rows] / scales) + zeros
        return codes

    def decode(self, codes: Array) -> Array:
        matrix = np.empty(codes.shape, np.float32)
        for rows, scales, zeros in self._by_rows(codes):
            matrix[rows] = np.subtract(codes[rows], zeros, dtype=np.float32) * scales
        return matrix

    def _by_rows(self, matrix: Array) -> Iterator[tuple[slice, Array, Array]]:
        """A few rows at a time, with the scale and the zero of each of their elements."""
        (count, width), (down, across) = matrix.shape, self.group
        step, columns = max(1, _BLOCK // width), np.arange(width) // across
        for first in range(0, count, step):
            rows = np.arange(first, min(first + step, count)) // down
            scales, zeros = (x[rows].take(columns, 1) for x in (self.scales, self.zeros))
            yield slice(first, first + step), scales, zeros


def _fitted(groups: Array, bits: int) -> tuple[Array, Array] | None:
    """The scale and the zero of each row, if all have them.

    Its largest magnitude is some count of scales. Each guess at that which fails has an element to
    show for it, and that rules out most other counts too.
    """
    largest = np.abs(groups).max(1, keepdims=True)
    largest[largest == 0] = 1
    counts = np.arange(1, 2**bits, dtype=np.float32)
    possible, every = np.ones((len(groups), len(counts)), bool), np.arange(len(groups))
    scales, zeros = np.empty(len(groups), np.float32), np.empty(len(groups), np.uint8)

    def misfit(values: Array, scale: Array) -> Array:
        # Beside a mask's -10,000, a small value is no rounding error of 0.
        size = np.minimum(largest, 2 + np.abs(values) * 2**10)
        return np.asarray(np.abs(np.rint(values / scale) * scale - values) / size)

    while len(groups):
        if not possible.any(1).all():
            return None
        scale = largest / counts[possible.argmax(1), None]
        errors = misfit(groups, scale)
        worst = np.take_along_axis(groups, errors.argmax(1)[:, None], 1)
        fits = errors.max(1) <= _TOLERANCE
        low, high = (np.rint(f(groups, 1, initial=0) / scale[:, 0])[fits] for f in (np.min, np.max))
        if (high - low >= 2**bits).any():
            return None
        scales[every[fits]], zeros[every[fits]] = scale[fits, 0], -low
        possible &= misfit(worst, largest / counts) <= _TOLERANCE
        groups, largest, possible, every = (x[~fits] for x in (groups, largest, possible, every))
    return scales, zeros


def _along_lines(lines: Array, bits: int, length: int) -> list[Array] | None:
    """The scales and zeros of groups of this length. One line goes first, to fail soon."""
    length, step = min(length, lines.shape[1]), max(1, _BLOCK // lines.shape[1])
    found = []
    for part in np.split(lines, range(1, len(lines), step)):
        groups = np.zeros((len(part), -(-lines.shape[1] // length) * length), np.float32)
        groups[:, : lines.shape[1]] = part
        groups = groups.reshape(-1, length)
        for some in np.split(groups, range(_BLOCK >> bits, len(groups), _BLOCK >> bits)):
            if (fitted := _fitted(some, bits)) is None:
                return None
            found.append(fitted)
    return [np.concatenate(each).reshape(len(lines), -1) for each in zip(*found, strict=True)]


@np.errstate(all="ignore")
def quantization_of(matrix: Array) -> Quantization | None:
    """One that gives these float32 values but for rounding, in fewer than 16 bits each."""
    for (bits, length), by_column in itertools.product(_BITS_AND_LENGTHS, (True, False)):
        lines = matrix.T if by_column else matrix
        if lines.shape[1] >= 16 and (found := _along_lines(lines, bits, length)):
            if by_column:
                return Quantization(bits, (length, 1), *(x.T.copy() for x in found))
            return Quantization(bits, (1, length), *found)
    return None
