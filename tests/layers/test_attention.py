"""Attention layers against numpy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow import layers as L

RANDOM = np.random.default_rng(0)
Q, V, K = (RANDOM.normal(size=shape) for shape in ((2, 4, 3), (2, 5, 2), (2, 5, 3)))


def randomized(layer, *inputs, **options):
    layer(*inputs, **options)
    layer.set_weights([RANDOM.uniform(-1, 1, weight.shape) for weight in layer.weights])
    return layer


def softmax(scores, allowed=True, axis=-1):
    weights = np.exp(scores) * allowed
    return weights / np.maximum(weights.sum(axis, keepdims=True), 1e-30)


def heads(layer, query, value, key, allowed=True):
    """The output and the scores, which are zero for a query that may attend to nothing."""
    *pairs, (out, out_bias) = zip(*[iter(layer.get_weights())] * 2, strict=True)
    q, k, v = (
        np.einsum("ntf,fhd->nhtd", x, w) + b[:, None]
        for x, (w, b) in zip((query, key, value), pairs, strict=True)
    )
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = softmax(q @ k.mT / np.sqrt(q.shape[-1]), allowed)
    return np.einsum("nhtd,hdf->ntf", scores @ v, out) + out_bias, scores


def close(got, want):
    assert_allclose(got, want, rtol=1e-4, atol=1e-5)


@on_cpu_and_webgl
@pytest.mark.parametrize(
    "make", [(L.MultiHeadAttention, 2, 3, 4), (L.GroupQueryAttention, 3, 4, 2)]
)
def test_heads_with_masks(backend, make):
    layer = randomized(make[0](*make[1:]), Q, V, K)
    pairs, real = RANDOM.random((2, 4, 5)) < 0.7, np.arange(5) < [[3], [5]]
    pairs[..., 0] = True
    allowed = (pairs & real[:, None] & np.tri(4, 5, dtype=bool))[:, None]
    masks = {"attention_mask": pairs, "value_mask": real, "use_causal_mask": True}
    close(layer(query=Q, value=V, key=K), heads(layer, Q, V, K)[0])
    close(tx.jit(lambda q: layer(q, V, K, **masks))(Q), heads(layer, Q, V, K, allowed)[0])
    both = layer(Q, V, K, **masks, return_attention_scores=True)
    for got, want in zip(both, heads(layer, Q, V, K, allowed), strict=True):
        close(got, want)


def test_weights_have_the_names_and_shapes_of_keras():
    (layer := L.MultiHeadAttention(2, 3, 4, name="a"))(Q, V)
    assert [(w.name, w.shape) for w in layer.weights[::2]] == [
        ("a/query/kernel", (3, 2, 3)),
        ("a/key/kernel", (2, 2, 3)),
        ("a/value/kernel", (2, 2, 4)),
        ("a/attention_output/kernel", (2, 4, 3)),
    ]
    (wide := L.MultiHeadAttention(8, 16))(np.ones((1, 1, 64)), np.ones((1, 1, 64)))
    assert wide.query_kernel.numpy().var() == pytest.approx(2 / (64 + 128), rel=0.1)


@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_a_padded_query_gets_what_keras_gives_it(dropout):
    x = L.Embedding(3, 3, mask_zero=True, embeddings_initializer="normal")([[1, 2, 0]])
    layer = randomized(L.MultiHeadAttention(2, 3, dropout=dropout), x, x)
    y, values = layer(x, x), x.numpy()
    close(y[:, :2], heads(layer, *[values[:, :2]] * 3)[0])
    layer.query_kernel.assign(0 * layer.query_kernel)
    layer.query_bias.assign(0 * layer.query_bias)
    close(y[:, 2], heads(layer, values, values, values, not dropout)[0][:, 2])
    close(L.GlobalAveragePooling1D()(y), y[:, :2].mean(1))


def test_attention_along_chosen_axes_and_in_a_window():
    x = RANDOM.normal(size=(2, 3, 4, 3))
    rows = randomized(L.MultiHeadAttention(2, 2, attention_axes=2, sliding_window=2), x, x)
    near = np.abs(np.arange(4) - np.arange(4)[:, None]) < 2
    close(rows(x, x), heads(rows, *[x.reshape(6, 4, 3)] * 3, near)[0].reshape(x.shape))
    everywhere = randomized(L.MultiHeadAttention(2, 2), x, x)
    y, scores = everywhere(x, x, return_attention_scores=True)
    want = heads(everywhere, *[x.reshape(2, 12, 3)] * 3)
    close(y, want[0].reshape(x.shape))
    close(scores, want[1].reshape(2, 2, 3, 4, 3, 4))


def test_dropout_acts_on_the_weights_in_training():
    query, value = np.zeros((1, 500, 1)), np.ones((1, 4, 1))
    layer = L.Attention(dropout=0.5)
    assert set(layer([query, value], training=True).numpy().ravel()) == {0, 0.5, 1, 1.5, 2}
    layer = randomized(L.MultiHeadAttention(1, 2, dropout=0.5), Q, V)
    assert not np.allclose(layer(Q, V, training=True), layer(Q, V))


def test_one_head():
    real, sums = [np.arange(4) < [[4], [2]], np.arange(5) < [[3], [5]]], Q[:, :, None] + K[:, None]
    for layer, scores in [
        (L.Attention(True), lambda s: Q @ K.mT * s),
        (L.Attention(True, "concat"), lambda s, w: np.tanh(s * sums).sum(-1) * w),
        (L.AdditiveAttention(), lambda s: np.tanh(sums) @ s),
    ]:
        randomized(layer, [Q, V, K])
        weights = softmax(scores(*layer.get_weights()), real[1][:, None] * np.tri(4, 5))
        close(layer([Q, V, K], real, use_causal_mask=True), weights @ V * real[0][..., None])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda layer: layer(Q), r"layer\(x, x\)"),
        (lambda layer: layer(Q, V, Q), "a key for each value"),
        (lambda layer: layer(Q, V, attention_mask=np.ones((2, 5))), r"\(batch, 4, 5\)"),
        (lambda layer: (layer(Q, V), layer(V, V)), "needs 3 features"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises((ValueError, TypeError), match=message):
        action(L.MultiHeadAttention(1, 2))
