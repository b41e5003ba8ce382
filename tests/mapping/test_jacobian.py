import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=3).astype("f"), RNG.normal(size=(3, 4)).astype("f")


def close(got, want):
    assert np.shape(got) == np.shape(want)
    assert_allclose(got, want, 1e-4, 1e-5)


def layer(x, w):
    return tx.sin(x @ w)


@pytest.mark.parametrize("form", [tx.jacobian, lambda f, n: tx.jacobian(tx.jit(f), n)])
def test_the_results_axes_come_first(form, backend):
    by_x, by_w = form(layer, (0, 1))(X, W)
    close(by_x, (np.cos(X @ W) * W).T)
    close(by_w, np.einsum("j,i,jk->jik", np.cos(X @ W), X, np.eye(4)))


def test_nests_and_extras():
    def f(p, scale=1.0):
        return {"sum": (p["a"] * p["b"]).sum() * scale, "pair": (p["b"] ** 2, None)}, "extra"

    y, extra = tx.jacobian(f, has_aux=True)({"a": 2.0, "b": X}, scale=3.0)
    close(y["sum"]["a"], X.sum() * 3)
    close(y["sum"]["b"], np.full(3, 6))
    close(y["pair"][0]["a"], np.zeros(3))
    close(y["pair"][0]["b"], np.diag(2 * X))
    assert (extra, y["pair"][1]) == ("extra", None)


@pytest.mark.parametrize("inner", [tx.grad, tx.jacobian])
def test_hessians(inner, backend):
    hessian = tx.jacobian(inner(lambda x: layer(x, W).sum()))
    want = -(W * np.sin(X @ W)) @ W.T
    close(hessian(X), want)
    close(tx.jit(tx.vmap(hessian))(np.stack([X, -X])), np.stack([want, -want]))


def test_a_gradient_through_it_and_by_a_variable():
    w = tx.Variable(W)
    close(tx.jacobian(lambda _: layer(X, w))(w), tx.jacobian(layer, 1)(X, W))
    close(tx.grad(lambda w: (tx.jacobian(lambda x: x @ w)(X) ** 2).sum())(W), 2 * W)


def test_the_function_runs_once_with_one_draw():
    drawn = []
    slopes = tx.jacobian(lambda x: drawn.append(tx.random_normal(3)) or x * drawn[-1])(X)
    [noise] = drawn
    close(slopes, np.diag(noise.numpy()))


def test_empty_results_and_arguments():
    assert tx.jacobian(lambda x: x[:0])(X).shape == (0, 3)
    assert tx.jacobian(lambda x: x.sum() + X)(X[:0]).shape == (3, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tx.jacobian(tx.argmax)(X), TypeError, "real floats"),
        (lambda: tx.jacobian(lambda x: x * 1j)(X), TypeError, "real floats"),
        (lambda: tx.jacobian(tx.exp, has_aux=True)(X[:2]), TypeError, "result, extra"),
        (lambda: tx.jacobian(lambda x: None)(X), TypeError, "returned None"),
        (lambda: tx.jacobian(tx.exp, 1)(X), ValueError, "argnums"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
