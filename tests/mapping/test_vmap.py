import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from conftest import on_cpu_and_webgl
from graph_builder import small_convnet
from texelflow.extend import DECOMPOSITIONS, GRADIENTS, Elementwise, Kernel, apply, intercept

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(5, 3)).astype("f"), RNG.normal(size=(3, 4)).astype("f")


def close(got, want):
    assert np.shape(got) == np.shape(want)
    assert_allclose(got, want, 1e-4, 1e-5)


def loop(function):
    return lambda *xs: tx.stack([function(*row) for row in zip(*map(tx.tensor, xs), strict=True)])


def kernels_of(function, *args):
    names = []
    with intercept(lambda kernel, inputs, proceed: names.append(kernel.name) or proceed()):
        function(*args)
    return names


@dataclasses.dataclass
class Point:
    x: object
    y: object
    label: str = "a"


def test_axes(backend):
    close(tx.vmap(tx.matmul, (0, None))(X, W), X @ W)
    close(tx.vmap(tx.matmul, (None, -1), 1)(X, W), X @ W)
    close(tx.vmap(lambda a, b: a + b.sum(), [1, 0], -1)(X, W), X + W.sum(1))
    outer = tx.vmap(tx.vmap(lambda a, b: (a * b).sum(), (None, 1)), (0, None))
    close(outer(X, W), X @ W)
    close(tx.jit(outer)(X, W), X @ W)


def test_nests_settings_and_keywords():
    def f(p, d, power, *, scale, mode):
        assert (p.label, power, mode, d["none"]) == ("b", 2, "fast", None)
        return {"p": Point(p.x**power * scale, p.y), "rest": (d["u"] + d["v"], 7, None)}

    in_axes = Point(0, None, None), {"v": None, "none": None, "u": 1}, None
    out_axes = {"rest": 0, "p": Point(1, None, None)}
    args = Point(X, W, "b"), {"u": X.T, "v": X[0], "none": None}, 2
    y = tx.vmap(f, in_axes, out_axes)(*args, scale=np.arange(5), mode="fast")
    close(y["p"].x, X.T**2 * np.arange(5))
    close(y["p"].y, W)
    close(y["rest"][0], X + X[0])
    assert (y["rest"][1].tolist(), y["rest"][2], y["p"].label) == ([7] * 5, None, "a")


def test_an_inner_map_closes_over_an_outer_example():
    close(tx.vmap(lambda a: tx.vmap(lambda b: (a - b) @ W)(X[:2]))(X), (X[:, None] - X[:2]) @ W)


def test_no_examples():
    assert tx.vmap(lambda x: tx.softmax(x @ W).sum())(X[:0]).shape == (0,)
    assert tx.vmap(lambda x: x + tx.random_normal(3))(X[:0]).shape == (0, 3)
    close(tx.grad(lambda w: tx.vmap(lambda x: x @ w)(X[:0]).sum())(W), 0 * W)


def test_the_kernels_do_not_depend_on_the_number_of_examples():
    def f(x):
        return tx.sort(tx.dropout(tx.tanh(x @ W), 0.5))[tx.argmax(x)]

    few, many = (kernels_of(tx.vmap(tx.grad(f)), np.tile(X, (n, 1))) for n in (1, 20))
    assert few == many


def test_shared_work_is_done_once_and_can_be_read():
    def f(x, w):
        return x * 2 if tx.exp(w).sum() > 0 else x

    assert kernels_of(tx.vmap(f, (0, None)), X, W).count("Exp") == 1


def test_a_jitted_function_stays_jitted():
    calls, scale = [], [2.0]
    f = tx.jit(lambda x: calls.append(1) or x * scale[0])
    for _ in range(3):
        close(tx.vmap(f)(X), X * 2)
    assert len(calls) == 1
    scale[0] = 3.0
    close(tx.vmap(f)(X), X * 3)
    close(tx.vmap(f, 1)(X), X.T * 3)


def test_jit_sees_what_the_mapped_function_reads():
    scale, v = [2.0], tx.Variable(1.0)
    f = tx.jit(tx.vmap(lambda x: x * scale[0] + v))
    close(f(X), X * 2 + 1)
    scale[0] = 3.0
    v.assign(5.0)
    close(f(X), X * 3 + 5)


@tx.custom_gradient
def clipped(x, w):
    y = tx.tanh(x * (w + 1))
    return y, lambda dy: (tx.clip(dy * y, -0.1, 0.1), tx.clip(dy * y * x, -0.2, 0.2))


@tx.custom_gradient
def own_exp(x):
    return tx.exp(x), lambda dy: 2 * dy * own_exp(x)


@tx.custom_gradient
def with_a_tape(x):
    y, pullback = tx.vjp(tx.tanh, x)
    return y, lambda dy: 3 * pullback(dy)[0]


BODIES = {
    "custom with a tape": lambda x, w: with_a_tape(x * w).sum(),
    "plain": lambda x, w: tx.sin(x * w).sum(),
    "stopped": lambda x, w: (tx.stop_gradient(x * w) * x * tx.stop_gradient(w) * w**2).sum(),
    "custom": lambda x, w: (clipped(x, w) ** 2 * x).sum(),
    "custom on what is shared": lambda x, w: (clipped(w, w) * x).sum(),
    "custom within itself": lambda x, w: own_exp(own_exp(x * w / 9)).sum(),
    "inner gradient": lambda x, w: (tx.grad(lambda w: tx.sin(clipped(x, w)).sum())(w) ** 2).sum(),
    "jitted": tx.jit(lambda x, w: tx.softmax(x * w)[0]),
    "inner map": lambda x, w: tx.vmap(lambda a: clipped(a * x, w).sum() ** 2)(w).sum(),
}


@pytest.mark.parametrize("wrap", [lambda f: f, tx.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", BODIES)
def test_first_and_second_gradients_are_those_of_a_loop(name, wrap):
    def both(mapper):
        def total(x, w):
            return tx.sin(mapper(lambda row: BODIES[name](row, w))(x)).sum()

        def steepness(x, w):
            return sum((g**2).sum() for g in tx.grad(total, (0, 1))(x, w))

        first = tx.grad(wrap(total), (0, 1))(X, W[:, 0])
        taped = tx.grad(lambda x, w: wrap(total)(x, w) * 1, (0, 1))(X, W[:, 0])
        return *first, *taped, *wrap(tx.grad(steepness, (0, 1)))(X, W[:, 0])

    for got, want in zip(both(tx.vmap), both(loop), strict=True):
        close(got, want)


def test_a_custom_gradient_that_closes_over_a_followed_tensor_is_refused():
    def total(w):
        return tx.vmap(tx.custom_gradient(lambda x: (x * w, lambda dy: dy)))(X).sum()

    with pytest.raises(tx.MissingGradientError, match="closes over"):
        tx.grad(total)(2.0)


@on_cpu_and_webgl
def test_gradients_of_a_model_for_each_example(backend):
    layers = tx.layers
    stack = [layers.Conv2D(3, 3, activation="relu"), layers.BatchNormalization()]
    stack += [layers.MaxPooling2D(2), layers.Flatten(), layers.Dense(2)]
    model = tx.Sequential([tx.Input((6, 6, 2)), *stack])
    images, labels = RNG.normal(size=(3, 6, 6, 2)), np.array([0, 1, 1])

    def loss(weights, image, label):
        return -tx.log_softmax(model(image[None]))[0, label]

    weights = model.trainable_weights
    each = tx.jit(tx.vmap(tx.grad(loss), (None, 0, 0)))(weights, images, labels)
    total = tx.grad(lambda ws: tx.vmap(loss, (None, 0, 0))(ws, images, labels).sum())(weights)
    alone = [tx.grad(loss)(weights, *pair) for pair in zip(images, labels, strict=True)]
    for got, summed, want in zip(each, total, zip(*alone, strict=True), strict=True):
        close(got, tx.stack(want))
        close(summed, tx.stack(want).sum(0))


def test_layers_are_built_within_and_keep_their_masks():
    embed, lstm = tx.layers.Embedding(9, 4, mask_zero=True), tx.layers.LSTM(3)
    words = np.array([[[1, 2, 0]], [[3, 0, 0]]])
    got = tx.vmap(lambda x: lstm(embed(x)))(words)
    close(got[:, 0], lstm(embed(words[:, 0])))


def test_a_graph_model(tmp_path):
    graph, output = small_convnet()
    graph.save(tmp_path, [output])
    model = tx.load_model(tmp_path / "model.json")
    images = RNG.normal(size=(2, 1, *model.inputs[0].shape[1:]))
    close(tx.vmap(model)(images), loop(model)(images))


def test_a_layer_that_maps_is_trained_but_cannot_add_a_loss_within():
    class Mapped(tx.layers.Layer):
        def __init__(self, **settings):
            super().__init__()
            self.dense = tx.layers.Dense(4, **settings)

        def call(self, inputs):
            return tx.vmap(lambda x: self.dense(x[None])[0])(inputs)

    def fitted(**settings):
        model = tx.Sequential([tx.Input((3,)), Mapped(**settings)])
        model.compile(tx.optimizers.Adam(0.1), "mse")
        return model.fit(X, X @ W, epochs=150, verbose=0).history["loss"][-1]

    assert fitted() < 0.02
    with pytest.raises(tx.TracingError, match="add_loss"):
        fitted(activity_regularizer="l2")


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: tx.random_uniform(40),
        lambda x: tx.random_normal(40) + x,
        lambda x: tx.dropout(tx.ones(40), 0.5),
        lambda x: tx.multinomial(tx.zeros(9), 40),
        lambda x: tx.multinomial(tx.zeros(9) + x, 40),
        lambda x: tx.layers.GaussianNoise(1.0, seed=3)(tx.zeros((1, 40)), training=True),
    ],
)
def test_each_example_draws_its_own_numbers(draw):
    nested = tx.vmap(tx.vmap(draw))
    for f in (nested, tx.jit(nested)):
        assert len(np.unique(f(tx.zeros((3, 4))).numpy().reshape(12, 40), axis=0)) == 12


def test_random_numbers_are_new_on_each_call_unless_seeded(backend):
    f = tx.jit(tx.vmap(lambda x: tx.random_uniform(4)))
    assert f(X).tolist() != f(X).tolist()
    seeded = tx.vmap(lambda x: tx.random_uniform(4, seed=1))(X)
    assert seeded.tolist() == [tx.random_uniform(4, seed=1).tolist()] * 5


def test_a_gradient_sees_the_numbers_that_were_drawn():
    y, pullback = tx.vjp(tx.vmap(lambda x: tx.dropout(x, 0.5)), tx.ones((4, 30)))
    close(pullback(tx.ones((4, 30)))[0], y)


def test_a_shared_value_is_assigned_once():
    calls = tx.Variable(0)
    f = tx.vmap(lambda x: calls.assign(calls + 1) or x * calls)
    close(f(X), X)
    close(tx.jit(f)(X), 2 * X)
    assert int(calls) == 2


def test_a_mapped_value_cannot_be_assigned():
    shared, own = tx.Variable(0.0), tx.Variable(0.0, name="own")
    with pytest.raises(tx.TracingError, match="'own', since each example"):
        tx.vmap(lambda x: (shared.assign(1.0), own.assign(x.sum())))(X)
    assert float(shared) == float(own) == 0


@pytest.mark.parametrize("read", [float, bool, np.asarray, np.exp, lambda x: x[None][x[None] > 0]])
def test_a_mapped_value_cannot_be_read(read):
    with pytest.raises(tx.TracingError, match="vmap traces its function"):
        tx.vmap(read)(X[0])


def test_a_kept_example_has_no_value():
    kept = []
    tx.vmap(kept.append)(X)
    for use in (lambda x: x + 1, tx.vmap(lambda x: x), tx.jit(lambda x: x + kept[0])):
        with pytest.raises(tx.TracingError):
            use(kept[0]).numpy()


@pytest.mark.parametrize("wrap", [lambda f: f, tx.jit])
@pytest.mark.parametrize("pick", [lambda x, i: x[i], tx.gather])
def test_indices_from_the_host_are_checked(pick, wrap):
    f = wrap(tx.vmap(pick))
    close(f(X, np.array([0, 1, 2, 1, 0])), X[range(5), [0, 1, 2, 1, 0]])
    with pytest.raises(IndexError, match="index 3"):
        f(X, np.array([0, 1, 3, 1, 0]))


def test_a_host_kernel_runs_for_each_example_if_the_shapes_agree():
    def distinct(x):
        return tx.run_kernel("Unique", {"x": x * 2})[0] + 1

    rows = np.array([[[1, 1, 2], [4, 3, 3]]] * 2)
    assert tx.vmap(tx.vmap(distinct))(rows).tolist() == [loop(distinct)(rows[0]).tolist()] * 2
    with pytest.raises(ValueError, match="one shape"):
        tx.vmap(distinct)(np.array([[1, 1], [1, 2]]))
    with pytest.raises(tx.TracingError, match="on the host"):
        tx.jit(tx.vmap(distinct))(rows[0])


class MappedCube(Elementwise):
    def numpy(self, x):
        return x**3


class MappedFirstTwice(Kernel):
    def infer(self, x):
        return x.with_shape(x.shape[1:])


DECOMPOSITIONS.register(MappedFirstTwice)(lambda k, x: x[0] * 2)
GRADIENTS.register(MappedFirstTwice)(lambda k, y, x: lambda dy: x * dy)


def test_kernels_of_ones_own():
    assert kernels_of(tx.vmap(lambda x: apply(MappedCube(), x)), X) == ["MappedCube"]
    first = tx.vmap(lambda x: apply(MappedFirstTwice(), x))
    close(first(X), X[:, 0] * 2)
    close(tx.grad(lambda x: first(x).sum())(X), X)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tx.vmap(tx.add)(X, W), ValueError, r"one length, got \[3, 5\]"),
        (lambda: tx.vmap(tx.add, None)(X, X), ValueError, "an argument to map"),
        (lambda: tx.vmap(tx.add)(X, 1.0), ValueError, "give None"),
        (lambda: tx.vmap(tx.add, (0,))(X, X), ValueError, "does not fit the arguments"),
        (lambda: tx.vmap(tx.exp, ((0, 0),))(X), ValueError, "does not fit the arguments"),
        (lambda: tx.vmap(tx.exp, 2)(X), ValueError, "in_axes names axis 2"),
        (lambda: tx.vmap(tx.exp, 0, 2)(X), ValueError, "out_axes names axis 2"),
        (lambda: tx.vmap(tx.exp, 0, (0, 0))(X), ValueError, "does not fit the result"),
        (lambda: tx.vmap(tx.exp, 0, None)(X), ValueError, "out_axes is None"),
        (lambda: tx.vmap(tx.exp, 0.5), TypeError, "integers and None"),
        (lambda: tx.vmap(lambda x: x @ x[:2])(X), ValueError, "3 and 2"),
        (lambda: tx.vmap(lambda d: d.update(x=1))({"x": X}), tx.TracingError, "copies"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_an_array_beside_a_float64_tensor_keeps_its_digits():
    with tx.backend("cpu"):
        with tx.all_dtypes():
            x = tx.zeros(2, "float64")
        assert tx.vmap(tx.add)(x, np.full(2, 0.1)).tolist() == [0.1, 0.1]
