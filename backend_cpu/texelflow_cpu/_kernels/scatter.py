import math

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.scatter import TensorScatterUpdate, UnsortedSegmentSum, coordinate_axes
from texelflow_cpu._table import cpu


def _row_sums(rows: Array, ids: Array, count: int) -> Array:
    width = rows.shape[1]
    places = (ids.astype(np.intp)[:, None] * width + np.arange(width)).reshape(-1)
    if rows.dtype == np.float32:
        return np.bincount(places, rows.reshape(-1), count * width).reshape(count, width)
    # bincount would round through float64, and `at` is as fast where everything is flat.
    sums = np.zeros(count * width, rows.dtype)
    np.add.at(sums, places, rows.reshape(-1))
    return sums.reshape(count, width)


@cpu.register(UnsortedSegmentSum)
def segment_sum(k: UnsortedSegmentSum, x: Array, ids: Array) -> Array:
    inner, count = x.shape[ids.ndim :], k.num_segments
    rows, ids = x.reshape(ids.size, math.prod(inner)), ids.reshape(-1)
    if not (inside := (ids >= 0) & (ids < count)).all():
        rows, ids = rows[inside], ids[inside]
    if count <= ids.size:
        return _row_sums(rows, ids, count).reshape(count, *inner)
    used, ids = np.unique(ids, return_inverse=True)
    y = np.zeros((count, rows.shape[1]), x.dtype)
    y[used] = _row_sums(rows, ids, used.size)
    return y.reshape(count, *inner)


@cpu.register(TensorScatterUpdate)
def update(k: TensorScatterUpdate, tensor: Array, indices: Array, updates: Array) -> Array:
    entries, depth = coordinate_axes(indices.shape)
    axes, count = tensor.shape[:depth], math.prod(entries)
    coordinates = indices.reshape(count, depth)
    inside = ((coordinates >= 0) & (coordinates < np.array(axes))).all(1)
    strides = np.array([math.prod(axes[axis + 1 :]) for axis in range(depth)], np.intp)
    y = tensor.copy().reshape(math.prod(axes), -1)
    # Of repeated positions, numpy assigns the last.
    y[coordinates[inside] @ strides] = updates.reshape(count, y.shape[1])[inside]
    return y.reshape(tensor.shape)
