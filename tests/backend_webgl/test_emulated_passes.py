"""The dtypes that the GPU holds in carriers stay there, and fuse."""

import numpy as np
import pytest

import texelflow as tx
from wide import EMULATED, kept, same, spread


def chain(a, b):
    return np.maximum(a * b + 3, b) - a


@pytest.mark.parametrize("shape", [(7,), (5, 9), (3, 2, 6)], ids=str)
@pytest.mark.parametrize("dtype", EMULATED)
def test_an_elementwise_chain_is_one_pass(gpu, dtype, shape):
    a, b = spread(dtype, 2, *shape)
    function, x, y = tx.jit(lambda x, y: tx.maximum(x * y + 3, y) - x), kept(a), kept(b)
    function(x, y)
    before = gpu.counters()
    result = function(function(x, y), y)
    spent = {
        name: gpu.counters()[name] - before[name] for name in ("passes", "uploads", "downloads")
    }
    assert spent == {"passes": 2, "uploads": 0, "downloads": 0}
    with np.errstate(all="ignore"):
        same(result, chain(chain(a, b), b))


@pytest.mark.parametrize("index", [lambda i: i * 2 + 1, lambda i: i // 3, lambda i: (i - 9) % 7])
def test_index_arithmetic_in_int64_takes_the_passes_of_int32(webgl, index):
    def function(table, i):
        return tx.gather(table, index(i))

    table, i = spread("float32", 50, 4), np.arange(20, dtype=np.int64)
    assert len(tx.explain(function, table, kept(i)).passes) == 2
    same(tx.jit(function)(table, kept(i)), table[index(i)])


def test_a_texture_takes_no_other_dtype_for_int32(webgl):
    with pytest.raises(TypeError, match="not int64"):
        webgl.upload(np.int64([2**40]))
