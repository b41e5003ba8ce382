import numpy as np
import pytest

import texelflow as tx

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def reference(q, k, v, allowed=True, bias=0.0, scale=None):
    scores = np.float64(q) @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5) + bias
    weights = np.exp(scores) * allowed
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


def test_attention_with_masks(backend):
    q, k, v = floats(2, 3, 5, 8), floats(2, 3, 7, 8), floats(2, 3, 7, 6)
    allowed, bias = floats(2, 1, 5, 7) > 0, floats(5, 7)
    allowed[0, 0, 1] = False
    close(tx.attention(q, k, v), reference(q, k, v))
    close(tx.attention(q, k, v, mask=bias, scale=0.1), reference(q, k, v, bias=bias, scale=0.1))
    y = tx.attention(q, k, v, mask=allowed, causal=True).numpy()
    close(y, reference(q, k, v, allowed & np.tri(5, 7, dtype=bool)))
    assert not y[0, :, 1].any()


def test_query_heads_share_key_heads():
    q, k, v = floats(2, 6, 5, 4), floats(2, 2, 7, 4), floats(2, 2, 7, 3)
    close(tx.attention(q, k, v), reference(q, k.repeat(3, 1), v.repeat(3, 1)))
    with pytest.raises(ValueError, match="5 query heads cannot share 2"):
        tx.attention(q[:, :5], k, v)


def test_a_query_that_sees_nothing_has_no_gradient():
    q, k, allowed = floats(3, 4), floats(2, 4), np.array([[True], [False], [True]])
    slopes = tx.grad(lambda q: tx.attention(q, k, k, mask=allowed).sum())(tx.tensor(q)).numpy()
    assert slopes[0].all() and not slopes[1].any()
    assert tx.attention(q, k[:0], k[:0]).tolist() == [[0.0] * 4] * 3


def test_attention_refuses_what_does_not_fit():
    with pytest.raises(ValueError, match="same depth"):
        tx.attention(floats(3, 4), floats(2, 5), floats(2, 5))
    with pytest.raises(TypeError, match="selects as bools or adds as floats"):
        tx.attention(floats(3, 4), floats(2, 4), floats(2, 4), mask=[1, 0])


@pytest.mark.parametrize("axis", [-1, (1, 2)])
def test_layer_norm(backend, axis):
    x, scale, offset = floats(2, 3, 9) + 3, floats(9), floats(9)
    wide = np.float64(x)
    want = (wide - wide.mean(axis, keepdims=True)) / np.sqrt(wide.var(axis, keepdims=True) + 1e-3)
    close(tx.layer_norm(x, scale, offset, axis=axis, epsilon=1e-3), want * scale + offset)


def test_halves_are_normalized_in_float32():
    with tx.all_dtypes():
        y = tx.layer_norm(tx.tensor([-60000, 60000], "float16"))
    assert y.dtype == np.float16 and y.tolist() == [-1, 1]
