"""The traced step: when it is traced anew, what it moves, and what it keeps alive."""

import copy
import gc
import pickle
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow import callbacks, layers
from texelflow.extend import load_backend
from training_cases import (
    CLASSES,
    TARGET,
    X,
    classifier,
    flat,
    linear,
)


class Spy(layers.Layer):
    """Counts how often its Python code runs, and multiplies by `factor`."""

    def __init__(self, factor=1.0, **options):
        super().__init__(**options)
        self.factor, self.calls = factor, 0

    def call(self, inputs):
        self.calls += 1
        return inputs * self.factor


@on_cpu_and_webgl
def test_the_step_is_traced_once_whatever_the_learning_rate(backend):
    model = classifier(spy := Spy())
    model.train_on_batch(X, CLASSES)
    calls, before = spy.calls, flat(model)
    model.optimizer.learning_rate = 0
    model.fit(X, CLASSES, 50, 3, verbose=0)
    assert spy.calls == calls
    assert_array_equal(flat(model), before)


def test_freezing_after_compile_takes_effect():
    model = classifier(spy := Spy())
    first, calls = model.layers[0], []
    for frozen in (False, True, False, True):
        first.trainable, before = not frozen, flat(first)
        model.train_on_batch(X, CLASSES)
        assert (flat(first) == before).all() == frozen
        calls.append(spy.calls)
    assert calls[1] == calls[3]
    model.layers[-1].bias.trainable, before = False, model.layers[-1].bias.numpy()
    model.train_on_batch(X, CLASSES)
    assert_array_equal(model.layers[-1].bias, before)
    model.trainable = False
    with pytest.raises(ValueError, match="no trainable weights"):
        model.train_on_batch(X, CLASSES)


def test_changed_settings_and_added_layers_take_effect():
    model = tx.Sequential([tx.Input((4,)), tx.Sequential([spy := Spy(1.0)])])
    model.compile("sgd", "mae")
    assert_array_equal(model.predict(X), X)
    assert model.evaluate(X, X) == 0
    spy.factor = 2.0
    assert_array_equal(model.predict(X), 2 * X)
    assert model.evaluate(X, 2 * X) == 0
    model.add(layers.ReLU())
    assert_array_equal(model.predict(X), np.maximum(2 * X, 0))


def test_a_setting_that_is_an_array_takes_effect():
    model = tx.Sequential([tx.Input((4,)), spy := Spy(np.ones(4))])
    model.predict(X)
    spy.factor = np.zeros(4)
    assert not model.predict(X).any()


def test_rules_that_are_set_after_building_take_effect():
    model = linear()
    model.set_weights([-np.ones((4, 1))])
    loss, [dense] = model.evaluate(X, TARGET), model.layers
    dense.kernel_regularizer, dense.kernel_constraint = "l2", "non_neg"
    assert model.train_on_batch(X, TARGET) == pytest.approx(loss + 0.04)
    assert flat(model).min() == 0


def test_a_layer_that_reads_values_runs_untraced_and_does_not_train():
    class Sorted(layers.Layer):
        def compute_output_shape(self, input_shape):
            return input_shape

        def call(self, inputs):
            return tx.tensor(np.sort(inputs.numpy()))

    model = tx.Sequential(
        [tx.Input((4,)), layers.Dense(4, kernel_initializer="identity"), Sorted()]
    )
    model.compile("sgd", "mse")
    assert_array_equal(model.predict(X), np.sort(X))
    assert model.evaluate(X, np.sort(X)) == 0
    with pytest.raises(tx.TracingError):
        model.train_on_batch(X, X)


def test_a_callback_can_freeze_a_layer_within_an_epoch():
    model, seen = classifier(), []

    def freeze(batch, logs):
        model.layers[0].trainable = False
        seen.append(flat(model.layers[0]))

    model.fit(X, CLASSES, 10, callbacks=[callbacks.LambdaCallback(on_batch_end=freeze)])
    assert_array_equal(seen[0], seen[-1])


def test_fit_reads_back_once_an_epoch_and_uploads_only_the_data(gpu):
    model = classifier()
    model.fit(X, CLASSES, 10, verbose=0)
    before = gpu.counters()
    model.fit(X, CLASSES, 10, 3, verbose=2)
    work = {kind: count - before[kind] for kind, count in gpu.counters().items()}
    assert (work["downloads"], work["uploads"], work["compiles"]) == (3, 3 * 5 * 2, 0)


def test_memory_stays_flat_over_a_thousand_steps(backend, no_collector):
    model = classifier(layers.Dropout(0.1))
    device = load_backend(backend)

    def after(epochs):
        model.fit(X, CLASSES, 1, epochs, verbose=0)
        device.synchronize()
        memory = dict(device.memory())
        # Garbage counts too, since it would pile up between the collector's runs.
        return gc.collect() + sys.getallocatedblocks(), memory

    after(2)
    (blocks_before, device_before), (blocks_after, device_after) = after(2), after(20)
    assert blocks_after - blocks_before < 200  # One object kept per step would be 1,000.
    assert device_after == device_before


def test_a_dropped_model_needs_no_collector():
    model = classifier()
    model.train_on_batch(X, CLASSES), model.predict(X)
    reference = weakref.ref(model)
    del model
    assert reference() is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@on_cpu_and_webgl
def test_a_compiled_model_is_copied_whole(backend, duplicate):
    model = classifier(layers.Dropout(0.5))
    model.fit(X, CLASSES, 25, verbose=0)
    twin = duplicate(model)
    for each in (model, twin):
        each.fit(X, CLASSES, 25, verbose=0)
    assert_array_equal(flat(twin), flat(model))
    assert int(twin.optimizer.iterations) == 4
