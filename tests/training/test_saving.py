"""model.save: resuming exactly, and exchange with real TensorFlow.js."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow import layers, optimizers
from tfjs import tfjs as tfjs
from training_cases import (
    CLASSES,
    HOT,
    SPARSE,
    TARGET,
    X,
    classifier,
    edit,
    state,
    trained,
    two_headed,
)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_resumes(model, folder, x=X, y=CLASSES):
    model.fit(x, y, 25, verbose=0)
    model.save(folder)
    loaded = tx.load_model(folder)
    assert loaded.fit(x, y, 25, 2, verbose=0).history == model.fit(x, y, 25, 2, verbose=0).history
    assert state(loaded) == state(model)


@on_cpu_and_webgl
def test_training_resumes_exactly_with_shuffling_and_dropout(backend, tmp_path):
    noisy = layers.Dropout(0.3), layers.BatchNormalization(), layers.Dropout(0.2, seed=1)
    model = classifier(*noisy)
    model.optimizer.learning_rate = 0.03
    assert_resumes(model, tmp_path)


@pytest.mark.parametrize(
    "make",
    [
        lambda: optimizers.SGD(optimizers.schedules.CosineDecay(0.1, 9), 0.9, True, clipnorm=0.1),
        lambda: optimizers.AdamW(optimizers.schedules.PiecewiseConstantDecay([3], [0.1, 0.01])),
        lambda: optimizers.Adam(amsgrad=True, beta_2=np.float32(0.5), global_clipnorm=0.1),
        lambda: optimizers.RMSprop(momentum=0.5, centered=True),
        *(optimizers.Adamax, optimizers.Adagrad, optimizers.Adadelta),
    ],
)
def test_every_optimizer_resumes_exactly(make, tmp_path):
    assert_resumes(classifier(optimizer=make()), tmp_path)


def test_a_stateful_model_resumes_with_its_states(tmp_path):
    model = tx.Sequential([tx.Input((2, 2), batch_size=25), layers.LSTM(1, stateful=True)])
    model.compile("adam", "mse")
    assert_resumes(model, tmp_path, X.reshape(50, 2, 2), TARGET)
    with pytest.raises(ValueError, match="only batches of 25"):
        model.predict(X.reshape(50, 2, 2)[:30])


def test_losses_metrics_and_frozen_weights_are_restored(tmp_path):
    model = two_headed()
    model.get_layer("kind").bias.trainable = False
    model.compile(
        "adam",
        [tx.losses.CategoricalCrossentropy(label_smoothing=0.1), tx.losses.Huber(0.5)],
        loss_weights=[1, 0.3],
        metrics=[["acc", tx.metrics.TopKCategoricalAccuracy(2), "cosine_similarity", "cosine"], []],
    )
    assert_resumes(model, tmp_path, [X, X[:, :2]], [HOT, TARGET])


def test_own_code_resumes_once_it_is_registered(tmp_path):
    @optimizers.schedules.register
    def halving(step):
        return 0.1 * 0.5**step

    @optimizers.register
    class SignDescent(optimizers.Optimizer):
        def update(self, gradient, slots, rate, step):
            return tx.sign(gradient) * rate

    @tx.losses.register
    def quartic(y_true, y_pred):
        return (y_true - y_pred) ** 4

    @tx.metrics.register
    def confidence(y_true, y_pred):
        return y_pred.max(-1)

    model = classifier(optimizer=SignDescent(halving), loss=quartic, metrics=[confidence])
    assert_resumes(model, tmp_path, X, HOT)


def test_an_unregistered_loss_is_not_taken_for_its_namesake(tmp_path):
    def huber(y_true, y_pred):
        return abs(y_true - y_pred)

    model = classifier(loss=huber)
    model.train_on_batch(X, HOT)
    model.save(tmp_path)
    loaded = tx.load_model(tmp_path)
    assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(RuntimeError, match=r"not compiled.*'huber' is its author's own"):
        loaded.train_on_batch(X, HOT)
    loaded.compile(loaded.optimizer, huber)
    loaded.train_on_batch(X, HOT), model.train_on_batch(X, HOT)
    assert state(loaded) == state(model)


def test_own_code_may_be_registered_after_it_was_saved(tmp_path):
    def cubic(y_true, y_pred):
        return abs(y_true - y_pred) ** 3

    def doubt(y_true, y_pred):
        return y_pred.min(-1)

    (model := classifier(loss=cubic, metrics=[doubt])).save(tmp_path)
    with pytest.raises(RuntimeError, match="'cubic'; register it"):
        tx.load_model(tmp_path).evaluate(X, HOT)
    tx.losses.register(cubic), tx.metrics.register(doubt)
    assert tx.load_model(tmp_path).evaluate(X, HOT) == model.evaluate(X, HOT)


def test_a_copy_without_the_optimizers_shard_predicts(tmp_path):
    (model := trained()).save(tmp_path)
    edit(tmp_path, lambda d: d["texelflow"]["training"]["state"][0].update(paths=["gone.bin"]))
    loaded = tx.load_model(tmp_path)
    assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(RuntimeError, match=r"gone\.bin"):
        loaded.fit(X, CLASSES)
    with pytest.warns(match="saved uncompiled"):
        loaded.save(tmp_path / "again")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ours: ours.update(version=3), "format 3.*upgrade texelflow"),
        (lambda ours: ours.update(version="1"), "its version"),
        (lambda ours: ours.update(frozen="out/bias"), "list of names"),
        (lambda ours: ours["training"].pop("random"), "lacks 'random'"),
        (lambda ours: ours["training"]["random"].update(seed="x"), "random state"),
        (lambda ours: ours["training"]["optimizer"]["config"].update(beta_1=None), "beta_1"),
        (lambda ours: ours["training"]["optimizer"]["config"].update(amsgrad="no"), "amsgrad"),
        (lambda ours: ours["training"]["optimizer"]["config"].update(amsgrad=True), "largest_v"),
    ],
)
def test_newer_or_damaged_training_settings_are_refused_at_load(change, message, tmp_path):
    (model := trained()).save(tmp_path)
    edit(tmp_path, lambda document: change(document["texelflow"]))
    with pytest.raises(tx.ModelError, match=message):
        tx.load_model(tmp_path)
    edit(tmp_path, lambda document: document.pop("texelflow"))
    assert_array_equal(tx.load_model(tmp_path).predict(X), model.predict(X))


def test_layers_within_layers_stay_frozen_or_not(tmp_path):
    @layers.register
    class Pair(layers.Layer):
        def __init__(self):
            super().__init__()
            self.first, self.second = layers.Dense(8), layers.Dense(8)

        def call(self, inputs):
            return self.second(self.first(inputs))

    base = tx.Sequential([norm := layers.BatchNormalization()], trainable=False)
    model = classifier(pair := Pair(), base)
    pair.first.trainable, norm.trainable = False, True
    assert_resumes(model, tmp_path)


def test_the_optimizer_can_be_left_out_and_metadata_is_kept(tmp_path):
    trained().save(tmp_path / "new" / "digits.json", include_optimizer=False)
    (tmp_path / "new" / "digits.json").rename(tmp_path / "new" / "model.json")
    edit(tmp_path / "new", lambda document: document.update(userDefinedMetadata={"names": ["é"]}))
    loaded = tx.load_model(tmp_path / "new")
    loaded.save(tmp_path / "new")
    assert not hasattr(loaded, "optimizer") and len(contents(tmp_path / "new")) == 2
    document = json.loads((tmp_path / "new" / "model.json").read_text())
    assert document["userDefinedMetadata"] == {"names": ["é"]}


def test_a_model_trained_here_predicts_the_same_in_tensorflow_js(tfjs, tmp_path):
    tx.set_seed(0)
    images = np.random.default_rng(0).normal(size=(50, 6, 6, 1)).astype(np.float32)
    model = tx.Sequential(
        [
            tx.Input((6, 6, 1)),
            layers.Conv2D(4, 3, activation="relu"),
            layers.BatchNormalization(momentum=0.5),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.2),
            layers.Dense(3, "softmax"),
        ]
    )
    model.compile(optimizers.AdamW(0.05), SPARSE, metrics=["accuracy"])
    untrained = model.predict(images)
    model.fit(images, CLASSES, epochs=5, verbose=0)
    model.save(tmp_path)
    [theirs] = tfjs.predict(tmp_path, images)
    assert_allclose(theirs, model.predict(images), atol=1e-5)
    assert abs(theirs - untrained).max() > 0.1


def test_training_begun_in_tensorflow_js_goes_on_here(tfjs, tmp_path):
    script = """
    const x = tf.tensor(job.x), y = tf.tensor(job.y), losses = {};
    const optimizers = {
      sgd: tf.train.sgd(0.1), momentum: tf.train.momentum(0.1, 0.8, true),
      adam: tf.train.adam(0.05, 0.8, 0.9), adagrad: tf.train.adagrad(0.1, 0.2),
      rmsprop: tf.train.rmsprop(0.01), heavy: tf.train.rmsprop(0.01, 0.8, 0.5, 1e-3),
      // Its centered rule subtracts epsilon, so the two agree only where that is negligible.
      centered: tf.train.rmsprop(0.01, 0.8, 0.5, 1e-15, true),
    };
    for (const [name, optimizer] of Object.entries(optimizers)) {
      const model = await load(job.folder);
      const metrics = name == 'adam' ? ['accuracy'] : undefined;
      model.compile({optimizer, loss: 'categoricalCrossentropy', metrics});
      losses[name] = [];
      for (let step = 0; step < 6; step++) {
        if (step == 3) await save(model, path.join(job.folder, name), {includeOptimizer: true});
        losses[name].push([].concat(await model.trainOnBatch(x, y))[0]);
      }
    }
    return losses;
    """
    classifier().save(tmp_path)
    for name, losses in tfjs.run(script, {"folder": tmp_path, "x": X, "y": HOT}).items():
        model = tx.load_model(tmp_path / name)
        ours = [model.train_on_batch(X, HOT) for _ in range(3)]
        assert_allclose(ours, losses[3:], atol=1e-5, err_msg=name)
