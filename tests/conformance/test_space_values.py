"""What the spaces of the kernels that move and pick elements are made from, and judged by."""

import itertools

import numpy as np
import pytest

from texelflow.kernels.random import Multinomial
from texelflow.kernels.sort import TopK
from texelflow_conformance._entries.factors import picks, terms
from texelflow_conformance._entries.random import _multinomial, _Quantiles
from texelflow_conformance._entries.sort import _AnyOrder
from texelflow_conformance._maker import Maker, PooledMaker
from texelflow_conformance._one_of import OneOf, settled


@pytest.fixture
def make():
    return Maker(np.random.default_rng(0), False)


def test_two_classes_of_values_settle_independently():
    points = [settled({"n": n, "a": OneOf(0, 1), "b": OneOf(0, 1)}) for n in range(40)]
    assert {(p["a"], p["b"]) for p in points} == set(itertools.product((0, 1), repeat=2))
    assert [p["n"] for p in points] == list(range(40))


@pytest.mark.parametrize(
    ("order", "holds"),
    [
        ("random", lambda x: x.max() == 99 and (np.diff(x) < 0).any()),
        ("sorted", lambda x: (np.diff(x) >= 0).all()),
        ("descending", lambda x: (np.diff(x) <= 0).all()),
        ("distinct", lambda x: len(set(x)) == len(x)),
        ("run", lambda x: (np.diff(x) == 1).all()),
        ("ends", lambda x: x[-1] - x[0] == len(x) - 1 and (np.diff(x) != 1).any()),
        ("same", lambda x: len(set(x)) == 1),
    ],
)
def test_indices_come_in_the_order_asked_for(make, order, holds):
    x = picks(make, order, 100, 60)
    assert holds(x) and x.min() >= 0 and x.max() < 100


def test_pooled_values_follow_the_seed_and_leave_the_pool_alone():
    def drawn(seed):
        make = PooledMaker(np.random.default_rng(seed), False)
        return np.stack([make.spiked(40, 50), make.floats(40, 50, low=3, high=4)])

    np.testing.assert_array_equal(drawn(0), drawn(0))
    assert (drawn(0) != drawn(1)).mean() > 0.99
    spiked, plain = drawn(0)
    assert np.isfinite(spiked).sum() == spiked.size - 3
    assert 3 <= plain.min() < 3.01 and 3.99 < plain.max() <= 4


def test_terms_add_up_exactly_in_float32(make):
    x = np.abs(terms(make, "float32", 50000, 50000))
    assert x.min() > 0 and np.array_equal(x.cumsum(), x.cumsum(dtype=float))


def test_an_unsorted_top_k_may_have_any_order_but_no_other_elements():
    def objection(values, indices):
        x = np.float32([1, 5, 3, 3])
        return _AnyOrder().objection(TopK(2, False), [x], [np.float32(values), np.int32(indices)])

    assert objection([5, 3], [1, 2]) is None and objection([3, 5], [2, 1]) is None
    assert "indices" in objection([5, 3], [1, 3])
    assert "values" in objection([3, 5], [1, 2])


def test_one_sample_of_a_neighbouring_class_is_refused(make):
    k, logits = Multinomial(50, 1), make.floats(2, 9)
    samples = _multinomial(k, logits)
    assert _Quantiles().objection(k, [logits], [samples]) is None
    samples[1, 7] += 1 if samples[1, 7] < 8 else -1
    assert "at [1, 7]" in _Quantiles().objection(k, [logits], [samples])
