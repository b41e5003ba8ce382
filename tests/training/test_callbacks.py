"""Callbacks, and what fit prints."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow import callbacks
from texelflow._training import progress
from training_cases import (
    CLASSES,
    TARGET,
    X,
    classifier,
    flat,
    linear,
)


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
    assert stop.stopped_epoch == (epochs - 1 if epochs < len(values) else 0)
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
