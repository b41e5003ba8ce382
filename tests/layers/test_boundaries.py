"""Masks, the training mode, penalties and settings, where jit or grad stands between layers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from texelflow import layers

IDS = [np.array([[1, 2, 0, 0]]), np.array([[3, 0, 0, 0]])]
ONES = np.ones((2, 64), np.float32)


@tx.custom_gradient
def customized(x):
    return x, lambda dy: dy


def through_a_dict(x):
    state = {"x": None}
    tx.jit(lambda state, x: state.update(x=x))(state, x)
    return state["x"]


PASSAGES = {
    "jit": tx.jit(lambda x: x),
    "nested jit": tx.jit(lambda x: tx.jit(lambda d: d)({"x": x})["x"]),
    "a changed argument": through_a_dict,
    "vjp": lambda x: tx.vjp(lambda x: x, x)[0],
    "aux": lambda x: tx.grad(lambda x: (x.sum(), x), has_aux=True)(x)[1],
    "stop_gradient": tx.stop_gradient,
    "custom_gradient": customized,
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
}


@pytest.mark.parametrize("passage", PASSAGES)
def test_a_mask_stays_with_its_tensor(passage):
    embed, gru = layers.Embedding(4, 3, mask_zero=True), layers.GRU(2)
    fast_embed, fast_gru = tx.jit(embed), tx.jit(gru)
    for ids in IDS:
        want = gru(embed(ids[ids > 0][None]))
        assert_allclose(fast_gru(PASSAGES[passage](fast_embed(ids))), want, atol=1e-6)
        unmasked = embed(ids) + 0
        assert_allclose(fast_gru(unmasked), gru(unmasked), atol=1e-6)


def test_padding_gets_no_gradient():
    embed, gru = layers.Embedding(4, 3, mask_zero=True), layers.GRU(2)
    gradient = tx.grad(lambda x: gru(x).sum())(embed(IDS[0])).numpy()
    assert gradient.any(-1).tolist() == [[True, True, False, False]]


class Around(layers.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def call(self, inputs):
        return self.function(inputs)


@pytest.mark.parametrize("wrap", [tx.jit, lambda f: tx.jit(tx.grad(lambda x: f(x).sum()))])
def test_a_jitted_helper_follows_the_mode(wrap):
    layer = Around(Around(wrap(layers.Dropout(0.5))))
    for training in (True, False, True, False):
        assert layer(ONES, training=training).numpy().all() != training


def test_a_pullback_runs_in_the_mode_of_its_forward_pass():
    dropout = layers.Dropout(0.5)
    layer = Around(tx.custom_gradient(lambda x: (x, dropout)))
    for training in (True, False):
        pullback = tx.vjp(lambda x, mode=training: layer(x, training=mode), ONES)[1]
        assert pullback(ONES)[0].numpy().all() != training


class Reading(Around):
    """Keeps its model from being traced."""

    def compute_output_shape(self, input_shape):
        return input_shape

    def call(self, inputs):
        return self.function(tx.tensor(inputs.numpy()))


def test_penalties_and_logits_leave_a_jitted_function():
    inner = layers.Activation("sigmoid", activity_regularizer=tx.regularizers.L1(2.0))
    model = tx.Sequential([tx.Input((1,)), Reading(tx.jit(inner))])
    model.compile("sgd", "binary_crossentropy")
    for logit in (40.0, 50.0):
        assert model.evaluate(np.array([[logit]]), np.zeros((1, 1))) == pytest.approx(logit + 2)


@pytest.mark.parametrize("route", [tx.jit, lambda model: tx.jit(lambda x, **o: model(x, **o))])
def test_a_setting_deep_in_a_model_takes_effect(route):
    model = tx.Sequential([tx.Input((64,)), tx.Sequential([dropout := layers.Dropout(0.5)])])
    fast = route(model)
    for dropout.rate in (0.5, 0.0, 0.5):
        assert fast(ONES, training=True).numpy().all() != bool(dropout.rate)
    model.add(layers.Dense(1))
    assert fast(ONES, training=True).shape == (2, 1)


def test_freezing_a_closed_over_layer_takes_effect_and_nothing_else_traces():
    first, traces = layers.Dense(2), []
    model = tx.Sequential(
        [tx.Input((64,)), first, layers.BatchNormalization(), layers.Dropout(0.1, seed=1)]
    )
    model.compile(tx.optimizers.Adam(), "mse")

    @tx.jit
    def step(x):
        traces.append(1)
        model.optimizer.minimize(lambda: model(x, True)[0].sum(), model.trainable_weights)

    x = np.random.default_rng(0).normal(size=(4, 64))
    for first.trainable in (True, False, True, False):
        before = first.kernel.numpy()
        step(x), model.predict(x)
        assert (first.kernel.numpy() != before).any() == first.trainable
    assert len(traces) == 2


def test_a_model_sees_what_its_own_layers_and_losses_read():
    factors, weight = {"k": 1.0}, 1.0
    model = tx.Sequential([tx.Input((64,)), Around(lambda x: x * factors["k"])])
    model.compile("sgd", lambda y, p: weight * tx.mean(p - y, -1))
    assert model.evaluate(ONES, 0 * ONES) == 1
    factors["k"], weight = 2.0, 3.0
    assert (model.predict(ONES).max(), model.evaluate(ONES, 0 * ONES)) == (2, 6)
