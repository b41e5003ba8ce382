import numpy as np

from texelflow.extend import Array
from texelflow.kernels.sort import Search, TopK
from texelflow_cpu._table import cpu

_LARGEST = np.int32(2**31 - 1)


def _keys(x: Array) -> Array:
    """int32 in the order of the elements, with NaN as the largest and both zeros equal."""
    if x.dtype not in (np.int32, np.float32):  # Their ranks will do.
        return np.unique(x, return_inverse=True)[1].reshape(x.shape).astype(np.int32)
    if x.dtype == np.int32:
        return x
    bits = x.view(np.int32)
    signs = bits >> 31
    return np.where(np.isnan(x), _LARGEST, ((bits & _LARGEST) ^ signs) - signs)


@cpu.register(TopK)
def topk(k: TopK, x: Array) -> tuple[Array, Array]:
    if k.k == 1:
        indices = x.argmax(-1, keepdims=True)
    else:
        # With its index in the low bits each element is distinct, so the fast unstable sorts do.
        ranked = np.left_shift(~_keys(x), 32, dtype=np.int64, order="C")
        ranked |= np.arange(x.shape[-1])
        if 2 * k.k < x.shape[-1]:
            ranked.partition(k.k - 1)
            ranked = ranked[..., : k.k]
        ranked.sort()
        indices = ranked[..., : k.k] & _LARGEST
    return np.take_along_axis(x, indices, -1), indices


@cpu.register(Search)
def search(k: Search, sequence: Array, values: Array) -> Array:
    # With its number in the high bits, each row follows on from the last in one long sequence.
    rows = np.arange(values.size // values.shape[-1], dtype=np.int64).reshape(*values.shape[:-1], 1)
    if rows.size > 1:
        keys = (rows << 32) + _keys(np.concatenate([sequence, values], -1))
        sequence, values = np.split(keys, [sequence.shape[-1]], -1)
    found = sequence.reshape(-1).searchsorted(values, "right" if k.after_equals else "left")
    return np.asarray(found - rows * sequence.shape[-1])
