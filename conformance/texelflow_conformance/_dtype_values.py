"""Values that show whether all the bits of a dtype are there."""

from collections.abc import Sequence

import numpy as np

from texelflow.extend import DTYPES, Array, DType, Spec

_SIZES = [0, 2.0**-24, 2.0**-14, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 6, 20, 200, np.inf]
#: The ends of each integer dtype, and integers that float16 or float32 rounds, some at a tie.
_FOR_CASTS = [
    *(2**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, 0)),
    *(2049, 2051, 65519, 65520, 2**24 + 1, 2**24 + 3, 2**53 + 1),
    *(2**bits + 2 ** (bits - 24) + step for bits in (31, 40, 41, 62) for step in (0, 1)),
]


def _of_any_length(dtype: DType, count: int, random: np.random.Generator) -> Array:
    info = DTYPES[dtype]
    values = random.integers(info.min, info.max, count, dtype, endpoint=True)
    shifts = random.integers(info.bits, size=count) * (random.random(count) < 0.6)
    return np.asarray(values >> shifts.astype(dtype))


def edges(dtype: DType, random: np.random.Generator, for_casts: bool = False) -> Array:
    """A vector of the values at which arithmetic changes its ways, and some random ones."""
    info, more = DTYPES[dtype], [sign * n for n in _FOR_CASTS * for_casts for sign in (1, -1)]
    if info.kind == "bool":
        return np.array([False, True])
    if info.kind == "integer":
        bits, half = info.bits, 1 << info.bits // 2
        fixed = [0, 1, 2, 3, 7, -1, -2, -7, bits - 1, bits, bits // 2, half // 2, half - 1, half]
        fixed += [-half, info.max, info.max - 1, info.max // 2 + 1, info.min, info.min + 1]
        held = np.array([n for n in fixed + more if info.min <= n <= info.max], dtype)
        return np.concatenate([held, _of_any_length(dtype, 13, random)])
    sizes = np.array([*_SIZES, *random.uniform(0, 1, 3), *random.uniform(1, 8, 3)])
    values = np.array([np.nan, *sizes, *-sizes, *map(float, more)])
    with np.errstate(over="ignore"):
        typed = values.astype(dtype)
        if info.kind == "complex":
            typed.imag = values[::-1]
    return typed


def spread_out(arrays: Sequence[Array], dtype: DType, random: np.random.Generator) -> list[Array]:
    """Integers over the dtype's whole range, in the same order and with the same ties.

    So a sequence stays sorted, and one input may still hold the maxima of another.
    """
    if not arrays:
        return []
    distinct = np.unique(np.concatenate([x.ravel() for x in arrays]))
    values = _of_any_length(dtype, len(distinct), random)
    values[1::4] = values[::4][: len(values[1::4])] ^ 1  # Neighbours, which no float tells apart.
    values[2:4] = np.array([DTYPES[dtype].max, DTYPES[dtype].min], dtype)[: len(values[2:4])]
    values.sort()
    return [np.asarray(values[distinct.searchsorted(x)]) for x in arrays]


def refined(x: Array, dtype: DType) -> Array:
    """Floats in the precision of a dtype. A longer one's further digits keep order and ties."""
    if x.dtype.kind == "c":
        z = np.empty(x.shape, dtype)
        z.real, z.imag = (refined(part, Spec.exactly(z.real).dtype) for part in (x.real, x.imag))
        return z
    with np.errstate(all="ignore"):
        largest = min(DTYPES[dtype].max, DTYPES["float32"].max)
        y = np.where(np.isfinite(x), x.clip(-largest, largest), x).astype(dtype)
        # Short fractions stay, since examples choose them for their exact sums and their ties.
        return np.where(y * 64 % 1 == 0, y, y * (1 + 2.0**-30 / 3)) if y.itemsize > 4 else y
