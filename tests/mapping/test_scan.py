import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow._mapping.script import Script
from texelflow._transforms.trace import Trace
from texelflow.extend import freeze, load_backend

RNG = np.random.default_rng(0)
XS, W = RNG.normal(size=(70, 3)).astype("f"), RNG.normal(size=(3, 3)).astype("f") / 3


def close(got, want):
    assert np.shape(got) == np.shape(want)
    assert_allclose(got, want, 1e-4, 1e-4)


def loop(function, carry, xs, reverse=False):
    ys, order = [], slice(None, None, -1 if reverse else 1)
    for x in tx.unstack(xs)[order]:
        carry, y = function(carry, x)
        ys.append(y)
    return carry, tx.stack(ys[order])


def recurrent(scan, xs, w, **options):
    def cell(h, x):
        h = tx.tanh(h @ (w * 0.9) + x)
        return h, (h * x).sum()

    return scan(cell, tx.zeros(3), xs, **options)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [1, 5, 70])
def test_it_gives_what_a_loop_does(length, reverse, backend):
    got, want = (recurrent(f, XS[:length], tx.tensor(W), reverse=reverse) for f in (tx.scan, loop))
    close(got[0], want[0])
    close(got[1], want[1])


@dataclasses.dataclass
class State:
    total: object
    rate: float = 0.5


def test_nests():
    def step(carry, x):
        carry["state"].total += x["a"] * carry["state"].rate
        return {"n": carry["n"] + x["b"][0], "state": carry["state"]}, [carry["n"], None, 1.5]

    init = {"state": State(tx.zeros(3)), "n": 0}
    last, ys = tx.scan(step, init, {"a": XS, "b": (np.ones(70, int), None)})
    close(last["state"].total, XS.sum(0) / 2)
    assert (int(last["n"]), last["state"].rate, init["state"].total.tolist()) == (70, 0.5, [0] * 3)
    assert (ys[0].tolist(), ys[1], ys[2].tolist()) == (list(range(70)), None, [1.5] * 70)


def test_a_length_alone_no_carry_and_no_steps():
    assert tx.scan(lambda n, _: (n * 2, n), 1, length=4)[1].tolist() == [1, 2, 4, 8]
    last, ys = tx.scan(lambda _, x: (None, x + 1), None, XS)
    assert last is None
    close(ys, XS + 1)
    last, ys = tx.scan(lambda c, x: (c + 1, x > 0), 3, XS[:0])
    assert (int(last), ys.spec) == (3, ((0, 3), "bool"))


@pytest.fixture
def longest(monkeypatch):
    """The most steps that any script or compiled graph has had."""
    sizes, graph, run = [0], Trace.graph, Script.run

    def noting(self, outputs):
        sizes.append(len((found := graph(self, outputs)).nodes))
        return found

    monkeypatch.setattr(Trace, "graph", noting)
    monkeypatch.setattr(Script, "run", lambda self, *xs: sizes.append(len(self)) or run(self, *xs))
    return lambda: max(sizes)


@pytest.mark.parametrize("form", ["plain", "grad", "vmap", "nested"])
def test_a_long_scan_calls_its_body_once_and_builds_no_long_graph(form, longest):
    calls, ones = [], tx.ones(10_000)

    def total(x):
        return tx.scan(lambda c, one: calls.append(1) or (c + x * one, c), 0.0, ones)[0]

    if form == "nested":
        assert tx.scan(lambda c, x: (c, total(x)), 0, tx.ones(4))[1].tolist() == [10_000] * 4
    elif form == "vmap":
        assert tx.vmap(total)(tx.arange(3.0)).tolist() == [0, 10_000, 20_000]
    else:
        assert float((tx.grad(total) if form == "grad" else total)(1.0)) == 10_000
    assert len(calls) == 1
    assert 0 < longest() < 300


def test_a_long_scan_of_shared_values_is_shared():
    f = tx.vmap(lambda x: tx.scan(lambda n, _: (n + 1, None), 0, length=500)[0], out_axes=None)
    assert int(f(XS)) == 500


def test_a_long_scan_on_the_gpu(webgl):
    last, ys = tx.scan(lambda c, x: (c + x, c), 0, np.arange(3000))
    assert (int(last), ys.tolist()) == (sum(range(3000)), [n * (n - 1) // 2 for n in range(3000)])


def total(scan, xs, w):
    last, ys = recurrent(scan, xs, w)
    return last.sum() + tx.sin(ys).sum()


TRANSFORMS = {
    "jit": lambda f: tx.jit(f)(XS, W),
    "grad by xs": lambda f: tx.grad(f)(XS, W),
    "grad by a closure": lambda f: tx.grad(f, 1)(XS, W),
    "jit of grad": lambda f: tx.jit(tx.grad(f, 1))(XS, W),
    "grad around jit": lambda f: tx.grad(lambda w: tx.jit(f)(XS, w) * 2)(W),
    "hessian": lambda f: tx.jacobian(tx.grad(f, 1), 1)(XS, W),
    "jacobian": lambda f: tx.jacobian(f, 1)(XS, W),
    "vmap of xs": lambda f: tx.vmap(f, (0, None))(np.stack([XS, -XS / 2]), W),
    "vmap of a closure": lambda f: tx.vmap(f, (None, 0))(XS, np.stack([W, W.T])),
    "vmap of grad": lambda f: tx.vmap(tx.grad(f, 1), (0, None))(np.stack([XS, -XS / 2]), W),
    "grad of vmap": lambda f: tx.grad(
        lambda w: tx.vmap(f, (0, None))(np.stack([XS, -XS / 2]), w).sum()
    )(W),
    "two vmaps": lambda f: tx.jit(tx.vmap(tx.vmap(f, (0, None)), (None, 0)))(
        np.stack([XS, -XS / 2]), np.stack([W, W.T, -W])
    ),
    "grad of two scans": lambda f: tx.grad(
        lambda w: tx.scan(lambda c, x: (c + f(XS * x, w + c / 999), None), 0.0, XS[:4])[0]
    )(W),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_it_composes_as_a_loop_does(name):
    got, want = (TRANSFORMS[name](lambda *xs, s=s: total(s, *xs)) for s in (tx.scan, loop))
    assert_allclose(got, want, 1e-3, 1e-3)


@on_cpu_and_webgl
def test_a_gradient_and_a_mapped_body(backend):
    def f(scan, w):
        cell = tx.vmap(lambda h, x: tx.tanh(h * w[0] + x * w[1]).sum())
        return scan(lambda h, x: (cell(h, x),) * 2, tx.zeros(3), XS)[1].sum()

    close(tx.grad(f, 1)(tx.scan, W), tx.grad(f, 1)(loop, W))


@pytest.mark.parametrize("mapped", [False, True])
def test_stopped_and_custom_gradients(mapped):
    def f(scan, w, limit):
        @tx.custom_gradient
        def bounded(h):
            return h, lambda dy: tx.clip(dy, -limit, limit)

        def cell(h, x):
            h = bounded(tx.tanh(h @ w + x)) + tx.stop_gradient(h * w[0]) / 9
            return h, h

        return scan(cell, tx.zeros(3), XS)[1].sum()

    def slope(scan):
        if mapped:
            return tx.grad(lambda w: tx.vmap(lambda n: f(scan, w, n))(tx.tensor([0.5, 2])).sum())(W)
        return tx.grad(f, 1)(scan, W, 0.5)

    close(slope(tx.scan), slope(loop))


@pytest.mark.parametrize("wrap", [lambda f: f, tx.jit])
def test_steps_of_training(wrap):
    def trained(scan):
        model = tx.Sequential([tx.Input((3,)), tx.layers.BatchNormalization(), tx.layers.Dense(3)])
        model.weights[-2].assign(W)
        optimizer = tx.optimizers.Adam(0.01)

        def step(_, x):
            def loss():
                return tx.square(model(x, training=True) - x).mean()

            return None, optimizer.minimize(loss, model.trainable_weights)

        losses = wrap(lambda xs: scan(step, None, xs)[1])(XS.reshape(14, 5, 3))
        return [losses, optimizer.iterations, *model.weights]

    for got, want in zip(trained(tx.scan), trained(loop), strict=True):
        close(got.numpy(), want.numpy())


def test_a_gradient_flows_through_assignments_as_in_a_loop():
    def slope(scan):
        v, other = tx.Variable(1.5), tx.Variable(0.0)

        def step(c, x):
            v.assign(tx.sin(v) + x[0] / 9)
            other.assign(other / 2 + v)
            return c + v * other, v.value

        return tx.grad(lambda v: scan(step, 0.0, XS)[0] + v)(v), v.numpy(), other.numpy()

    close(np.array(slope(tx.scan)), np.array(slope(loop)))


@pytest.mark.parametrize("wrap", [lambda f: f, tx.jit])
def test_each_step_draws_what_it_would_in_a_loop(wrap):
    def step(c, x):
        return c, tx.random_normal(3) + tx.multinomial(tx.zeros(5), 3)

    f = wrap(lambda: tx.scan(step, 0, XS)[1])
    tx.set_seed(1)
    first, second = f(), f()
    tx.set_seed(1)
    close(first, loop(step, 0, XS)[1])
    close(second, loop(step, 0, XS)[1])
    tx.set_seed(None)
    mapped = wrap(tx.vmap(lambda c: tx.scan(step, c, XS)[1]))(tx.zeros(4))
    assert len(np.unique(mapped.numpy().reshape(-1, 3), axis=0)) == 4 * 70


def test_a_gradient_sees_the_numbers_that_were_drawn():
    ones = tx.ones((100, 8))
    y, pullback = tx.vjp(lambda xs: tx.scan(lambda c, x: (c, tx.dropout(x, 0.5)), 0, xs)[1], ones)
    close(pullback(ones)[0], y)


def test_a_host_kernel_runs_step_by_step():
    xs = np.tile([[1, 1, 2], [4, 3, 3]], (40, 1))
    last, _ = tx.scan(lambda c, x: (c + tx.run_kernel("Unique", {"x": x})[0].sum(), None), 0, xs)
    assert int(last) == 400
    with pytest.raises(ValueError, match="one shape"):
        tx.scan(
            lambda c, x: (c, tx.run_kernel("Unique", {"x": x})[0]), 0, np.array([[1, 1], [1, 2]])
        )


def test_an_export_holds_scan_vmap_and_jacobian():
    def f(xs):
        return tx.vmap(tx.jacobian(lambda xs: recurrent(tx.scan, xs, tx.tensor(W))[0]))(xs)

    xs = XS[:8].reshape(2, 4, 3)
    close(freeze(f, [xs], load_backend("cpu").kernels).on_cpu([])[0], f(xs))


def own_variable(c, x):
    (v := tx.Variable(0.0)).assign(v + 1)
    return c, v


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((lambda c, x: (c + x[0], x), 0, XS), TypeError, r"int32\[\] before .* float32\[\] after"),
        ((lambda c, x: (c + x, x), 0.0, XS), TypeError, r"float32\[3\] after"),
        ((lambda c, x: (None, x), 0.0, XS), TypeError, "None after"),
        ((lambda c, x: (x, x), None, XS), TypeError, "None before"),
        ((lambda c, x: (c[:1], x), (0, 1), XS), TypeError, "structure of init"),
        ((lambda c, x: (State(c.total, 1.0), x), State(W), XS), TypeError, "0.5 before"),
        ((lambda c, x: c, 0, XS), TypeError, "returns .carry, y."),
        ((lambda c, x: (c, x), 0), ValueError, "one length"),
        ((lambda c, x: (c, x), 0, XS, 3), ValueError, r"got \[70, 3\]"),
        ((lambda c, x: (c, x), 0, None, -1), ValueError, "one length"),
        ((lambda c, x: (c, x), 0, [1, 2]), ValueError, "no axis"),
        ((lambda c, x: (c, x if c else -x), 0, XS), tx.TracingError, "scan traces its function"),
        ((lambda c, i: (c, tx.tensor(W)[i]), 0, np.arange(4)), IndexError, "index 3"),
        ((own_variable, 0, XS), tx.TracingError, "creates and assigns"),
    ],
)
def test_errors(arguments, error, message):
    with pytest.raises(error, match=message):
        tx.scan(*arguments)
