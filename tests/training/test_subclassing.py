"""Models whose `call` is their author's."""

import pickle

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow import layers as L

X = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)
Y = (X[:, 0] > 0).astype(int)


@L.register
class Classifier(tx.Model):
    def __init__(self, width, **kwargs):
        super().__init__(**kwargs)
        self.body = [L.Dense(width, "tanh"), L.BatchNormalization(), L.Dropout(0.2)]
        self.head = L.Dense(2, "softmax")

    def call(self, x, training=False):
        for layer in self.body:
            x = layer(x)
        return self.head(x)


class Base(tx.Model):
    def twice(self, x):
        return 2 * x


@L.register
class Tagger(Base):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def build(self, shapes):
        self.gain = self.add_weight("gain", shapes["context"][-1:], "ones")

    def call(self, inputs):
        steps = self.encoder(inputs["ids"]) + (inputs["context"] * self.gain)[:, None]
        return {"steps": self.twice(steps), "total": steps.sum((1, 2))}


def compiled(model):
    model.compile(tx.optimizers.Adam(0.05), "sparse_categorical_crossentropy", metrics=["acc"])
    return model


def losses(model):
    return model.fit(X, Y, 4, 2, verbose=0).history["loss"]


@on_cpu_and_webgl
def test_it_trains_as_the_same_layers_do_in_a_row(backend):
    model, twin = Classifier(4), Classifier(4)
    results = []
    for version in (model, tx.Sequential([*twin.body, twin.head])):
        tx.set_seed(0)
        version.build((None, 3))
        results.append([*losses(compiled(version)), *version.evaluate(X, Y)])
    assert_allclose(*results, rtol=1e-5)
    assert model.layers == [*model.body, model.head] and len(model.trainable_weights) == 6


def test_it_resumes_from_a_file_and_a_pickle(tmp_path):
    losses(model := compiled(Classifier(4)))
    model.body[0].trainable = False
    model.save(tmp_path)
    versions = [tx.load_model(tmp_path), pickle.loads(pickle.dumps(model))]
    want = losses(model)
    for version in versions:
        assert type(version) is Classifier and losses(version) == want


def test_dicts_of_inputs_and_outputs_whose_lengths_change(tmp_path):
    model = Tagger(tx.Sequential([L.Embedding(5, 3)]))
    model.compile("sgd", {"steps": "mse", "total": "mae"})
    batches = [
        ({"ids": np.ones((8, n), int), "context": X}, {"steps": np.zeros((8, n, 3)), "total": Y})
        for n in (2, 4, 3)
    ]
    history = model.fit(batches, epochs=2, verbose=0).history
    assert list(history) == ["loss", "steps_loss", "total_loss"]
    assert history["loss"][1] < history["loss"][0]
    assert model.inputs == [("ids", (None, None), "int32"), ("context", (None, 3), "float32")]
    model.save(tmp_path)
    x = dict(reversed(batches[2][0].items()))
    assert_allclose(tx.load_model(tmp_path).predict(x)["steps"], model(x)["steps"], rtol=1e-5)


def test_it_is_a_layer_of_other_models(tmp_path):
    x = L.Input((3,))
    for model in (tx.Model(x, Classifier(2)(x)), tx.Sequential([Classifier(2), L.Dense(2)])):
        want = model.predict(X)
        model.save(tmp_path)
        assert_array_equal(tx.load_model(tmp_path).predict(X), want)


def test_summary():
    model, lines = Classifier(4), []
    with pytest.raises(ValueError, match="not met its inputs"):
        model.summary()
    model(X)
    model.summary(print_fn=lines.append)
    assert lines[3].split()[1:] == ["(Dense)", "(None,", "4)", "16"]
    assert lines[-3] == "Total parameters: 42"


def test_code_that_reads_values_and_layers_that_run_only_in_training():
    class Moody(tx.Model):
        def __init__(self):
            super().__init__()
            self.usual, self.extra = L.Dense(1), L.Dense(1, kernel_initializer="zeros")

        def call(self, x, training=False):
            return self.usual(x) + (self.extra(x) if training and x.max() > 0 else 0)

    model = Moody()
    model.compile("sgd", "mse")
    model.train_on_batch(X[:, 0], Y)
    assert model.extra.kernel.numpy().any()
    assert_array_equal(pickle.loads(cloudpickle.dumps(model)).predict(X[:, 0]), model(X[:, :1]))


def test_a_graph_and_a_call_exclude_each_other():
    with pytest.raises(TypeError, match="no inputs or outputs"):
        Classifier(2, inputs=L.Input((3,)))


def test_a_vector_is_one_feature_only_if_the_code_needs_that():
    class Wrapping(tx.Model):
        def __init__(self, layer):
            super().__init__()
            self.layer = layer

        def call(self, x):
            return self.layer(x)

    for layer, shape in ((L.Dense(2), (None, 1)), (L.Embedding(2, 2), (None,))):
        model = Wrapping(layer)
        assert (model.predict(Y).shape, model.inputs[0].shape) == ((8, 2), shape)
