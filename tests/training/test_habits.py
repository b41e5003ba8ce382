"""What Keras lets its users leave out or add."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow import layers as L

X = np.float32([1, 2, 3, 4])


@pytest.mark.parametrize("start", [[L.Input((1,))], []], ids=["input", "deferred"])
def test_a_vector_is_one_feature(start):
    model = tx.Sequential([*start, L.Dense(1, kernel_initializer="ones")])
    model.compile(tx.optimizers.SGD(0.0), "mse")
    assert model.fit(X, 3 * X, verbose=0).history["loss"] == [30]
    for y in (model.predict(X.tolist()), model(X), model({model.inputs[0].name: X})):
        assert_array_equal(y, X[:, None])
    assert tx.grad(lambda x: model(x).sum())(X).tolist() == [1] * 4


def test_a_last_axis_of_one_may_come_or_go():
    images = np.ones((2, 4, 4))
    model = tx.Sequential([L.Input((4, 4, 1)), L.Conv2D(1, 4, kernel_initializer="ones")])
    assert model.predict(images).ravel().tolist() == [16, 16]
    assert model(L.Input((4, 4))).shape == (None, 1, 1, 1)
    assert tx.Sequential([L.Input((4, 4)), L.ReLU()]).predict(images[..., None]).shape == (2, 4, 4)
    for shape in ((4, 4, 1), (None, None, 1)):
        with pytest.raises(ValueError, match="add a first axis"):
            tx.Sequential([L.Input(shape), L.ReLU()]).predict(images[0, ..., None])


def test_weighted_metrics(tmp_path):
    model = tx.Sequential([L.Input((1,)), L.Dense(1, kernel_initializer="ones")])
    weighted = ["mae", "accuracy", tx.metrics.Precision()]
    model.compile(tx.optimizers.SGD(0.0), "mse", metrics=["mae"], weighted_metrics=weighted)
    x, y, weights = np.float32([0.9, 0.8, 0.1, 0.3]), np.array([1, 0, 0, 1]), X
    want = {"mae": 0.425, "weighted_mae": 0.48, "accuracy": 0.4, "precision": 1 / 3}
    model.save(tmp_path)
    for version in (model, tx.load_model(tmp_path)):
        figures = version.evaluate(x, y, 3, sample_weight=weights, return_dict=True)
        assert list(figures) == ["loss", *want]
        assert_allclose(list(figures.values())[1:], list(want.values()), rtol=1e-5)
    assert model.evaluate(x, y)[2] == pytest.approx(0.425)
    figures = model.train_on_batch(x, y, class_weight={1: 3}, return_dict=True)
    assert figures["weighted_mae"] == pytest.approx(3.3 / 8)


def test_weighted_metrics_leave_out_masked_steps():
    model = tx.Sequential([L.Input((2, 1)), L.Masking(), L.Dense(1, kernel_initializer="ones")])
    model.compile("sgd", "mse", weighted_metrics=["mae"])
    x = np.float32([[1, 0], [2, 4]])
    assert model.evaluate(x, 2 * x, sample_weight=[3, 1])[1] == pytest.approx((3 + 6) / 5)
