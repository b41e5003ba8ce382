"""Optimizers and schedules, against their papers' formulas in float64."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow import optimizers
from texelflow.optimizers import schedules

START = np.array([1.0, -2.0, 0.5, 3.0, 0.0])
# Small and large, so that a misplaced epsilon shows.
GRADIENTS = np.random.default_rng(0).normal(size=(6, 5)) * [1, 10, 0.01, 0.1, 0]


def sgd(rate, momentum=0.0, nesterov=False):
    velocity = 0
    for g in GRADIENTS:
        velocity = momentum * velocity - rate * g
        yield momentum * velocity - rate * g if nesterov else velocity


def adam(rate, beta_1=0.9, beta_2=0.999, epsilon=1e-7, amsgrad=False):
    m = v = largest = 0
    for t, g in enumerate(GRADIENTS, 1):
        m, v = m + (1 - beta_1) * (g - m), v + (1 - beta_2) * (g**2 - v)
        largest = np.maximum(largest, v) if amsgrad else v
        yield -rate * m / (1 - beta_1**t) / (np.sqrt(largest / (1 - beta_2**t)) + epsilon)


def adamax(rate, beta_2=0.999, epsilon=1e-7):
    m = u = 0
    for t, g in enumerate(GRADIENTS, 1):
        m, u = 0.9 * m + 0.1 * g, np.maximum(beta_2 * u, abs(g))
        yield -rate / (1 - 0.9**t) * m / (u + epsilon)


def rmsprop(rate, rho=0.9, momentum=0.0, epsilon=1e-7, centered=False):
    square = mean = velocity = 0
    for g in GRADIENTS:
        square, mean = rho * square + (1 - rho) * g**2, rho * mean + (1 - rho) * g
        velocity = momentum * velocity - rate * g / np.sqrt(square - centered * mean**2 + epsilon)
        yield velocity


def adagrad(rate, initial_accumulator_value=0.1, epsilon=1e-7):
    totals = initial_accumulator_value + np.cumsum(GRADIENTS**2, 0)
    return -rate * GRADIENTS / np.sqrt(totals + epsilon)


def adadelta(rate, rho=0.95, epsilon=1e-7):
    square = steps = 0
    for g in GRADIENTS:
        square = rho * square + (1 - rho) * g**2
        step = -np.sqrt(steps + epsilon) / np.sqrt(square + epsilon) * g
        steps = rho * steps + (1 - rho) * step**2
        yield rate * step


@pytest.mark.parametrize(
    ("kind", "reference", "settings"),
    [
        ("SGD", sgd, {}),
        ("SGD", sgd, {"momentum": 0.8}),
        ("SGD", sgd, {"momentum": 0.8, "nesterov": True}),
        ("Adam", adam, {}),
        ("Adam", adam, {"beta_1": 0, "beta_2": 0.5, "epsilon": 0.01, "amsgrad": True}),
        ("Adamax", adamax, {"beta_2": 0.7, "epsilon": 0.01}),
        ("RMSprop", rmsprop, {}),
        ("RMSprop", rmsprop, {"rho": 0.7, "momentum": 0.5, "epsilon": 0.01, "centered": True}),
        ("Adagrad", adagrad, {}),
        ("Adagrad", adagrad, {"initial_accumulator_value": 0, "epsilon": 0.01}),
        ("Adadelta", adadelta, {"rho": 0.8, "epsilon": 0.01}),
    ],
)
@on_cpu_and_webgl
def test_steps_follow_the_formula(backend, kind, reference, settings):
    w, optimizer = tx.Variable(START), getattr(optimizers, kind)(0.1, **settings)
    step = tx.jit(lambda g: optimizer.apply_gradients([(g, w)]))
    expected = START + np.cumsum(list(reference(0.1, **settings)), 0)
    for gradient, values in zip(GRADIENTS, expected, strict=True):
        step(gradient)
        assert_allclose(w, values, rtol=2e-6, atol=1e-6)
    assert int(optimizer.iterations) == len(GRADIENTS)


def test_adamw_decays_apart_from_the_gradient():
    w, optimizer, expected = tx.Variable(START), optimizers.AdamW(0.1, weight_decay=0.5), START
    for gradient, change in zip(GRADIENTS, adam(0.1), strict=True):
        optimizer.apply_gradients([(gradient, w)])
        expected = expected * (1 - 0.1 * 0.5) + change
    assert_allclose(w, expected, rtol=1e-5)
    assert optimizers.AdamW().weight_decay == 0.004


@pytest.mark.parametrize(
    ("clipping", "expected"),
    [
        ({"clipvalue": 3.5}, [3, -3.5, 3.5, 0]),
        ({"clipnorm": 6}, [3, -4, 6, 0]),
        ({"global_clipnorm": 6.5}, [1.5, -2, 6, 0]),
        ({"global_clipnorm": 20}, [3, -4, 12, 0]),
    ],
)
@on_cpu_and_webgl
def test_clipping(backend, clipping, expected):
    gradients = [[3.0, -4.0], [12.0], [0.0]]
    variables = [tx.Variable(np.zeros(len(g))) for g in gradients]
    optimizers.SGD(1, **clipping).apply_gradients(zip(gradients, variables, strict=True))
    assert_allclose(-np.concatenate(variables), expected, rtol=1e-6)


@on_cpu_and_webgl
def test_a_new_rate_reaches_a_traced_loop_without_a_new_trace(backend):
    w, frozen = tx.Variable(0.0), tx.Variable(1.0, trainable=False)
    optimizer, traces = optimizers.SGD(1.0), []

    @tx.jit
    def step():
        traces.append(1)
        return optimizer.minimize(lambda: w * frozen, {"w": w, "frozen": frozen})

    assert float(step()) == 0
    optimizer.learning_rate = 0.5
    assert float(step()) == -1
    optimizer.learning_rate *= 0.5
    step()
    assert (float(w), float(frozen), len(traces)) == (-1.75, 1, 1)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (schedules.ExponentialDecay(1, 2, 0.25), [1, 0.5, 0.25, 0.125, 0.0625]),
        (schedules.ExponentialDecay(1, 2, 0.25, staircase=True), [1, 1, 0.25, 0.25, 0.0625]),
        (schedules.InverseTimeDecay(1, 2, 2), [1, 1 / 2, 1 / 3, 1 / 4]),
        (schedules.PolynomialDecay(1, 2, 0.2, power=2), [1, 0.4, 0.2, 0.2]),
        (schedules.CosineDecay(1, 3, alpha=0.2), [1, 0.8, 0.4, 0.2, 0.2]),
        (schedules.CosineDecay(0, 2, warmup_target=2, warmup_steps=2), [0, 1, 2, 1, 0, 0]),
        (schedules.PiecewiseConstantDecay([0, 2], [3, 2, 1]), [3, 2, 2, 1]),
        (lambda step: 1 / (step + 1), [1, 1 / 2, 1 / 3]),
    ],
)
@on_cpu_and_webgl
def test_schedules_drive_a_traced_step(backend, schedule, rates):
    w, optimizer = tx.Variable(0.0), optimizers.SGD(schedule)
    step = tx.jit(lambda: optimizer.apply_gradients([(-1.0, w)]))
    assert [float(schedule(i)) for i in range(len(rates))] == pytest.approx(rates, abs=1e-6)
    for total in np.cumsum(rates):
        step()
        assert float(w) == pytest.approx(total, abs=1e-6)


def test_settings_that_a_trace_would_miss_cannot_be_changed():
    schedule = schedules.CosineDecay(1, 10)
    with pytest.raises(AttributeError, match="make a new Adam"):
        optimizers.Adam().beta_1 = 0.5
    with pytest.raises(AttributeError, match="make a new CosineDecay"):
        schedule.decay_steps = 5
    with pytest.raises(TypeError, match="schedule"):
        optimizers.Adam(schedule).learning_rate = 0.1
    with pytest.raises(TypeError, match="schedule"):
        optimizers.Adam().learning_rate = schedule


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optimizers.SGD(-1), "learning rate"),
        (lambda: optimizers.SGD(float("nan")), "learning rate"),
        (lambda: optimizers.SGD("0.1"), "must be a number"),
        (lambda: optimizers.Adam(beta_2=1), r"beta_2 must be a number in \[0, 1\)"),
        (lambda: optimizers.Adam(clipnorm=1, clipvalue=1), "only one"),
        (lambda: optimizers.SGD().apply_gradients([]), "no trainable"),
        (lambda: optimizers.SGD().apply_gradients([(1.0, tx.tensor(1.0))]), "Variable"),
        (lambda: optimizers.SGD().apply_gradients([(1.0, tx.Variable(1.0))] * 2), "twice"),
        (lambda: schedules.CosineDecay(1, 0), "decay_steps"),
        (lambda: schedules.PiecewiseConstantDecay([2, 1], [1, 1, 1]), "rising"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_wrong_gradient_changes_nothing():
    a, b = tx.Variable(1.0), tx.Variable([1.0, 2.0], name="b")
    with pytest.raises(ValueError, match="'b'"):
        optimizers.SGD().apply_gradients([(1.0, a), (1.0, b)])
    assert float(a) == 1


def test_an_optimizer_pickles_with_its_variables():
    pair = tx.Variable(START), optimizers.Adam(0.1)
    pair[1].apply_gradients([(GRADIENTS[0], pair[0])])
    copy = pickle.loads(pickle.dumps(pair))
    for w, optimizer in (pair, copy):
        optimizer.apply_gradients([(GRADIENTS[1], w)])
    assert pair[0].tolist() == copy[0].tolist()


def test_the_second_argument_of_adamw_is_its_decay_as_in_keras():
    optimizer = tx.optimizers.AdamW(0.001, 0.01)
    assert (optimizer.weight_decay, optimizer.beta_1) == (0.01, 0.9)
