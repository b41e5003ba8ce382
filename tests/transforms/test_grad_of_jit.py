"""A jitted function stays fused under a gradient, and gives what it would without jit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from conftest import on_cpu_and_webgl

X = np.linspace(-1, 2, 32, dtype=np.float32).reshape(4, 8)
W = np.linspace(0.5, -0.4, 64, dtype=np.float32).reshape(8, 8)


def wavy(x):
    return tx.tanh(x * x + 1) * tx.exp(-x) + tx.sin(x)


def passes(backend, call):
    call()
    before = backend.counters()["passes"]
    call()
    return backend.counters()["passes"] - before


def test_the_gradient_of_a_jitted_function_is_as_fused_as_a_jitted_gradient(webgl):
    loss, x = tx.jit(lambda x: tx.sum(wavy(x))), tx.tensor(X)
    assert passes(webgl, lambda: tx.grad(loss)(x)) == 1
    assert_allclose(tx.grad(loss)(x), tx.grad(loss.__wrapped__)(x), 1e-5)


def test_a_jitted_part_takes_one_pass_each_way_and_traces_once(webgl):
    traces = []
    part, x = tx.jit(lambda x: traces.append(1) or wavy(x)), tx.tensor(X)
    assert passes(webgl, lambda: tx.vjp(part, x)[1](x)) == 2
    assert len(traces) == 1


def test_products_are_not_computed_again_on_the_way_back():
    layer = tx.jit(lambda x, w: tx.tanh(tx.tanh(x @ w) @ w))
    with tx.profile(fused=True) as profile:
        tx.vjp(layer, X, W)[1](X)
    assert sum(c.calls for name, c in profile.kernels.items() if "BatchMatMul" in name) == 2 + 4


@tx.custom_gradient
def clipped_gradient(x):
    return x, lambda dy: tx.clip(dy, -0.1, 0.1)


@tx.custom_gradient
def peeking(x):
    return x, lambda dy: dy * float(dy.max())


def into_list(jit, x):
    cache = [x]
    jit(lambda cache, x: cache.append(cache[0] * x))(cache, x)
    return cache[1] + cache[0]


def second_order(jit, x):
    return tx.grad(lambda x: tx.sum(jit(wavy)(x)))(x)


def through_pullback(jit, x):
    with_constants = tx.vjp(jit(wavy), X)[1]
    return with_constants(x * x)[0]


USES = {
    "products": lambda jit, x: jit(lambda x, w: tx.softmax(tx.relu(x @ w) @ w))(x, W) * X,
    "twice": lambda jit, x: jit(tx.multiply)(x, x),
    "unchanged": lambda jit, x: jit(lambda x: (x, x))(x)[1],
    "unused result": lambda jit, x: jit(lambda x: (x * 2, tx.sqrt(x - x)))(x)[0],
    "no gradient": lambda jit, x: jit(lambda x: x * tx.argmax(x, 1)[:, None])(x),
    "stopped": lambda jit, x: jit(lambda x: x * tx.stop_gradient(x))(x),
    "custom": lambda jit, x: jit(lambda x: clipped_gradient(x) * x)(x),
    "custom that reads": lambda jit, x: jit(lambda x: peeking(x) * x)(x),
    "closure": lambda jit, x: jit(lambda y: y * x)(x),
    "closure returned": lambda jit, x: jit(lambda: x)(),
    "closure in custom": lambda jit, x: jit(lambda y: y + clipped_gradient(x))(x),
    "reads a value": lambda jit, x: jit(lambda x: x * float(x.max()))(x),
    "unhashable": lambda jit, x: jit(lambda x, ks: x * max(ks))(x, {2, 3}),
    "changed list": into_list,
    "second order": second_order,
    "gradient within": lambda jit, x: jit(tx.grad(lambda x: tx.sum(wavy(x))))(x),
    "gradient of jit within": lambda jit, x: tx.grad(jit(lambda x: tx.sum(wavy(x))))(x),
    "pullback": through_pullback,
}


@on_cpu_and_webgl
@pytest.mark.parametrize("use", USES)
def test_jit_changes_no_gradient(backend, use):
    def gradient(jit):
        return tx.grad(lambda x: tx.sum(tx.square(USES[use](jit, x))))(X)

    expected = gradient(lambda function: function)
    assert np.isfinite(expected).all()
    assert_allclose(gradient(tx.jit), expected, 1e-4, 1e-5)


def test_a_closure_that_gains_a_gradient_is_noticed():
    held = {"w": tx.tensor(3.0)}
    scaled = tx.jit(lambda x: x * held["w"])

    def loss(w):
        held["w"] = w
        return scaled(w)

    assert tx.grad(lambda x: scaled(x))(2.0).item() == 3
    assert [tx.grad(loss)(w).item() for w in (4.0, 5.0)] == [8, 10]


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: lambda *args: f(*args)])
def test_variables_are_followed_read_and_assigned_on_every_call(wrap):
    a, b, unused, calls = (tx.Variable(value) for value in (2.0, 3.0, 1.0, 0.0))

    @tx.jit
    def loss(_):
        calls.assign(calls + 1)
        return a * a * b

    for value in (2, 5):
        a.assign(value)
        found = tx.grad(wrap(loss))([a, b, unused])
        assert [g.item() for g in found] == [6 * value, value**2, 0]
    assert (tx.grad(wrap(loss))([b])[0].item(), calls.item()) == (25, 3)


def test_the_way_back_sees_the_same_random_numbers():
    noisy = tx.jit(lambda x: x * tx.random_uniform(x.shape))
    for _ in range(2):
        y, pullback = tx.vjp(noisy, np.ones(6))
        assert pullback(np.ones(6))[0].tolist() == y.tolist()


def test_a_pullback_can_itself_be_jitted():
    pullback = tx.vjp(tx.jit(wavy), X)[1]
    assert_allclose(tx.jit(pullback)(X)[0], tx.vjp(wavy, X)[1](X)[0], 1e-5)


def test_python_numbers_do_not_trace_again():
    traces = []
    cube = tx.jit(lambda x: traces.append(1) or x * x * x)
    assert [tx.grad(cube)(float(x)).item() for x in range(12)] == [3 * x * x for x in range(12)]
    assert len(traces) == 1


def test_the_gradient_of_a_jitted_function_may_read_values():
    assert tx.grad(tx.jit(lambda x: x * x if x > 0 else -x))(np.float32(-2)).item() == -1
