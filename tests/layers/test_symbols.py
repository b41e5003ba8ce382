"""Operators on symbols, and further inputs of a call."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from texelflow import layers as L

pytestmark = pytest.mark.filterwarnings("ignore:texelflow will load")

X = np.random.default_rng(0).uniform(1, 2, (2, 4, 3)).astype(np.float32)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: (1 - x) / x**2 + 2 ** (x % 0.25) - 7 // x, (None, None, 3)),
        (lambda x: X[0] * x, (None, 4, 3)),
        (lambda x: x @ x.transpose(0, 2, 1), (None, None, None)),
        (lambda x: x[:, -1], (None, 3)),
        (lambda x: x[:, :2, None, ::-1], (None, None, 1, 3)),
        (lambda x: x[..., np.array([2, 0])].sum(axis=1, keepdims=True), (None, 1, 2)),
        (lambda x: ((x > 1.5) & ~(x == 2) | (x != 1)).astype(np.float32), (None, None, 3)),
        (lambda x: x.reshape(-1, 3).clip(None, np.inf).max(1), (None,)),
    ],
)
def test_an_expression_gives_what_numpy_does_also_from_a_file(function, shape, tmp_path):
    model = tx.Model(x := L.Input((None, 3)), y := function(x))
    assert y.shape == shape
    with pytest.warns(match="the op .*, which it lacks"):
        model.save(tmp_path)
    for version in (model, tx.load_model(tmp_path)):
        assert_allclose(version.predict(X), function(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: x + L.Input((4,)), "the layer 'add_"),
        (lambda x: x * tx.Variable(2.0, name="v"), "'v' would be a constant"),
        (lambda x: bool(x > 0), "no values"),
        (tx.tanh, "apply_op"),
        (lambda x: L.apply_op(tx.unique, x), "'unique' is not supported"),
        (lambda x: list(x), "no values"),
        (lambda x: L.Dense(1)(x, x), "one list"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises((TypeError, ValueError), match=message):
        action(L.Input((3,)))


def test_functions_take_symbols_through_apply_op(tmp_path):
    def function(x):
        return L.apply_op(tx.concatenate, [L.apply_op(tx.tanh, x), x], axis=-1)

    tx.Model(x := L.Input((4, 3)), function(x)).save(tmp_path)
    for y in (tx.load_model(tmp_path).predict(X), function(X)):
        assert_allclose(y, np.concatenate([np.tanh(X), X], -1), rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "warns"),
    [
        (lambda x: L.GlobalAveragePooling1D()(x * 2), True),
        (lambda x: x.mean(1), True),
        (lambda x: x[:, 1:], True),
        (lambda x: x[:, 0] * 2, False),
        (lambda x: L.GlobalAveragePooling1D()(x) * 2, False),
    ],
)
def test_an_op_that_counts_the_padding_warns(function, warns):
    model = tx.Model(x := L.Input((4, 3)), function(L.Masking()(x)))
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict(X)
    assert any("padding counts" in str(w.message) for w in caught) == warns


def test_a_file_cannot_name_just_any_op(tmp_path):
    tx.Model(x := L.Input((3,)), -x).save(tmp_path)
    file = tmp_path / "model.json"
    file.write_text(file.read_text().replace('"op": "negative"', '"op": "set_seed"'))
    with pytest.raises(tx.ModelError, match="'set_seed' is not supported"):
        tx.load_model(tmp_path)


@L.register
class Mixed(L.Layer):
    def build(self, x_shape, context_shape):
        self.kernel = self.add_weight("kernel", (context_shape[-1], x_shape[-1]), "ones")

    def call(self, x, context, context_mask=None):
        return x + (context @ self.kernel) * (
            1 if context_mask is None else context_mask[..., None]
        )


def test_further_inputs_come_with_their_shapes_and_masks(tmp_path):
    x, ids = L.Input((4, 3)), L.Input((4,))
    y = Mixed()(x, L.Embedding(2, 5, mask_zero=True, embeddings_initializer="ones")(ids))
    model = tx.Model([x, ids], L.GlobalAveragePooling1D()(y, mask=x[..., 0] > 1.3))
    model.save(tmp_path)
    tokens, real = np.eye(2, 4), X[..., :1] > 1.3
    want = ((X + 5 * tokens[..., None]) * real).sum(1) / real.sum(1)
    for version in (model, tx.load_model(tmp_path)):
        assert_allclose(version.predict([X, tokens]), want, rtol=1e-5)
