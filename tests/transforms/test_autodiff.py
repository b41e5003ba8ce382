"""The machinery of gradients. Each kernel's own rule is tested with its family."""

import collections
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow._transforms.tape import GRADIENTS

X = np.array([0.5, -1.0, 2.0], np.float32)


def test_argnums_pick_arguments_and_keywords_pass_through(backend):
    def f(a, b, c, *, scale):
        return scale * a * b**2 * c**3

    value, gradient = tx.value_and_grad(f)(2.0, 3.0, 1.0, scale=2)
    assert (float(value), float(gradient)) == pytest.approx((36, 18))
    assert float(tx.grad(f, -1)(2.0, 3.0, 1.0, scale=1)) == pytest.approx(54)
    assert list(map(float, tx.grad(f, (1, 0))(2.0, 3.0, 1.0, scale=1))) == pytest.approx([12, 9])


@pytest.mark.parametrize("argnums", [2, -3, (0, 0), (1, -1)])
def test_bad_argnums_are_refused(argnums):
    with pytest.raises(ValueError, match="argnums"):
        tx.grad(tx.multiply, argnums)(1.0, 2.0)


def test_gradients_have_the_structure_of_their_arguments():
    Pair = collections.namedtuple("Pair", "w b")
    given = {"layers": [Pair(X, 2.0), (X * 2,)], "unused": np.ones((2, 2))}
    got = tx.grad(lambda p: (p["layers"][0].w * p["layers"][1][0]).sum() * p["layers"][0].b)(given)
    assert isinstance(got["layers"], list) and isinstance(got["layers"][1], tuple)
    assert_allclose(got["layers"][0].w, 4 * X)
    assert_allclose(got["layers"][0].b, 2 * X @ X)
    assert_allclose(got["layers"][1][0], 2 * X)
    assert_array_equal(got["unused"], np.zeros((2, 2), np.float32), strict=True)


def test_one_tensor_in_two_places_is_two_arguments():
    x = tx.tensor(3.0)
    assert list(map(float, tx.grad(lambda a, b: a * b * b, (0, 1))(x, x))) == [9, 18]
    assert float(tx.grad(lambda a: a * x)(x)) == 3


def test_has_aux_hands_back_the_extra():
    def f(x):
        return (x * x).sum(), {"double": 2 * x, "note": "kept"}

    gradient, extra = tx.grad(f, has_aux=True)(X)
    assert_allclose(gradient, 2 * X)
    assert_allclose(extra["double"], 2 * X)
    assert tx.value_and_grad(f, has_aux=True)(X)[0][1]["note"] == "kept"


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: tx.grad(tx.sin)(X), ValueError, "scalar"),
        (lambda: tx.grad(tx.argmax)(X), ValueError, "float scalar"),
        (lambda: tx.grad(tx.sin)(1), TypeError, "int32"),
        (lambda: tx.grad(tx.sum)({"a": None}), TypeError, "None"),
        (lambda: tx.grad(lambda x: None)(1.0), TypeError, "returned None"),
        (lambda: tx.grad(lambda x: (x, x))(1.0), TypeError, "has_aux"),
        (lambda: tx.grad(tx.sin, has_aux=True)(1.0), TypeError, "has_aux"),
        (lambda: tx.vjp(tx.sin, X)[1](np.ones(2)), ValueError, "must have its shape"),
        (lambda: tx.vjp(lambda x: {"a": x}, X)[1]({"b": X}), ValueError, "keys"),
    ],
)
def test_misuse_is_named(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_a_pullback_can_be_called_again_and_matches_dicts_by_key():
    _, pullback = tx.vjp(lambda x: {"square": x * x, "same": x, "again": x}, X)
    for scale in (1, 3):
        [got] = pullback({"again": X, "same": np.ones(3), "square": np.full(3, scale)})
        assert_allclose(got, 2 * X * scale + 1 + X)


def test_python_control_flow_and_reads_work_under_grad():
    def f(x):
        while x.numpy() < 10:
            x = x * x
        return x if x > 0 else -x

    assert float(tx.grad(f)(2.0)) == 32


def test_higher_orders(backend):
    f = tx.sin
    for expected in (np.cos(0.7), -np.sin(0.7), -np.cos(0.7), np.sin(0.7)):
        f = tx.grad(f)
        assert float(f(0.7)) == pytest.approx(expected, abs=1e-6)


def test_hessian_times_vector_under_jit(backend):
    def product(x, v):
        return tx.grad(lambda x: (tx.grad(tx.logsumexp)(x) * v).sum())(x)

    p, v = np.exp(X) / np.exp(X).sum(), np.array([1, 2, -1], np.float32)
    assert_allclose(tx.jit(product)(X, v), (np.diag(p) - np.outer(p, p)) @ v, atol=1e-6)


def test_nested_gradients_keep_their_variables_apart():
    assert float(tx.grad(lambda x: x * tx.grad(lambda y: x + y)(x))(5.0)) == 1
    assert float(tx.grad(lambda x: tx.grad(lambda y: x * x * y * y)(3.0))(2.0)) == 24


def test_a_pullback_is_differentiable_by_its_cotangent():
    _, pullback = tx.vjp(tx.exp, X)
    assert_allclose(tx.grad(lambda dy: pullback(dy)[0].sum())(X), np.exp(X), rtol=1e-6)


def test_grad_sees_into_a_function_that_jit_has_traced():
    cube = tx.jit(lambda x: x * x * x)
    assert float(cube(tx.tensor(2.0))) == 8
    assert float(tx.grad(cube)(2.0)) == 12


def test_stop_gradient_holds_at_every_order():
    def f(x):
        return x * x * tx.stop_gradient(x)

    assert [float(g(3.0)) for g in (f, tx.grad(f), tx.grad(tx.grad(f)))] == [27, 18, 6]


def test_nothing_flows_through_integers():
    assert_allclose(tx.grad(lambda x: (x * x.astype("int32") + (x > 0)).sum())(X), [0, -1, 2])


@tx.custom_gradient
def straight_through(x, *, slope=1.0):
    return tx.round(x), lambda dy: dy * slope


def test_custom_gradient_replaces_the_rule(backend):
    def f(x):
        return (straight_through(x, slope=2.0) * x).sum()

    for gradient in (tx.grad(f), tx.jit(tx.grad(f))):
        assert_allclose(gradient(X), 2 * X + np.round(X))
    assert_allclose(straight_through(X), np.round(X))


def test_custom_gradient_with_several_results_and_none():
    @tx.custom_gradient
    def f(a, b):
        return {"sum": a + b, "same": a}, lambda dy: (dy["sum"] * 10 + dy["same"] * 100, None)

    assert list(map(float, tx.grad(lambda a, b: f(a, b)["sum"], (0, 1))(1.0, 2.0))) == [10, 0]
    assert float(tx.grad(lambda a: f(a, 2.0)["same"] + a)(1.0)) == 101


def test_custom_gradient_is_differentiated_again():
    @tx.custom_gradient
    def softplus(x):
        return tx.log1p(tx.exp(x)), lambda dy: dy * tx.sigmoid(x)

    assert float(tx.grad(softplus)(100.0)) == 1
    assert float(tx.grad(tx.grad(softplus))(0.0)) == 0.25


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        (lambda x: (x, lambda dy: (dy, dy)), ValueError, "2 gradients for 1"),
        (lambda x: (x, lambda dy: dy[:2]), ValueError, "must have its shape"),
        (lambda x: x[:2], TypeError, r"\(result, pullback\)"),
    ],
)
def test_a_wrong_custom_gradient_is_named(body, kind, message):
    with pytest.raises(kind, match=message):
        tx.grad(lambda x: tx.custom_gradient(body)(x).sum())(X)


def test_custom_gradient_refuses_to_drop_the_gradient_of_what_it_closes_over():
    def f(x, w):
        return tx.custom_gradient(lambda x: (x * w, lambda dy: dy * w))(x)

    assert float(tx.grad(f, 0)(2.0, 3.0)) == 3
    for argnums in (1, (0, 1)):
        with pytest.raises(tx.MissingGradientError, match="closes over"):
            tx.grad(f, argnums)(2.0, 3.0)


def test_a_variable_is_followed_wherever_it_is_read(backend):
    w = tx.Variable(X)
    gradient = tx.grad(lambda _: (w * w.value).sum())
    assert_allclose(gradient(w), 2 * X)
    assert_allclose(tx.grad(lambda _: gradient(w).sum())(w), [2, 2, 2])
    traced = tx.jit(lambda: gradient([w])[0])
    for scale in (1, 5):
        w.assign(X * scale)
        assert_allclose(traced(), 2 * X * scale)


def test_a_value_read_from_a_variable_earlier_is_a_constant():
    w = tx.Variable(3.0)
    earlier = w.value
    assert float(tx.grad(lambda v: v * earlier)(w)) == 3


def test_no_gradient_flows_through_an_assignment():
    w, kept = tx.Variable(3.0), tx.Variable(0.0)

    def f(w):
        kept.assign(w * w)
        return kept * w

    assert float(tx.grad(f)(w)) == float(tx.jit(tx.grad(f))(w)) == float(kept) == 9


def test_a_variable_keeps_its_shape_and_dtype():
    w = tx.Variable([1, 2], name="count")
    for value in ([1.5, 2.5], [1, 2, 3]):
        with pytest.raises(ValueError, match="count"):
            w.assign(value)
    assert w.tolist() == [1, 2]


def test_threads_differentiate_by_one_variable_at_once():
    w, both_inside, got = tx.Variable(3.0), threading.Barrier(2, timeout=30), {}

    def run(scale):
        def f(w):
            both_inside.wait()
            return w * w * scale

        with tx.backend("cpu"):
            got[scale] = float(tx.grad(f)(w))

    threads = [threading.Thread(target=run, args=(scale,)) for scale in (1, 10)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert got == {1: 6, 10: 60}


def test_a_missing_gradient_names_its_kernel_only_when_it_is_needed(monkeypatch):
    find = GRADIENTS.find
    monkeypatch.setattr(GRADIENTS, "find", lambda k, s: None if k.name == "Exp" else find(k, s))
    with pytest.raises(tx.MissingGradientError, match="Exp has no gradient"):
        tx.grad(tx.exp)(1.0)
    assert float(tx.grad(lambda x: (x * x, tx.exp(x)), has_aux=True)(2.0)[0]) == 4
    assert float(tx.grad(lambda x: x * tx.exp(tx.stop_gradient(x)))(0.0)) == 1


def test_an_error_leaves_no_tape_behind():
    with pytest.raises(ZeroDivisionError):
        tx.grad(lambda x: 1 // 0)(1.0)
    traces = []
    traced = tx.jit(lambda x: traces.append(1) or x)
    traced(X), traced(X)
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("op", "kept"),
    [
        (lambda x: x + 1, ""),
        (lambda x: x * 3, ""),
        (lambda x: x / 3, ""),
        (lambda x: x.sum(0), ""),
        (lambda x: x.mean(), ""),
        (lambda x: x.reshape(-1)[2:5], ""),
        (lambda x: tx.concatenate([x, x]).T, ""),
        (lambda x: tx.pad(x, 1), ""),
        (lambda x: tx.gather(x, [0, 0]), ""),
        (lambda x: tx.where(np.eye(4, dtype=bool), x, 0), ""),
        (lambda x: x @ np.ones((4, 2)), ""),
        (lambda x: tx.conv2d(x.reshape(1, 2, 2, 4), np.ones((1, 1, 4, 2))), ""),
        (lambda x: tx.avg_pool(x.reshape(1, 4, 4, 1), 2), ""),
        (tx.relu, "output"),
        (tx.tanh, "output"),
        (tx.softmax, "output"),
        (tx.log, "input"),
        (lambda x: x * x, "input"),
    ],
)
def test_the_tape_keeps_only_what_the_backward_pass_needs(op, kept, no_collector):
    seen = {}

    def f(x):
        x = x + 1
        y = op(x)
        seen.update(input=weakref.ref(x), output=weakref.ref(y))
        return (y + 1).sum()

    _, pullback = tx.vjp(f, np.ones((4, 4), np.float32))
    assert "".join(name for name, reference in seen.items() if reference() is not None) == kept
    assert pullback(1.0)[0].shape == (4, 4)
    del pullback
    assert all(reference() is None for reference in seen.values())


def test_the_tape_keeps_nothing_of_a_branch_that_the_result_does_not_use(no_collector):
    seen = []

    def f(x):
        seen.append(weakref.ref(aside := tx.exp(x)))
        return (x * tx.argmax(aside)).sum()

    _, pullback = tx.vjp(f, X)
    assert seen[0]() is None
    assert_allclose(pullback(1.0)[0], [2, 2, 2])


def test_a_long_chain_needs_no_deep_recursion():
    def f(x):
        for _ in range(3000):
            x = x + 1
        return x

    assert float(tx.grad(f)(0.0)) == 1
