"""model.save: resuming exactly, surviving failures, and exchange with real TensorFlow.js."""

import contextlib
import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from conftest import on_cpu_and_webgl, with_modes
from texelflow import layers, optimizers
from texelflow._base import sharing, writing
from texelflow._formats import files as files_module
from texelflow._training import folder as folder_module
from texelflow._training.formats import saved
from tfjs import tfjs as tfjs
from training_cases import CLASSES, HOT, SPARSE, TARGET, X, classifier, flat, two_headed


def trained(steps=1):
    model = classifier()
    for _ in range(steps):
        model.train_on_batch(X, CLASSES)
    return model


def state(model):
    return flat(model).tolist(), int(model.optimizer.iterations)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit(folder, change):
    document = json.loads((folder / "model.json").read_text())
    change(document)
    (folder / "model.json").write_text(json.dumps(document))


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


def test_a_save_killed_at_any_line_leaves_a_whole_model(tmp_path):
    old, new, folder, moments = trained(1), trained(2), tmp_path / "model", []
    old.save(folder)

    def note_what_a_kill_would_leave(frame, event, argument):
        if frame.f_code.co_filename not in (folder_module.__file__, writing.__file__):
            return None
        if (files := contents(folder)) not in moments:
            moments.append(files)
            shutil.copytree(folder, tmp_path / str(len(moments)))
        return note_what_a_kill_would_leave

    earlier = sys.gettrace()
    sys.settrace(note_what_a_kill_would_leave)
    try:
        new.save(folder)
    finally:
        sys.settrace(earlier)
    left = [tmp_path / str(i + 1) for i in range(len(moments))]
    found = [state(tx.load_model(copy)) for copy in left]
    assert len(left) > 9 and [key for key, _ in itertools.groupby(found)] == [
        *map(state, (old, new))
    ]
    for copy in left:
        new.save(copy)
        assert contents(copy) == contents(folder)


@pytest.mark.parametrize("files_that_fit", range(3))
def test_a_full_disk_leaves_the_folder_as_it_was(files_that_fit, tmp_path, monkeypatch):
    trained(1).save(tmp_path)
    before, written = contents(tmp_path), itertools.count()

    def fsync(descriptor):
        if not os.path.isdir(descriptor) and next(written) == files_that_fit:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        trained(2).save(tmp_path)
    assert contents(tmp_path) == before


def test_a_save_removes_only_its_own_unused_shards(tmp_path):
    for name in ("weights.bin", "group1-shard1of1.bin", "texelflow-notes.bin", "metadata.json"):
        (tmp_path / name).write_text("mine")
    (first := trained(1)).save(tmp_path)
    shutil.copy(tmp_path / "model.json", tmp_path / "model.json.bak")
    kept = {name: data for name, data in contents(tmp_path).items() if name != "model.json"}
    for steps in (2, 3):
        trained(steps).save(tmp_path)
    assert kept.items() <= contents(tmp_path).items() and len(contents(tmp_path)) == len(kept) + 3
    assert state(tx.load_model(tmp_path / "model.json.bak")) == state(first)


@pytest.mark.parametrize(
    ("name", "encoding", "spell"),
    [
        ("BEST.JSON", "utf-8", str),
        ("best.json", "utf-16", str),
        ("best", "utf-32-be", str),
        (
            "best.txt",
            "utf-8-sig",
            lambda text: " " * (2**20 - text.index("texelflow-") + 500) + text,
        ),
        ("best.model", "utf-16-le", lambda text: text.replace("texelflow-", "texelflow\\u002D")),
    ],
)
def test_a_save_keeps_the_shards_of_any_copy_that_loads(name, encoding, spell, tmp_path):
    (first := trained(1)).save(tmp_path)
    (tmp_path / name).write_text(spell((tmp_path / "model.json").read_text()), encoding)
    trained(2).save(tmp_path)
    assert state(tx.load_model(tmp_path / name)) == state(first)


@with_modes
def test_a_save_keeps_permissions_and_the_model_that_a_link_leads_to(tmp_path):
    (first := trained(1)).save(tmp_path / "cache" / "FIRST.JSON")
    (tmp_path / "cache" / "FIRST.JSON").chmod(0o600)
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "model.json").symlink_to(tmp_path / "cache" / "FIRST.JSON")
    (second := trained(2)).save(tmp_path / "new")
    assert [state(tx.load_model(tmp_path / x)) for x in ("cache", "new")] == [
        *map(state, (first, second))
    ]
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "new").iterdir()} == {0o600}


@pytest.mark.parametrize("name", ["model.json", "other.json"])
def test_a_save_at_any_line_of_a_load_gives_one_whole_model(name, tmp_path, monkeypatch):
    old, new = trained(1), trained(2)
    watched = (files_module.__file__, saved.__file__)
    old.save(tmp_path / name)
    (tmp_path / "notes.json").write_text("{}")
    places, found, saves, gone_far = set(), [], [], threading.Event()
    # On Windows a save gets only as far as the JSON, and waits there for the load to close it.
    monkeypatch.setattr(sharing, "sleep", lambda seconds: (gone_far.set(), time.sleep(seconds)))

    def save_at_a_new_place(frame, event, argument):
        place = (frame.f_code, frame.f_lineno, frame.f_back.f_lineno)
        if frame.f_code.co_filename not in watched:
            return None
        if len(places) == len(found) and place not in places:
            places.add(place)
            gone_far.clear()
            saves.append(saver.submit(lambda: (new.save(tmp_path / name), gone_far.set())))
            assert gone_far.wait(60)
        return save_at_a_new_place

    earlier = sys.gettrace()
    with ThreadPoolExecutor(1) as saver:
        while len(places) == len(found):
            sys.settrace(save_at_a_new_place)
            try:
                loaded = tx.load_model(tmp_path)
            finally:
                sys.settrace(earlier)
            found.append(state(loaded))
            saves[-1].result()
            old.save(tmp_path / name)
    assert all(x in (state(old), state(new)) for x in found)
    assert state(old) in found[:-1] and state(new) in found


@pytest.mark.parametrize("text", ['{"learning_rate": 1}', '{"modelTopology": {"node": []}}'])
def test_other_json_is_not_overwritten(text, tmp_path):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(FileExistsError, match="not a layers model"):
        trained().save(tmp_path)
    assert contents(tmp_path) == {"model.json": text.encode()}


def test_saves_at_once_leave_one_whole_model(tmp_path):
    models = [trained(steps) for steps in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda model: model.save(tmp_path), models * 3))
    assert state(tx.load_model(tmp_path)) in map(state, models) and len(contents(tmp_path)) == 3


def test_processes_that_save_and_load_at_once_see_only_whole_models(tmp_path):
    code = """if True:
        import sys, texelflow as tx
        tx.set_backend("cpu")
        model = tx.Sequential([tx.Input((2,)), tx.layers.Dense(2)])
        print(flush=True), input()
        for turn in range(40):
            model.set_weights([0 * x + turn + int(sys.argv[2]) for x in model.get_weights()])
            model.save(sys.argv[1])
            kernel, bias = tx.load_model(sys.argv[1]).get_weights()
            assert (kernel == bias).all()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    savers = [
        subprocess.Popen([sys.executable, "-c", code, tmp_path, first], **pipes)
        for first in ("0", "100")
    ]
    for saver in savers:
        saver.stdout.readline()
    with ThreadPoolExecutor() as pool:
        said = list(pool.map(lambda saver: saver.communicate(b"\n", timeout=120), savers))
    assert said == [(b"", b"")] * 2


def test_a_save_goes_past_shards_that_are_open(tmp_path):
    (first := trained(1)).save(tmp_path)
    with contextlib.ExitStack() as stack:
        for shard in tmp_path.glob("*.bin"):
            stack.enter_context(shard.open("rb"))
        first.save(tmp_path)
        (second := trained(2)).save(tmp_path)
        assert state(tx.load_model(tmp_path)) == state(second)
    second.save(tmp_path)
    assert len(contents(tmp_path)) == 3


@pytest.mark.skipif(sys.platform != "win32", reason="elsewhere an open file can be replaced")
def test_a_json_that_stays_open_is_named_and_kept(tmp_path):
    trained(1).save(tmp_path)
    before = contents(tmp_path)
    with (
        (tmp_path / "model.json").open("rb"),
        pytest.raises(PermissionError, match=r"has this file open.*model\.json"),
    ):
        trained(2).save(tmp_path)
    assert contents(tmp_path) == before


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
