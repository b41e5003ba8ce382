"""A layer that several others hold is still one after saving."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from texelflow import layers as L

pytestmark = pytest.mark.filterwarnings("ignore:texelflow will load")

X = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)


@L.register
class Tied(L.Layer):
    def __init__(self, dense, **kwargs):
        super().__init__(**kwargs)
        self.dense = dense

    def call(self, x):
        return x @ self.dense.kernel.T


def steps(cell):
    return L.RNN(cell, return_sequences=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda: [steps(cell := L.LSTMCell(3)), steps(cell)],
        lambda: [steps([cell := L.GRUCell(3), cell]), steps(cell)],
        lambda: [steps(L.GRUCell(3, name="twin")), steps(L.GRUCell(3, name="twin"))],
        lambda: [dense := L.Dense(2), Tied(dense)],
        lambda: [dense := L.Dense(2), Tied(dense), L.TimeDistributed(dense)],
    ],
)
def test_it_is_saved_once_and_trains_on_as_one(make, tmp_path):
    model = tx.Sequential([L.Input((4, 3)), *make()])
    model.compile("adam", "mse")
    y = np.ones_like(model.predict(X))
    model.train_on_batch(X, y)
    model.save(tmp_path)
    again = tx.load_model(tmp_path)
    assert len(again.weights) == len(model.weights)
    for version in (model, again):
        version.train_on_batch(X, y)
    assert_allclose(again.predict(X), model.predict(X), rtol=1e-5)
