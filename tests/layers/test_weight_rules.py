"""Initializers, regularizers and constraints."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow import constraints, initializers, regularizers
from texelflow.layers._parts.configs import serialized


@pytest.mark.parametrize(
    ("initializer", "mean", "variance", "reach"),
    [
        ("glorot_uniform", 0, 2 / 1350, 3**0.5),
        ("glorotNormal", 0, 2 / 1350, 2.28),
        ("he_uniform", 0, 2 / 450, 3**0.5),
        ("HeNormal", 0, 2 / 450, 2.28),
        ("lecun_uniform", 0, 1 / 450, 3**0.5),
        ("LeCunNormal", 0, 1 / 450, 2.28),
        (initializers.VarianceScaling(3, "fan_out", "untruncated_normal"), 0, 3 / 900, 6),
        (initializers.RandomUniform(1, 3), 2, 1 / 3, 3**0.5),
        (initializers.RandomNormal(1, 2), 1, 4, 6),
        (initializers.TruncatedNormal(1, 2), 1, 4 * 0.7737, 2.28),
    ],
)
def test_distributions(initializer, mean, variance, reach):
    tx.set_seed(0)
    values = initializers.get(serialized(initializers.get(initializer)))((3, 3, 50, 100)).numpy()
    standard = (values - mean) / variance**0.5
    assert abs(standard.mean()) < 0.02 and standard.var() == pytest.approx(1, abs=0.02)
    assert 0.5 * reach < abs(standard).max() < reach + 1e-4


@pytest.mark.parametrize("shape", [(6, 4), (4, 6), (2, 3, 4)])
def test_orthogonal(shape):
    matrix = initializers.Orthogonal(2)(shape).numpy().reshape(-1, shape[-1])
    assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-6)


def test_fixed_values():
    assert_array_equal(initializers.Identity(2)((2, 3)), [[2, 0, 0], [0, 2, 0]])
    assert_array_equal(initializers.Constant([1, 2])((2, 2)), [[1, 2], [1, 2]])


def test_seeds_give_the_same_weights_on_every_backend(backend):
    def two_draws():
        tx.set_seed(5)
        return [initializers.HeNormal()((4, 4)).numpy() for _ in range(2)]

    first, second = two_draws()
    with tx.backend("cpu"):
        assert_array_equal(two_draws(), [first, second])
    assert (first != second).all()
    assert_array_equal(*(initializers.HeNormal(seed=1)((4, 4)) for _ in range(2)))


@pytest.mark.parametrize(
    ("regularizer", "want"),
    [
        ("l1", 0.07),
        (regularizers.L2(2), 50),
        ("l1_l2", 0.32),
        ({"class_name": "L2", "config": {"l2": 1}}, 25),
        (regularizers.L1L2(), 0),
    ],
)
def test_regularizers(regularizer, want):
    reloaded = regularizers.get(serialized(regularizers.get(regularizer)))
    assert float(reloaded([3.0, -4.0])) == pytest.approx(want)


@pytest.mark.parametrize(
    ("constraint", "want"),
    [
        ("non_neg", [[3, 0.3], [0, 0.4]]),
        ("max_norm", [[1.2, 0.3], [-1.6, 0.4]]),
        ("unitNorm", [[0.6, 0.6], [-0.8, 0.8]]),
        (constraints.MinMaxNorm(1, 3, 0.5), [[2.4, 0.45], [-3.2, 0.6]]),
    ],
)
def test_constraints(constraint, want):
    assert_allclose(constraints.get(constraint)([[3, 0.3], [-4, 0.4]]), want, rtol=1e-5)
