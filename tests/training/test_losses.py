"""Losses and metrics, against their formulas in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow import losses, metrics

RANDOM = np.random.default_rng(0)
Z, Y = RANDOM.normal(size=(2, 6, 3)) * 1.5
P = np.exp(Z) / np.exp(Z).sum(-1, keepdims=True)
CLASSES = np.array([0, 2, 1, 1, 0, 2])
HOT = np.eye(3)[CLASSES]
SIGNS = 2 * HOT - 1
E = Z - Y


def binary(y, p):
    return -(y * np.log(p) + (1 - y) * np.log(1 - p)).mean(-1)


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


@pytest.mark.parametrize(
    ("kind", "settings", "y_true", "y_pred", "expected"),
    [
        ("MeanSquaredError", {}, Y, Z, (E**2).mean(-1)),
        ("MeanSquaredError", {}, Y[:, 0], Z[:, :1], E[:, 0] ** 2),
        ("MeanSquaredError", {}, Y[:, :1], Z[:, 0], E[:, 0] ** 2),
        ("MeanAbsoluteError", {}, Y, Z, abs(E).mean(-1)),
        ("MeanAbsolutePercentageError", {}, Y, Z, 100 * abs(E / Y).mean(-1)),
        ("MeanSquaredLogarithmicError", {}, HOT, P, (np.log((1 + P) / (1 + HOT)) ** 2).mean(-1)),
        ("Huber", {"delta": 2}, Y, Z, np.where(abs(E) < 2, E**2 / 2, 2 * abs(E) - 2).mean(-1)),
        ("LogCosh", {}, Y, Z, np.log(np.cosh(E)).mean(-1)),
        ("LogCosh", {}, [0, 0], [1e-4, 500], [5e-9, 500 - np.log(2)]),
        ("Poisson", {}, HOT, P, (P - HOT * np.log(P)).mean(-1)),
        ("CosineSimilarity", {}, Y, Z, -(unit(Y) * unit(Z)).sum(-1)),
        ("Hinge", {}, SIGNS, Z, np.maximum(1 - SIGNS * Z, 0).mean(-1)),
        ("SquaredHinge", {}, HOT, Z, (np.maximum(1 - SIGNS * Z, 0) ** 2).mean(-1)),
        ("CategoricalHinge", {}, [[0, 1, 0], [1, 0, 0]], [[2, 1.5, 0], [3, 1, 0]], [1.5, 0]),
        ("KLDivergence", {}, P[::-1], P, (P[::-1] * np.log(P[::-1] / P)).sum(-1)),
        ("KLDivergence", {}, HOT, P, -np.log(P[HOT == 1])),
        ("BinaryCrossentropy", {}, HOT, P, binary(HOT, P)),
        ("BinaryCrossentropy", {"label_smoothing": 0.2}, HOT, P, binary(HOT * 0.8 + 0.1, P)),
        ("BinaryCrossentropy", {"from_logits": True}, HOT, Z, binary(HOT, 1 / (1 + np.exp(-Z)))),
        ("CategoricalCrossentropy", {}, HOT, 2 * P, -np.log(P[HOT == 1])),
        (
            "CategoricalCrossentropy",
            {"from_logits": True, "label_smoothing": 0.3},
            HOT,
            Z,
            -((HOT * 0.7 + 0.1) * np.log(P)).sum(-1),
        ),
        ("SparseCategoricalCrossentropy", {}, CLASSES[:, None], P, -np.log(P[HOT == 1])),
        ("SparseCategoricalCrossentropy", {"from_logits": True}, CLASSES, Z, -np.log(P[HOT == 1])),
    ],
)
@on_cpu_and_webgl
def test_losses_follow_the_formula(backend, kind, settings, y_true, y_pred, expected):
    loss = tx.jit(getattr(losses, kind)(**settings, reduction="none"))
    assert_allclose(loss(np.asarray(y_true), np.asarray(y_pred)), expected, rtol=3e-5)


def test_reductions_and_weights():
    weights, each = np.arange(6.0), (E**2).mean(-1)
    assert_allclose(losses.MeanSquaredError()(Y, Z, weights), each @ weights / 6, rtol=1e-6)
    assert_allclose(losses.MeanSquaredError(reduction="sum")(Y, Z, 2), 2 * each.sum(), rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "y_true", "logits", "value", "gradient"),
    [
        ("CategoricalCrossentropy", [[0, 1, 0]], [[1e4, -1e4, -np.inf]], 2e4, [[1, -1, 0]]),
        ("SparseCategoricalCrossentropy", [1], [[1e4, -1e4, -np.inf]], 2e4, [[1, -1, 0]]),
        ("BinaryCrossentropy", [[0, 1]], [[1e4, 0]], (1e4 + np.log(2)) / 2, [[0.5, -0.25]]),
    ],
)
@on_cpu_and_webgl
def test_cross_entropy_is_exact_for_extreme_logits(backend, kind, y_true, logits, value, gradient):
    loss = getattr(losses, kind)(from_logits=True)
    got = tx.value_and_grad(lambda z: loss(y_true, z))(np.array(logits))
    assert_allclose(got[0], value, rtol=1e-6)
    assert_allclose(got[1], gradient, atol=1e-6)


@pytest.mark.parametrize(
    "kind", ["BinaryCrossentropy", "CategoricalCrossentropy", "KLDivergence", "CosineSimilarity"]
)
def test_certain_and_empty_predictions_give_finite_gradients(kind):
    labels, predictions = [[1, 0], [1, 0], [1, 0]], np.array([[0.0, 1], [1, 0], [0, 0]])
    value, gradient = tx.value_and_grad(lambda p: getattr(losses, kind)()(labels, p))(predictions)
    assert np.isfinite(value.numpy()) and np.isfinite(gradient.numpy()).all()


@pytest.mark.parametrize(
    ("loss", "y_true", "y_pred", "message"),
    [
        (losses.MeanSquaredError(), Y[:, 0], Z, r"shape \(6, 3\), got \(6,\)"),
        (losses.MeanSquaredError(), Y[:1], Z, "shape"),
        (losses.MeanSquaredError(), Y * np.nan, Z, "finite"),
        (losses.CategoricalCrossentropy(), CLASSES, P, "use sparse_categorical_crossentropy"),
        (losses.CategoricalCrossentropy(), HOT[:, :1], P[:, :1], "use binary_crossentropy"),
        (losses.SparseCategoricalCrossentropy(), HOT, P, "one-hot"),
        (losses.SparseCategoricalCrossentropy(), CLASSES + 1, P, r"0 to 2, got 3 at \[1\]"),
        (losses.SparseCategoricalCrossentropy(), CLASSES - 1, P, "got -1"),
        (losses.SparseCategoricalCrossentropy(), CLASSES / 2, P, "whole numbers"),
        (losses.BinaryCrossentropy(), SIGNS, P, "between 0 and 1"),
        (losses.Hinge(), 2 * HOT, Z, "-1 or 1"),
    ],
)
def test_wrong_labels_are_named(loss, y_true, y_pred, message):
    with pytest.raises(ValueError, match=message):
        loss(y_true, y_pred)


@on_cpu_and_webgl
def test_a_class_number_that_only_the_device_sees_cannot_pass_for_right(backend):
    loss = tx.jit(losses.SparseCategoricalCrossentropy(reduction="none"))
    assert np.isnan(loss(np.array([-1, 0, 2, 3]), P[:4]).numpy()).tolist() == [1, 0, 0, 1]


SCORES = [[0.1, 0.6, 0.3], [0.5, 0.2, 0.3], [0.2, 0.2, 0.2], [0.7, 0.2, 0.1]]
YES, GUESSES = [1, 1, 1, 0, 0], [[0.9], [0.4], [0.3], [0.6], [0.1]]


@pytest.mark.parametrize(
    ("metric", "y_true", "y_pred", "expected"),
    [
        (metrics.SparseCategoricalAccuracy(), [1, 2, 2, 2], SCORES, 1 / 4),
        (metrics.CategoricalAccuracy(), np.eye(3)[[1, 0, 2, 2]], SCORES, 2 / 4),
        (metrics.SparseTopKCategoricalAccuracy(2), [1, 2, 2, 2], SCORES, 2 / 4),
        (metrics.TopKCategoricalAccuracy(2), np.eye(3)[[1, 2, 1, 2]], SCORES, 3 / 4),
        (metrics.BinaryAccuracy(), YES, GUESSES, 2 / 5),
        (metrics.BinaryAccuracy(0.2), YES, GUESSES, 4 / 5),
        (metrics.Precision(), YES, GUESSES, 1 / 2),
        (metrics.Precision(0.95), YES, GUESSES, 0),
        (metrics.Recall(), YES, GUESSES, 1 / 3),
        (metrics.CosineSimilarity(), [[1, 0]], [[3, 4]], 0.6),
    ],
)
@on_cpu_and_webgl
def test_metrics(backend, metric, y_true, y_pred, expected):
    assert float(metric(y_true, y_pred)) == pytest.approx(expected)
