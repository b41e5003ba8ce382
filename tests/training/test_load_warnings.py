"""A layers model gives the numbers of the library that saved it, or warns when it is loaded."""

import json
import warnings

import numpy as np
import pytest

import texelflow as tx
from texelflow import layers as L
from tfjs import tfjs  # noqa: F401

TOKENS = np.array([[1, 2, 0, 0], [2, 1, 1, 0]])


def masked(x):
    return L.Embedding(3, 2, mask_zero=True, embeddings_initializer="ones")(x)


def plain(x):
    return L.Embedding(3, 2, embeddings_initializer="ones")(x)


def gru(x, **options):
    return L.GRU(2)(x, **options)


def nested(*layers):
    return tx.Sequential([L.Input((4, 2)), *layers])


GRAPHS = {
    "direct": lambda x: gru(masked(x)),
    "dense": lambda x: gru(L.Dense(2)(masked(x))),
    "leaky": lambda x: gru(L.LeakyReLU()(masked(x))),
    "conv": lambda x: gru(L.Conv1D(2, 1)(masked(x))),
    "joined": lambda x: gru(L.Concatenate()([plain(x), masked(x)])),
    "nested": lambda x: nested(L.GRU(2))(masked(x)),
    "unmasked": lambda x: gru(L.Conv1D(2, 1)(plain(x))),
    "branch_after": lambda x: L.Add()([gru(plain(x)), gru(masked(x))]),
    "branch_before": lambda x: L.Add()([gru(masked(x)), gru(plain(x))]),
    "decoder": lambda x: gru(plain(x), initial_state=gru(masked(x))),
}


def loaded(folder):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return tx.load_model(folder), " ".join(str(w.message) for w in caught)


@pytest.mark.filterwarnings("ignore:on padded sequences")
def test_a_warning_comes_exactly_where_masks_change_the_numbers(tfjs, tmp_path):  # noqa: F811
    tx.set_seed(0)
    for name, graph in GRAPHS.items():
        x = L.Input((4,))
        tx.Model(x, graph(x)).save(tmp_path / name)
    theirs = tfjs.run(
        """const results = [];
        for (const folder of job.folders) results.push(predict(await load(folder), [job.x])[0]);
        return results;""",
        {"folders": [tmp_path / name for name in GRAPHS], "x": TOKENS},
    )
    warned, differing = [], []
    for name, expected in zip(GRAPHS, theirs, strict=True):
        model, message = loaded(tmp_path / name)
        warned += [name] * ("differ from TensorFlow.js" in message)
        differing += [name] * (not np.allclose(model.predict(TOKENS), expected, atol=1e-5))
    assert warned == differing
    assert "conv" in warned


@pytest.mark.filterwarnings("ignore:texelflow will load")
@pytest.mark.parametrize(
    ("layers", "words"),
    [
        (lambda: [L.Reshape((2, 2, 2)), L.UpSampling2D(interpolation="bilinear")], "bilinear"),
        (lambda: [L.ReLU(negative_slope=0.1, name="a")], "negative_slope of 'a'"),
        (lambda: [L.BatchNormalization(), L.Conv1D(2, 1), L.Bidirectional(L.GRU(2))], ""),
    ],
)
def test_a_conversion_from_keras_warns_where_the_two_disagree(tmp_path, layers, words):
    nested(*layers()).save(tmp_path)
    assert loaded(tmp_path)[1] == ""
    document = json.loads((tmp_path / "model.json").read_text())
    document["modelTopology"]["keras_version"] = "2.15.0"
    (tmp_path / "model.json").write_text(json.dumps(document))
    message = loaded(tmp_path)[1]
    assert words in message if words else not message


def test_weights_that_tfjs_would_constrain_on_loading(tfjs, tmp_path):  # noqa: F811
    x = [[1.0, 2.0]]
    trained, reloaded = tfjs.run(
        """const dense = tf.layers.dense({units: 1, inputShape: [2], kernelConstraint: 'nonNeg'});
        const model = tf.sequential({layers: [dense]});
        model.compile({optimizer: 'sgd', loss: 'meanSquaredError'});
        await model.fit(tf.tensor(job.x), tf.tensor([[-100]]), {epochs: 3, verbose: 0});
        await save(model, job.folder);
        return [model, await load(job.folder)].map(m => predict(m, [job.x])[0]);""",
        {"folder": tmp_path, "x": x},
    )
    model, message = loaded(tmp_path)
    assert "apply_constraints" in message
    np.testing.assert_allclose(model.predict(np.array(x)), trained, rtol=1e-5)
    model.apply_constraints()
    np.testing.assert_allclose(model.predict(np.array(x)), reloaded, rtol=1e-5)
