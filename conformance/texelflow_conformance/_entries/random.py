import math
from collections.abc import Iterator

import numpy as np

from texelflow.extend import Array
from texelflow.kernels.random import RandomUniform
from texelflow_conformance._accuracy import Exact
from texelflow_conformance._entry import Example, Invalid, entry
from texelflow_conformance._maker import PAST_TEXTURE_SIDE, Maker


def _philox(counter: tuple[int, ...], key: tuple[int, ...]) -> tuple[int, ...]:
    a, b, c, d = counter
    for done in range(10):
        high_a, low_a = divmod(a * 0xD2511F53, 2**32)
        high_c, low_c = divmod(c * 0xCD9E8D57, 2**32)
        first, second = (key[0] + done * 0x9E3779B9) % 2**32, (key[1] + done * 0xBB67AE85) % 2**32
        a, b, c, d = high_c ^ b ^ first, low_c, high_a ^ d ^ second, low_a
    return a, b, c, d


def _uniform(k: RandomUniform, seed: Array) -> Array:
    size, key = math.prod(k.shape), tuple(seed.tolist())
    blocks = [_philox((i, k.stream, 0, 0), key) for i in range(size // 4 + 1)]
    words = np.array(blocks, np.int64).ravel()[:size].reshape(k.shape)
    return words if k.dtype == "int32" else words // 256 / 2**24


@entry(RandomUniform, reference=_uniform, accuracy=Exact())
def uniform(make: Maker, kind: type[RandomUniform]) -> Iterator[Example]:
    for stream, shape in enumerate([*make.shapes(), (PAST_TEXTURE_SIDE,)]):
        yield Example(kind(shape, "float32", stream), make.of("int32", 2))
        yield Example(kind(shape, "int32"), make.of("int32", 2))
    yield Example(kind((9,), stream=2**31 - 1), [-1, -(2**31)], computed=(0,))
    yield Invalid(kind((2,)), make.ints(3))
    yield Invalid(kind((2,)), make.floats(2))
    yield Invalid(kind((-1,)), make.ints(2))
    yield Invalid(kind((2,), stream=-1), make.ints(2))
