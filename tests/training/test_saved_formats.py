"""Folders that earlier releases saved. They are never written again, and must open for ever.

Each was saved in mid-training. The figures are those that the saving process went on to get.
"""

import pickle

import numpy as np
from numpy.testing import assert_allclose

import texelflow as tx
from conftest import ROOT, on_cpu_and_webgl

SAVED = ROOT / "tests" / "saved"
X = {"tokens": np.arange(24).reshape(8, 3) % 5, "numbers": np.sin(np.arange(24)).reshape(8, 3)}
Y = {"kind": np.arange(8) % 3, "amount": np.cos(np.arange(8))}


@on_cpu_and_webgl
def test_format_1_predicts_and_resumes(backend):
    # It has masks, recurrent state, frozen parts, dropout with and without a seed, and a schedule.
    model = tx.load_model(SAVED / "format-1")
    outputs = model.predict(X)
    assert_allclose(outputs["kind"][-1], [0.366084, 0.188436, 0.44548], atol=1e-5)
    assert_allclose(
        outputs["amount"][::2, 0], [-0.951899, -0.420836, 0.102798, 0.577596], atol=1e-5
    )
    history = model.fit(X, Y, epochs=3, shuffle=True, verbose=0).history
    assert_allclose(history["loss"], [1.407658, 1.492498, 1.152622], rtol=1e-4)
    assert list(history) == ["loss", "kind_loss", "amount_loss", "kind_accuracy", "amount_mae"]
    assert (int(model.optimizer.iterations), len(model.trainable_weights)) == (10, 12)


def test_a_model_from_keras_keeps_its_ops_and_the_ends_of_its_masks():
    outputs = tx.load_model(SAVED / "format-1-from-keras").predict(np.array([[2, 1, 0, 0]]))
    assert_allclose(
        outputs, [np.clip(np.array([1.5, 2.5]) / 6 + 0.5, 0, 1) * [1, 2] - 1], atol=1e-6
    )


def test_pickles_of_the_first_release_open_and_resume():
    tensor, variable, model = pickle.loads((SAVED / "objects-0.1.0.pickle").read_bytes())
    assert (tensor.tolist(), float(variable), variable.name) == ([1, 2], 3, "v")
    x = np.sin(np.arange(8)).reshape(4, 2)
    losses = [model.train_on_batch(x, x[:, :1]) for _ in range(2)]
    assert_allclose(losses, [0.659472, 0.596979], rtol=1e-4)
