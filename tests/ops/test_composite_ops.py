import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx

X = np.random.default_rng(0).normal(size=(3, 4, 5)).astype(np.float32)


@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (1, True), ((0, -1), False)])
def test_statistics(axis, keepdims, backend):
    def check(got, want):
        assert got.shape == want.shape
        assert_allclose(got, want, rtol=1e-5, atol=1e-6)

    for x in (X, (X * 10).astype(np.int32), X + 1j * X[::-1]):
        mean, variance = tx.moments(x, axis, keepdims=keepdims)
        check(mean, x.mean(axis, keepdims=keepdims))
        check(variance, x.var(axis, keepdims=keepdims))
        check(tx.var(x, axis, ddof=1, keepdims=keepdims), x.var(axis, ddof=1, keepdims=keepdims))
        check(tx.std(x, axis, keepdims=keepdims), x.std(axis, keepdims=keepdims))
    check(tx.logsumexp(X, axis, keepdims=keepdims), np.log(np.exp(X).sum(axis, keepdims=keepdims)))


def test_variance_survives_a_large_mean(backend):
    assert tx.var([1e6 - 1, 1e6 + 1]).item() == 1


def test_logsumexp_at_the_edges(backend):
    inf, nan = np.inf, np.nan
    rows = [[1e3, 1e3], [-1e3, -inf], [-inf, -inf], [inf, 1], [inf, -inf], [nan, inf]]
    assert_allclose(tx.logsumexp(rows, 1), [1e3 + math.log(2), -1e3, -inf, inf, inf, nan], 1e-6)
    assert tx.logsumexp(tx.zeros((2, 0)), 1).tolist() == [-inf, -inf]
    assert_allclose(tx.grad(tx.logsumexp)(tx.tensor([1e3, 1e3, -inf])), [0.5, 0.5, 0], 1e-6)


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(
    ("op", "reference", "limits"),
    [
        (tx.silu, lambda x: x / (1 + np.exp(-x)), [0, np.inf]),
        (tx.gelu, lambda x: x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2)), [0, np.inf]),
        (lambda x: tx.gelu(x, approximate=True), tanh_gelu, [0, np.inf]),
        (tx.log_sigmoid, lambda x: -np.logaddexp(0, -x), [-np.inf, 0]),
    ],
)
def test_activations(op, reference, limits, backend):
    x = np.array([-300, -50, *np.linspace(-8, 8, 33), 300])
    assert_allclose(op(x), reference(x), rtol=1e-5, atol=1e-6)
    assert_array_equal(op([-np.inf, np.inf, np.nan]), [*limits, np.nan])
    slope = (reference(x + 1e-5) - reference(x - 1e-5)) / 2e-5
    assert_allclose(tx.grad(lambda x: op(x).sum())(tx.tensor(x)), slope, atol=1e-5)


def test_moving_average(backend):
    assert_allclose(tx.moving_average(X[0], X[1], 0.9), 0.9 * X[0] + 0.1 * X[1], atol=1e-6)
    average = X[2]
    for step in (1, 2):
        average = tx.moving_average(average, X[step - 1], 0.9999, tx.tensor(step))
    assert_allclose(average, (0.9999 * X[0] + X[1]) / 1.9999, atol=1e-6)
    assert_allclose(tx.moving_average(X[0], X[1], 0, 3), X[1], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("swapaxes", [(0, -1), (1, 1)]),
        ("repeat", [(2,), (3, 1), (0, -1), ([2, 0, 1], 0), ([2], -1)]),
        ("roll", [(7,), (-1, 0), (5, 2), ((1, 2), (0, -1)), (1, (0, 1)), ((1, 2), 1)]),
    ],
)
def test_rearranging_matches_numpy(name, arguments, backend):
    for x in (X, np.zeros((3, 0, 2), np.int32)):
        for args in arguments:
            got, want = getattr(tx, name)(x, *args).numpy(), getattr(np, name)(x, *args)
            assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("indexing", ["xy", "ij"])
def test_meshgrid(indexing, backend):
    vectors = [X[0, 0], np.arange(2, dtype=np.int32), X[:, 0, 0]]
    for count in range(4):
        grids = (f(*vectors[:count], indexing=indexing) for f in (tx.meshgrid, np.meshgrid))
        for got, want in zip(*grids, strict=True):
            assert_array_equal(got.numpy(), want, strict=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tx.repeat(X, -1), "none negative"),
        (lambda: tx.repeat(X, [1, 2], 0), "1 or 3 counts"),
        (lambda: tx.roll(X, (1, 2, 3), (0, 1)), "do not match"),
        (lambda: tx.swapaxes(X, 0, 3), "out of range"),
        (lambda: tx.meshgrid([1], indexing="yx"), "indexing"),
        (lambda: tx.moving_average(X, X[0], 0.9), "differ"),
        (lambda: tx.moving_average(X, X, 0.9, 0), "count from 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
