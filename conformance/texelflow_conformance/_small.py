"""Calls on weights that a backend may store in fewer bits, in each way that they come."""

import math
from collections.abc import Iterator

import numpy as np

from texelflow.extend import Array, Kernel, Shape
from texelflow.kernels.binary import Add
from texelflow.kernels.conv import Conv2D
from texelflow.kernels.gather import GatherV2
from texelflow.kernels.matmul import BatchMatMul
from texelflow_conformance._entry import Example
from texelflow_conformance._maker import Maker

_MATRIX = (101, 83)
_COLUMNS, _ROWS, _COLUMN_BLOCKS, _ROW_BLOCKS = (999, 1), (1, 999), (32, 1), (1, 16)


def _quantized(make: Maker, shape: Shape, bits: int, group: tuple[int, int]) -> Array:
    """Its scales have so few digits that no value is rounded."""
    size = math.prod(shape[:-1]), shape[-1]
    groups = np.ix_(*(np.arange(length) // step for length, step in zip(size, group, strict=True)))
    codes, zeros = make.ints(2, *size, low=0, high=2**bits)
    scales = make.ints(*size, low=1, high=200) / 2**12
    return np.asarray((codes - zeros[groups]) * scales[groups], np.float32).reshape(shape)


def small_examples(make: Maker, kind: type[Kernel]) -> Iterator[Example]:
    """For a kernel of each way of reading a weight. The others have none."""
    rows, columns = _MATRIX
    if kind is BatchMatMul:
        for weight in (
            make.floats(*_MATRIX).astype(np.float16).astype(np.float32),
            make.ints(*_MATRIX, low=-128, high=128).astype(np.float32),
            _quantized(make, _MATRIX, 8, _COLUMNS),
            _quantized(make, _MATRIX, 4, _COLUMN_BLOCKS),
            _quantized(make, _MATRIX, 4, _ROW_BLOCKS),
        ):
            yield Example(kind(), make.floats(1, rows), weight)
        turned = _quantized(make, _MATRIX, 8, _ROWS)
        yield Example(kind(transpose_b=True), make.floats(1, columns), turned)
        yield Example(kind(), make.floats(2, 1, 37), _quantized(make, (2, 37, 70), 8, (64, 1)))
        yield Example(kind(), _quantized(make, _MATRIX, 8, _ROWS), make.floats(columns, 3))
    elif kind is Conv2D:
        filter = _quantized(make, (3, 3, 20, 37), 8, _COLUMNS)
        yield Example(kind(pad="same"), make.floats(1, 3, 3, 20), filter)
        image = _quantized(make, (1, 101, 4, 20), 8, _ROWS)
        yield Example(kind(pad="same"), image, make.floats(3, 3, 20, 2))
    elif kind is GatherV2:
        picks = np.array([rows - 1, 0, 33], np.int32)
        yield Example(kind(), make.ints(*_MATRIX, low=0, high=256), picks)
        yield Example(kind(), _quantized(make, _MATRIX, 4, _ROW_BLOCKS), picks)
    elif kind is Add:
        yield Example(kind(), _quantized(make, _MATRIX, 4, _COLUMN_BLOCKS), make.floats(columns))
