"""compile, fit, evaluate and predict."""

import copy
import gc
import itertools
import pickle
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow import callbacks, layers, optimizers
from texelflow._training import progress
from texelflow.extend import load_backend

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(50, 4)).astype(np.float32)
CLASSES = X[:, :3].argmax(-1)
HOT = np.eye(3)[CLASSES]
TARGET = X @ [1.0, -2.0, 0.5, 0.0]
SPARSE = "sparse_categorical_crossentropy"


def classifier(*middle, optimizer="adam", loss=SPARSE, metrics=("accuracy",)):
    tx.set_seed(0)
    model = tx.Sequential(
        [tx.Input((4,)), layers.Dense(8, "tanh"), *middle, layers.Dense(3, "softmax", name="out")]
    )
    model.compile(optimizer, loss, metrics=metrics)
    return model


def linear(rate=0.1, loss="mse", metrics=None, **options):
    dense = layers.Dense(1, use_bias=False, kernel_initializer="zeros", **options)
    model = tx.Sequential([tx.Input((4,)), dense])
    model.compile(optimizers.SGD(rate), loss, metrics=metrics)
    return model


def two_headed():
    a, b = tx.Input((4,), name="a"), tx.Input((2,), name="b")
    joined = layers.Concatenate()([a, b])
    heads = [layers.Dense(3, "softmax", name="kind"), layers.Dense(1, name="amount")]
    return tx.Model([a, b], [head(joined) for head in heads])


def flat(model):
    return np.concatenate([w.ravel() for w in model.get_weights()])


class Spy(layers.Layer):
    """Counts how often its Python code runs, and multiplies by `factor`."""

    def __init__(self, factor=1.0, **options):
        super().__init__(**options)
        self.factor, self.calls = factor, 0

    def call(self, inputs):
        self.calls += 1
        return inputs * self.factor


class Misspelt(callbacks.Callback):
    def on_epoch_finish(self, epoch, logs): ...


def test_fit_takes_the_steps_of_gradient_descent(backend):
    weights, w, losses = RANDOM.uniform(size=50), np.zeros(4), []
    for _, start in itertools.product(range(2), range(0, 50, 20)):
        x, y, s = (a[start : start + 20] for a in (X, TARGET, weights))
        losses.append((s * (x @ w - y) ** 2 + 0.01 * w @ w).sum())
        w = w - 0.1 * (2 * x.T @ (s * (x @ w - y)) / len(x) + 0.02 * w)
    model = linear(kernel_regularizer=tx.regularizers.L2(0.01))
    history = model.fit(X, TARGET, 20, 2, shuffle=False, sample_weight=weights, verbose=0)
    assert_allclose(flat(model), w, atol=1e-6)
    assert_allclose(history.history["loss"], np.reshape(losses, (2, 3)).sum(1) / 50, rtol=1e-5)


@on_cpu_and_webgl
def test_a_classifier_learns(backend):
    model = classifier(optimizer=optimizers.Adam(0.05))
    history = model.fit(X, CLASSES, 25, 30, validation_data=(X[:25], CLASSES[:25]), verbose=0)
    assert list(history.history) == ["loss", "accuracy", "val_loss", "val_accuracy"]
    assert history.epoch == list(range(30)) and history.history["val_accuracy"][-1] == 1


@pytest.mark.parametrize("batch_size", [1, 7, 64])
def test_figures_do_not_depend_on_the_batch_size(batch_size):
    def top(y_true, y_pred):
        return y_pred.max(-1)

    x, y = np.tile(X, (3, 1)), np.tile(HOT, (3, 1))
    model = classifier(loss="categorical_crossentropy", metrics=["acc", "mae", "recall", top])
    p = model.predict(X, batch_size)
    assert model.metrics_names == ["loss", "acc", "mae", "recall", "top"]
    expected = [-np.log(p[HOT == 1]), p.argmax(-1) == CLASSES, abs(p - HOT), p[HOT == 1] > 0.5]
    assert_allclose(
        model.evaluate(x, y, batch_size), [*map(np.mean, expected), p.max(-1).mean()], rtol=1e-5
    )


def test_accuracy_knows_that_logits_are_positive_from_zero():
    model = linear(loss=tx.losses.BinaryCrossentropy(from_logits=True), metrics=["accuracy"])
    model.set_weights([np.array([[0.01], [0], [0], [0]])])
    assert model.evaluate(X, X[:, 0] > 0)[1] == 1


@pytest.mark.parametrize(
    ("activation", "loss", "label", "expected"),
    [
        ("softmax", SPARSE, 1, 400),
        ("softmax", "kld", [0, 1], 400),
        ("sigmoid", "binary_crossentropy", [0, 1], 200),
    ],
)
@on_cpu_and_webgl
def test_a_saturated_output_still_learns(backend, activation, loss, label, expected):
    model = tx.Sequential([tx.Input((1,)), layers.Dense(2, activation, use_bias=False)])
    model.set_weights([np.array([[200, -200]])])
    model.compile(optimizers.SGD(1), loss)
    assert model.train_on_batch([[1]], [label]) == pytest.approx(expected)
    assert_allclose(flat(model), np.array([1, -1]) * (200 - expected / 400))


def test_several_outputs():
    model, x = two_headed(), {"b": X[:, :2], "a": X}
    model.compile(
        "sgd",
        {"amount": "mse", "kind": SPARSE},
        loss_weights={"amount": 0.25},
        metrics={"kind": ["accuracy"], "amount": "mae"},
    )
    p = model.predict(x)
    assert list(p) == ["kind", "amount"]
    assert_array_equal(model.predict([X, X[:, :2]])["kind"], p["kind"])
    kind, error = -np.log(p["kind"][HOT == 1]).mean(), p["amount"][:, 0] - TARGET
    expected = {
        "loss": kind + 0.25 * 2 * (error**2).mean(),
        "kind_loss": kind,
        "amount_loss": 2 * (error**2).mean(),
        "kind_accuracy": (p["kind"].argmax(-1) == CLASSES).mean(),
        "amount_mae": abs(error).mean(),
    }
    options = {"sample_weight": {"amount": np.full(50, 2)}, "return_dict": True}
    assert model.evaluate(x, [CLASSES, TARGET], **options) == pytest.approx(expected, rel=1e-5)
    got = model.train_on_batch(x, {"kind": CLASSES, "amount": TARGET}, **options)
    assert got == pytest.approx(expected, rel=1e-5)
    assert_allclose(model.get_layer("amount").bias, [-0.01 * 0.25 * 4 * error.mean()], rtol=1e-4)


def test_an_output_without_a_loss_is_left_alone():
    model = two_headed()
    model.compile("sgd", [None, "mse"], metrics=["mae"])
    before = flat(model.get_layer("kind"))
    history = model.fit([X, X[:, :2]], {"amount": TARGET}, validation_split=0.2, verbose=0)
    assert_array_equal(flat(model.get_layer("kind")), before)
    assert list(history.history)[:4] == ["loss", "amount_loss", "amount_mae", "val_loss"]


@pytest.mark.parametrize(("loss", "y"), [(SPARSE, CLASSES), ("categorical_crossentropy", HOT)])
def test_class_weights_are_sample_weights(loss, y):
    own, a, b = RANDOM.uniform(size=50), classifier(loss=loss), classifier(loss=loss)
    a.fit(X, y, class_weight={0: 3, 2: 0.5}, sample_weight=own, shuffle=False, verbose=0)
    b.fit(X, y, sample_weight=own * np.array([3, 1, 0.5])[CLASSES], shuffle=False, verbose=0)
    assert_allclose(flat(a), flat(b), atol=1e-6)


def test_padding_counts_for_nothing():
    model = tx.Sequential(
        [tx.Input((None,)), layers.Embedding(5, 3, mask_zero=True), layers.Dense(2, "softmax")]
    )
    model.compile("sgd", SPARSE, metrics=["accuracy"])
    x, y = np.array([[1, 2, 0], [3, 0, 0]]), np.array([[1, 0, 1], [1, 0, 1]])
    expected = model.evaluate(np.array([[1, 2, 3]]), np.array([[1, 0, 1]]))
    assert_allclose([model.evaluate(x, y), model.evaluate(x, y, 1)], [expected] * 2, rtol=1e-6)


def test_constraints_and_moving_averages_are_part_of_the_step():
    model = linear(kernel_constraint="non_neg")
    model.train_on_batch(X, TARGET)
    assert flat(model)[0] > 0 and flat(model)[1] == 0
    norm = layers.BatchNormalization(momentum=0.5)
    model = tx.Sequential([tx.Input((4,)), norm])
    model.compile("sgd", "mse")
    model.fit(X, X, 50, 2, validation_data=(X + 100, X), verbose=0)
    assert_allclose(norm.moving_mean, 0.75 * X.mean(0), atol=1e-6)


def test_each_epoch_sees_each_sample_once_in_a_new_order():
    model, batches = linear(0, metrics=[lambda y_true, y_pred: y_true]), []
    note = callbacks.LambdaCallback(on_train_batch_end=lambda i, logs: batches.append(logs))
    history = model.fit(X[:10], np.arange(10), 1, 2, validation_split=0.2, callbacks=[note])
    means = np.reshape([logs["lambda"] for logs in batches], (2, 8))
    orders = np.diff(means * np.arange(1, 9), prepend=0).round().tolist()
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(8)) and orders[0] != orders[1]
    assert history.history["val_lambda"] == [8.5, 8.5]


def test_batches_from_an_iterable():
    batches = [(X[i : i + 10], TARGET[i : i + 10]) for i in range(0, 50, 10)]
    a, b, c = linear(), linear(), linear()
    expected = a.fit(X, TARGET, 10, 2, shuffle=False, validation_data=[X, TARGET], verbose=0)
    got = b.fit(batches, epochs=2, validation_data=batches, verbose=0)
    c.fit(itertools.cycle(batches), epochs=5, steps_per_epoch=2, verbose=0)
    assert flat(a).tolist() == flat(b).tolist() == flat(c).tolist()
    assert_allclose(got.history["val_loss"], expected.history["val_loss"], rtol=1e-5)
    with pytest.raises(ValueError, match="ran out"):
        c.fit(iter(batches), epochs=2, verbose=0)


def test_a_model_without_an_input_learns_its_shape_from_the_data():
    model = tx.Sequential([layers.Dense(3, "softmax")])
    model.compile("adam", SPARSE, metrics=["accuracy"])
    model.fit(tx.tensor(X), CLASSES.tolist(), verbose=0)
    assert model.predict(X[:0]).shape == (0, 3)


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


def test_memory_stays_flat_over_a_thousand_steps(backend):
    model = classifier(layers.Dropout(0.1))
    device = load_backend(backend)

    def after(epochs):
        model.fit(X, CLASSES, 1, epochs, verbose=0)
        device.synchronize()
        memory = dict(device.memory())
        # Garbage counts too, since it would pile up between the collector's runs.
        return gc.collect() + sys.getallocatedblocks(), memory

    after(2)
    gc.disable()
    try:
        (blocks_before, device_before), (blocks_after, device_after) = after(2), after(20)
    finally:
        gc.enable()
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


@on_cpu_and_webgl
def test_a_nan_loss_raises_and_loses_nothing(backend):
    model, twin, bad = classifier(), classifier(), X.copy()
    bad[3, 1] = np.nan
    model.train_on_batch(X, CLASSES), twin.train_on_batch(X, CLASSES)
    with pytest.raises(FloatingPointError, match=r"NaN in step 2.*x holds NaN"):
        model.train_on_batch(bad, CLASSES)
    assert model.train_on_batch(X, CLASSES) == twin.train_on_batch(X, CLASSES)
    assert_array_equal(flat(model), flat(twin))


def test_a_diverging_fit_stops_within_a_hundred_steps():
    model, batches = linear(100), []
    note = callbacks.LambdaCallback(on_train_batch_end=lambda i, logs: batches.append(i))
    with pytest.raises(FloatingPointError, match=r"steps 1 to 100.*lower the learning rate"):
        model.fit(np.tile(X, (10, 1)), np.tile(TARGET, 10), 1, callbacks=[note], verbose=0)
    assert len(batches) < 100 and not flat(model).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: two_headed().fit(X, CLASSES), "not compiled"),
        (lambda m: two_headed().evaluate(X, CLASSES), "not compiled"),
        (lambda m: m.compile("adam", "crossentropy"), "unknown loss 'crossentropy'; known: "),
        (lambda m: m.compile("adma", "mse"), "unknown optimizer 'adma'"),
        (lambda m: m.compile("adam", "mse", metrics=["auc"]), "unknown metric 'auc'"),
        (lambda m: m.compile("adam"), "needs a loss"),
        (lambda m: m.compile(print, "mse"), "pass an optimizer"),
        (lambda m: m.compile("adam", {"other": "mse"}), r"outputs are \['out'\]"),
        (lambda m: m.compile("adam", ["mse", "mse"]), "2 items"),
        (lambda m: m.fit(X), "no labels"),
        (lambda m: m.fit(X, CLASSES[:40]), r"50 samples, but y has the shape \(40,\)"),
        (lambda m: m.fit(X, HOT), "one-hot"),
        (lambda m: m.fit(X, CLASSES + 1), "'out'.* from 0 to 2, got 3"),
        (lambda m: m.fit(X, CLASSES.astype(str)), "real numbers"),
        (lambda m: m.fit(X, CLASSES, validation_data=(X, CLASSES - 1)), "got -1"),
        (lambda m: m.fit(X, CLASSES, validation_data=(X[:, :3], CLASSES)), r"\[\?,4\]"),
        (lambda m: m.fit(X, CLASSES, validation_data=X), r"\(x, y\)"),
        (lambda m: m.fit(X[:1], CLASSES[:1], validation_split=0.5), "too few"),
        (lambda m: m.fit(X[:0], CLASSES[:0]), "no samples"),
        (lambda m: m.fit(X, CLASSES, 0), "batch_size"),
        (lambda m: m.fit(X, CLASSES, steps_per_epoch=3), "2 batches"),
        (lambda m: m.fit(X, CLASSES, sample_weight=np.ones(3)), "sample_weight"),
        (lambda m: m.fit(X, CLASSES, sample_weight=X), "does not fit"),
        (lambda m: m.fit(X, CLASSES, class_weight={3: 1}), "classes are 0 to 2"),
        (lambda m: m.fit(X, CLASSES, callbacks=[print]), "Callback"),
        (lambda m: m.fit(X, CLASSES, callbacks=[Misspelt()]), "never call.*on_epoch_finish"),
        (lambda m: m.predict(X[0]), "add a first axis"),
        (lambda m: two_headed().predict([X, X[:9, :2]]), r"\[50, 9\]"),
        (
            lambda m: classifier(loss=tx.losses.CategoricalCrossentropy(True)).fit(X, HOT),
            "ends in a softmax",
        ),
    ],
)
def test_mistakes_are_named_and_change_nothing(call, message):
    model = classifier()
    before, optimizer = flat(model), model.optimizer
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        call(model)
    assert_array_equal(flat(model), before)
    assert model.optimizer is optimizer


def scripted(name, values):
    """A callback that reports these values as a figure, one for each epoch."""
    return callbacks.LambdaCallback(on_epoch_end=lambda i, logs: logs.update({name: values[i]}))


@pytest.mark.parametrize(
    ("settings", "values", "epochs", "best"),
    [
        ({}, [3, 2, 2, 1], 3, 1),
        ({"patience": 2}, [3, 4, 2, np.nan, 5, 1], 5, 2),
        ({"patience": 2, "min_delta": 0.5}, [3, 2.8, 2.6, 1], 3, 0),
        ({"patience": 9}, [3, 1, 2], 3, 1),
        ({"monitor": "val_accuracy"}, [1, 2, 1, 3], 3, 1),
        ({"start_from_epoch": 1}, [1, 3, 2, 4, 0], 4, 2),
    ],
)
def test_early_stopping(settings, values, epochs, best):
    model, weights = classifier(), []
    stop = callbacks.EarlyStopping(**settings, restore_best_weights=True)
    note = callbacks.LambdaCallback(on_epoch_end=lambda *_: weights.append(flat(model)))
    listeners = [scripted(stop.monitor, values), stop, note]
    history = model.fit(X, CLASSES, 50, len(values), callbacks=listeners, verbose=0)
    assert (len(history.epoch), stop.best_epoch) == (epochs, best)
    assert_array_equal(flat(model), weights[best])


def test_monitoring_a_missing_figure_is_an_error():
    with pytest.raises(ValueError, match="pass validation data"):
        linear().fit(X, TARGET, callbacks=[callbacks.EarlyStopping()], verbose=0)


def test_callbacks_that_set_the_learning_rate():
    plateau = callbacks.ReduceLROnPlateau(factor=0.5, patience=2, min_lr=0.03)
    listeners = [scripted("val_loss", [2, 1, 1, 1, 1, 1, 1]), plateau]
    rates = linear().fit(X, TARGET, 50, 7, callbacks=listeners).history["learning_rate"]
    assert_allclose(rates, [0.1, 0.1, 0.1, 0.1, 0.05, 0.05, 0.03], rtol=1e-6)
    listeners = [callbacks.LearningRateScheduler(lambda epoch, rate: rate / epoch)]
    history = linear().fit(X, TARGET, 50, 4, initial_epoch=2, callbacks=listeners)
    assert_allclose(history.history["learning_rate"], [0.1 / 2, 0.1 / 6], rtol=1e-6)


def test_checkpoints(tmp_path):
    keep = callbacks.ModelCheckpoint(tmp_path / "{epoch}-{val_loss:.1f}", save_best_only=True)
    model = linear()
    model.fit(X, TARGET, 50, 3, callbacks=[scripted("val_loss", [2, 3, 1]), keep], verbose=0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1-2.0", "3-1.0"]
    assert_array_equal(flat(tx.load_model(tmp_path / "3-1.0")), flat(model))


def test_a_callback_stops_training_within_an_epoch():
    model = linear()
    stop = callbacks.LambdaCallback(
        on_train_batch_end=lambda i, logs: setattr(model, "stop_training", i == 1)
    )
    assert model.fit(X, TARGET, 10, 5, callbacks=[stop], verbose=0).epoch == [0]
    assert int(model.optimizer.iterations) == 2


def test_what_fit_prints(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_DRAWS", 0)
    linear().fit(X, TARGET, verbose=0)
    assert capsys.readouterr().out == ""
    history = linear().fit(X, TARGET, 25, 2)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 2 and lines[1].startswith("Epoch 2/2")
    assert lines[1].endswith(f"loss {history.history['loss'][1]:.4g}")
    linear().fit(X, TARGET, 25, verbose=1)
    assert "[==========          ] 1/2" in capsys.readouterr().out
