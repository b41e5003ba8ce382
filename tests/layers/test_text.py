"""Layers that look tokens up, and those that learn from data through `adapt`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow import layers as L

TEXTS = ["The cat, the DOG!", "a dog's\tlife", "É the"]


def adapted(layer, data=TEXTS):
    layer.adapt(data)
    return layer


def test_words_are_numbered_by_frequency_and_then_backwards():
    layer = adapted(L.TextVectorization())
    assert layer.get_vocabulary() == ["", "[UNK]", "the", "É", "life", "dogs", "dog", "cat", "a"]
    assert layer(["the bird. DOG", ""]).tolist() == [[2, 1, 6], [0, 0, 0]]
    assert layer([["a"], ["cat É é"]]).tolist() == [[8, 0, 0], [7, 3, 1]]
    assert layer("a cat").tolist() == [8, 7]
    short = adapted(L.TextVectorization(4, output_sequence_length=2))
    assert short(["É cat the", "the"]).tolist() == [[3, 1], [2, 0]] and short.vocabulary_size() == 4


@pytest.mark.parametrize(
    ("settings", "tokens"),
    [
        ({"standardize": None}, ["A,", "b", "c"]),
        ({"standardize": np.char.upper, "split": lambda s: s.split(",")}, ["A", " B C"]),
        ({"split": "character"}, ["a", " ", "b", " ", "c"]),
        ({"split": None}, ["a b c"]),
        ({"ngrams": 2}, ["a", "b", "c", "a b", "b c"]),
        ({"ngrams": (3, 4)}, ["a b c"]),
    ],
)
def test_ways_to_cut_a_text(settings, tokens):
    layer = adapted(L.TextVectorization(**settings), ["A, b c"])
    assert [layer.get_vocabulary()[i] for i in layer(["A, b c"]).numpy().ravel()] == tokens


def test_one_vector_for_each_text():
    data, probe = ["a a b", "a"], ["a a c", "b"]
    for mode, want in {
        "count": [[1, 2, 0], [0, 0, 1]],
        "multi_hot": [[1, 1, 0], [0, 0, 1]],
    }.items():
        assert adapted(L.TextVectorization(output_mode=mode), data)(probe).tolist() == want
    layer = adapted(L.TextVectorization(4, output_mode="tf_idf", pad_to_max_tokens=True), data)
    a, b = np.log(1 + 2 / 3), np.log(2)
    for version in (layer, L.TextVectorization.from_config(layer.get_config())):
        assert_allclose(version(probe), [[(a + b) / 2, 2 * a, 0, 0], [0, 0, b, 0]], rtol=1e-6)


def test_lookups(tmp_path):
    (tmp_path / "words").write_bytes(b"\xef\xbb\xbfred\r\ngreen\r\n")
    words = L.StringLookup(mask_token="", vocabulary=tmp_path / "words")
    assert words([["green", "", "blue", "red"]]).tolist() == [[3, 0, 1, 2]]
    back = L.StringLookup(mask_token="", vocabulary=words.get_vocabulary(), invert=True)
    assert back([3, 0, 9]).tolist() == [b"green", b"", b"[UNK]"]
    numbers = L.IntegerLookup(num_oov_indices=2, vocabulary=[70, 30])
    assert numbers([30, 70, 4, 5]).tolist() == [3, 2, 0, 1]
    hot = adapted(L.IntegerLookup(output_mode="one_hot"), np.array([5, 9, 9]))
    assert hot([[5], [1]]).tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: L.TextVectorization()(["a"]), "call adapt"),
        (lambda: L.TextVectorization(vocabulary=["a"])([["a", "b"]]), "one string for each"),
        (
            lambda: tx.Sequential([adapted(L.TextVectorization())]).predict(TEXTS, 1),
            "from batch to",
        ),
        (lambda: L.StringLookup(vocabulary=["a", "a"]), "repeats"),
        (lambda: L.StringLookup(num_oov_indices=0, vocabulary=["a"])(["b"]), "not know 'b'"),
        (lambda: L.StringLookup.from_config({"vocabulary": "words.txt"}), "name of a file"),
        (lambda: L.Normalization().adapt([[1.0], [np.nan]]), "NaN"),
        (lambda: L.Normalization().adapt(iter([])), "no data"),
        (lambda: L.Normalization(mean=0, variance=1).adapt([[1.0]]), "cannot adapt"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()


@pytest.mark.parametrize("start", [[L.Input((1,), dtype="string")], []], ids=["input", "deferred"])
def test_a_model_on_text_trains_saves_and_pickles(start, tmp_path):
    x, y = np.array([["good fine"], ["bad"], ["so good"], ["bad poor stuff"]]), [1, 0, 1, 0]
    tx.set_seed(0)
    rest = [L.Embedding(9, 4, mask_zero=True), L.GlobalAveragePooling1D(), L.Dense(1, "sigmoid")]
    model = tx.Sequential([*start, adapted(L.TextVectorization(), x), *rest])
    model.compile(tx.optimizers.Adam(0.2), "binary_crossentropy")
    model.fit(x, y, epochs=10, verbose=0)
    assert model._trains_under_jit
    assert_array_equal(model.predict(x.ravel().tolist()).round().ravel(), y)
    with pytest.warns(match="TextVectorization, which it lacks|padd"):
        model.save(tmp_path)
        loaded = tx.load_model(tmp_path)
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        assert_allclose(copy.predict(x, batch_size=1), model.predict(x), rtol=1e-5)


@pytest.mark.parametrize(("axis", "others"), [(-1, (0, 1)), ((1, 2), 0), (None, None)])
def test_normalization_adapts_to_an_array_or_to_batches(axis, others):
    x = np.random.default_rng(0).normal(1e4, [1, 2, 3], (10, 2, 3)).astype(np.float32)
    want = (x - x.mean(others, float)) / x.std(others, float)
    for data in (x, tx.tensor(x), x.tolist(), [(x[:3], None), (x[3:], None)], iter([x[:7], x[7:]])):
        assert_allclose(adapted(L.Normalization(axis), data)(x), want, atol=2e-3)
    assert_allclose(adapted(L.Normalization(axis, invert=True), x)(want), x, rtol=1e-6)


def test_adapting_reaches_a_model_that_has_run():
    model = tx.Sequential(
        [L.Input((1,)), scale := L.Normalization(), bins := L.Discretization(None, 2)]
    )
    bins.adapt([-1.0, 1.0])
    assert model.predict([[1.0], [3.0]]).tolist() == [[1], [1]]
    scale.adapt([1.0, 3.0])
    assert model.predict([[1.0], [3.0]]).tolist() == [[0], [1]] and not model.trainable_weights
    bins.adapt([2.0, 4.0])
    assert model.predict([[1.0], [3.0]]).tolist() == [[0], [0]]
