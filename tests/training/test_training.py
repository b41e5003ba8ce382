"""What compile, fit, evaluate and predict compute, and the mistakes that they name."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow import callbacks, layers, optimizers
from training_cases import (
    CLASSES,
    HOT,
    RANDOM,
    SPARSE,
    TARGET,
    X,
    classifier,
    flat,
    linear,
    two_headed,
)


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


def test_a_saturated_output_still_learns_under_a_mask():
    dense = layers.Dense(2, "softmax", use_bias=False)
    model = tx.Sequential([tx.Input((2, 1)), layers.Masking(), dense])
    model.set_weights([np.array([[200, -200]])])
    model.compile(optimizers.SGD(1), SPARSE)
    assert model.train_on_batch([[[1], [0]]], [[1, 1]]) == pytest.approx(400)
    assert_allclose(flat(model), [199, -199])


def test_one_value_for_a_batch_counts_by_the_batchs_size():
    def whole(y_true, y_pred):
        return tx.square(y_true - y_pred).mean()

    class Whole(tx.metrics.Metric):
        call = staticmethod(whole)

    model = linear(loss=whole, metrics=[whole, Whole(name="own")])
    assert_allclose(model.evaluate(X, TARGET, 49), [np.mean(TARGET**2)] * 3, rtol=1e-5)


def test_short_epochs_go_on_through_the_data_and_validation_starts_anew():
    x, y = X[:5], np.arange(5.0)
    batches = [(x[i : i + 1], y[i : i + 1]) for i in range(5)]
    model = linear(0, metrics=[lambda y_true, y_pred: y_true])
    options = {"epochs": 3, "steps_per_epoch": 2, "validation_steps": 2, "verbose": 0}
    for run in (
        model.fit(x, y, 1, validation_data=(x, y), shuffle=False, **options),
        model.fit(batches, validation_data=batches, **options),
    ):
        assert run.history["lambda"] == [0.5, 2.5, 2] and run.history["val_lambda"] == [0.5] * 3
    with pytest.raises(ValueError, match="ran out after 5"):
        model.evaluate(batches, steps=6)


def test_bools_are_cast_to_the_inputs_dtype():
    x = tx.Input((4,), name="x")
    model, flags = tx.Model(x, layers.Add()([x, x])), X > 0
    model.compile("sgd", "mse")
    for y in (model.predict(flags), model(flags), model({"x": tx.tensor(flags)})):
        assert_array_equal(y, 2.0 * flags)
    assert model.evaluate(flags, 2 * flags) == 0


def test_indices_too_large_for_float32_stay_exact():
    index = 2**24 + 1
    table = layers.Embedding(
        index + 1, 1, embeddings_initializer=lambda s: np.arange(s[0])[:, None] % 2
    )
    assert tx.Sequential([table]).predict(np.array([[index]])).item() == 1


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
        (lambda m: m.compile("adam", "mse", metrics=[None]), "not None"),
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
