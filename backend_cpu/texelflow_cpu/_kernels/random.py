import math

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.random import RandomUniform
from texelflow_cpu._table import cpu

_MULTIPLIERS = np.array([[0xD2511F53], [0xCD9E8D57]], np.uint64)
_KEY_STEPS = np.array([[0x9E3779B9], [0xBB67AE85]], np.uint32)
# Few enough counters that all ten rounds stay in the processor's cache.
_COUNTERS_AT_ONCE = 8192


def _philox(words: Array, key: Array) -> None:
    """Turns counters, which are rows of four words, into random words in place."""
    even, odd = words.T[0::2].copy(), words.T[1::2].copy()
    for _ in range(10):
        product = (even * _MULTIPLIERS)[::-1]
        even = (product >> np.uint64(32)).astype(np.uint32) ^ odd ^ key
        odd, key = product.astype(np.uint32), key + _KEY_STEPS
    words.T[0::2], words.T[1::2] = even, odd


@cpu.register(RandomUniform)
def uniform(k: RandomUniform, seed: Array) -> Array:
    size = math.prod(k.shape)
    words = np.zeros((-(-size // 4), 4), np.uint32)
    words[:, 0], words[:, 1] = np.arange(len(words)), k.stream
    for start in range(0, len(words), _COUNTERS_AT_ONCE):
        _philox(words[start : start + _COUNTERS_AT_ONCE], seed.astype(np.uint32)[:, None])
    bits = words.reshape(-1)[:size].reshape(k.shape)
    if k.dtype == "int32":
        return bits.view(np.int32)
    return (bits >> 8).astype(np.float32) * np.float32(2**-24)
