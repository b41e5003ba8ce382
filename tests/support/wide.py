"""Tensors of the dtypes that would be narrowed."""

import numpy as np

import texelflow as tx

#: Those that every backend has, beyond the basic ones.
EMULATED = ["int8", "int16", "int64", "uint8", "uint16", "uint32", "uint64", "float16"]


def kept(values, dtype=None):
    with tx.all_dtypes():
        return tx.tensor(np.asarray(values, dtype))


def spread(dtype, *shape):
    """The ends of the range, and then values from all over it."""
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return (random.normal(size=shape) * 9).astype(dtype)
    info = np.iinfo(dtype)
    values = random.integers(info.min, info.max, shape, dtype, endpoint=True)
    values.flat[:2] = info.max, info.min
    return values


def same(got, want):
    np.testing.assert_array_equal(np.asarray(got), want, strict=True)
