import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow_conformance import cases, run_case

EVERYTHING = {"return_index": True, "return_inverse": True, "return_counts": True}

BOXES = [[0, 0, 1, 1], [0, 0, 1, 0.75], [3, 3, 2, 2]]
SCORES = [0.5, 0.75, 0.25]
SPLITS = [0, 2, 2, 3]


def lists(tensors):
    return [x.tolist() for x in tensors]


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_unique_matches_numpy(axis):
    x = np.random.default_rng(0).integers(-1, 2, (12, 2)).astype(np.float32)
    found, expected = (module.unique(x, **EVERYTHING, axis=axis) for module in (tx, np))
    for got, want in zip(found, expected, strict=True):
        assert_array_equal(got, want)


def test_unique_orders():
    assert tx.unique([3, 1, 3, 2], sorted=False).tolist() == [3, 1, 2]
    assert tx.unique(["b", "a", "b"]).tolist() == [b"a", b"b"]
    assert_array_equal(tx.unique([np.nan, 1, np.nan]), [1, np.nan])
    assert lists(tx.unique([], **EVERYTHING)) == [[]] * 4


def test_masks_of_computed_values(backend):
    x = np.array([[[0, 2], [np.nan, 0]], [[0, 0], [5, -1]]], np.float32)
    computed = tx.tensor(x) * 1
    assert_array_equal(tx.argwhere(computed), np.argwhere(x))
    assert lists(tx.nonzero(computed)) == lists(np.nonzero(x))
    assert_array_equal(tx.boolean_mask(x, computed > 0), x[x > 0])
    assert_array_equal(tx.boolean_mask(x, [False, True], axis=1), x[:, 1:])
    assert tx.boolean_mask(x, [False, False]).shape == (0, 2, 2)
    with pytest.raises(ValueError, match="does not fit"):
        tx.boolean_mask(x, [True])


def test_set_difference_and_broadcast_args():
    assert tx.setdiff1d([5, 1, 5, 2], [2.0]).tolist() == [1, 5]
    assert tx.setdiff1d(["c", "a", "b"], ["a"], assume_unique=True).tolist() == [b"c", b"b"]
    assert tx.broadcast_args([], [2, 1]).tolist() == [2, 1]


def test_suppression():
    assert tx.non_max_suppression(BOXES, SCORES, tx.tensor(3)).tolist() == [1, 2]
    padded = tx.non_max_suppression_padded(BOXES, SCORES, 3, pad_to_max_output_size=True)
    assert lists(padded) == [[1, 2, 0], 2]
    indices, scores = tx.non_max_suppression_with_scores(BOXES, SCORES, 3, 1, soft_nms_sigma=0.5)
    assert indices.tolist() == [1, 0, 2]
    assert_allclose(scores, [0.75, 0.5 * np.exp(-(0.75**2)), 0.25], rtol=1e-6)


def test_ragged_ops():
    [splits], values = tx.ragged_gather([SPLITS], [1, 2, 3], [2, 0])
    assert lists([splits, values]) == [[0, 1, 3], [3, 1, 2]]
    assert tx.ragged_tensor_to_tensor(-1, values, 0, [splits]).tolist() == [[3, 0], [1, 2]]
    assert lists(tx.ragged_range(0, [1, 0], 0.5)) == [[0, 2, 2], [0, 0.5]]


def test_sparse_ops():
    filled = tx.sparse_fill_empty_rows([[1, 1]], [2.5], [2, 2], 7)
    assert lists(filled) == [[[0, 0], [1, 1]], [7, 2.5], [True, False], [1]]
    assert lists(tx.sparse_reshape([[1, 1]], [2, 3], [-1])) == [[[4]], [6]]
    assert tx.sparse_segment_sum([1, 2], [0, 1], [1, 1]).tolist() == [0, 3]
    assert tx.sparse_segment_mean([1, 2], [0, 1], [1, 1]).tolist() == [0, 1.5]


def test_a_string_is_hashed_to_its_bucket():
    pytest.importorskip("farmhash")
    assert tx.string_to_hash_bucket_fast(["a"], 1000).tolist() == [939]


def test_string_ops():
    _, tokens, shape = tx.string_split(tx.regex_replace(["a, b!", "c"], "[[|||,!]", ""))
    assert lists([tokens, shape]) == [[b"a", b"b", b"c"], [2, 2]]
    grams = tx.string_ngrams(tokens, [0, 2, 3], 2, "_", preserve_short_sequences=True)
    assert lists(grams) == [[b"a_b", b"c"], [0, 1, 2]]


def test_hashing_without_its_extra_is_skipped(monkeypatch):
    monkeypatch.setitem(sys.modules, "farmhash", None)
    with pytest.raises(tx.MissingExtraError, match=r"texelflow\[strings\]"):
        tx.string_to_hash_bucket_fast(["a"], 2)
    result = run_case(next(cases(["StringToHashBucketFast"])), "cpu")
    assert (result.status, result.ok) == ("skipped", True)


LINEAR = {
    "unique": lambda x: tx.unique(x),
    "boolean_mask": lambda x: tx.boolean_mask(x, [True, False, True]),
    "scores": lambda x: tx.non_max_suppression_with_scores(BOXES, x[:, 0], 3)[1],
    "ragged_gather": lambda x: tx.ragged_gather([SPLITS], x, [0, 2, 0])[1],
    "ragged_range": lambda x: tx.ragged_range(x[:, 0], 12.5, x[0, 1])[1],
    "to_tensor": lambda x: tx.ragged_tensor_to_tensor([4, 1, 2], x, x[1], [SPLITS]),
    "fill_rows": lambda x: tx.sparse_fill_empty_rows([[3], [1]], x[0], [4], x[2, 0])[1],
    "segment_sum": lambda x: tx.sparse_segment_sum(x, [2, 2, 0], [0, 2, 2]),
    "segment_mean": lambda x: tx.sparse_segment_mean(x, [2, 2, 0], [0, 2, 2]),
}


@pytest.mark.parametrize("name", LINEAR)
def test_gradients_match_differences(name, backend):
    f, x = LINEAR[name], np.array([[4, 2], [6, 1], [3, 5]], np.float32)
    y, pullback = tx.vjp(f, x)
    dy = np.arange(1, y.size + 1, dtype=np.float32).reshape(y.shape)
    with tx.backend("cpu"):
        nudges = np.eye(6).reshape(6, 3, 2) / 64
        expected = [64 * ((f(tx.tensor(x + h)).numpy() - y.numpy()) * dy).sum() for h in nudges]
    assert_allclose(pullback(dy)[0].reshape(-1), expected, rtol=1e-6)


def test_a_repeated_value_sends_its_gradient_to_its_first_place():
    x = tx.tensor([7.0, 3.0, 7.0])
    assert tx.grad(lambda x: tx.sum(tx.unique(x) * [1, 2]))(x).tolist() == [2, 1, 0]
