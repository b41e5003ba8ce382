"""The values of layers that Keras has and TensorFlow.js lacks, or computes otherwise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow import layers as L
from texelflow.layers._layer import DIALECT

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 6, 4)).astype(np.float32)
VOLUME = RANDOM.normal(size=(2, 3, 4, 3, 2)).astype(np.float32)
IMAGE = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-3)


def windows(x, size):
    return np.lib.stride_tricks.sliding_window_view(x, size, 1)


def transposed(x, kernel, bias):
    y = np.zeros((2, 13, 2))
    for step in range(6):
        y[:, 2 * step : 2 * step + 3] += np.einsum("nc,kfc->nkf", x[:, step], kernel)
    return y + bias


def depthwise(x, kernel, bias=0):
    return np.einsum("ntck,kcm->ntcm", windows(x, 3), kernel).reshape(2, 4, -1) + bias


@pytest.mark.parametrize(
    ("layer", "x", "want"),
    [
        (L.Conv1DTranspose(2, 3, 2), X, transposed),
        (L.DepthwiseConv1D(3, depth_multiplier=2), X, depthwise),
        (L.SeparableConv1D(2, 3), X, lambda x, d, p, b: depthwise(x, d) @ p[0] + b),
        (L.EinsumDense("...x,xy->...y", 3, None, "y"), X, lambda x, w, b: x @ w + b),
        (L.EinsumDense("ab...,bc->ac...", 3, None, "c"), X, lambda x, w, b: w.T @ x + b),
        (L.EinsumDense("abc,bcd->abd", (None, 3)), X, lambda x, w: (x[:, :, None] @ w)[:, :, 0]),
        (
            L.GroupNormalization(2),
            X,
            lambda x, g, b: standardized(x.reshape(2, 6, 2, 2), (1, 3)).reshape(x.shape) * g + b,
        ),
        (L.GroupNormalization(-1, 1, center=False, scale=False), X, lambda x: standardized(x, 2)),
        (
            L.RMSNormalization(),
            X,
            lambda x, s: x * s / np.sqrt((x**2).mean(2, keepdims=True) + 1e-6),
        ),
        (L.UnitNormalization(1), X, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True)),
        (L.ZeroPadding1D((1, 2)), X, lambda x: np.pad(x, [(0, 0), (1, 2), (0, 0)])),
        (
            L.ZeroPadding3D((1, 0, 2)),
            VOLUME,
            lambda x: np.pad(x, [(n, n) for n in (0, 1, 0, 2, 0)]),
        ),
        (L.Cropping1D(), X, lambda x: x[:, 1:-1]),
        (L.Cropping3D((0, (1, 2), 1)), VOLUME, lambda x: x[:, :, 1:2, 1:2]),
        (L.UpSampling1D(3), X, lambda x: x.repeat(3, 1)),
        (L.UpSampling3D((1, 2, 3)), VOLUME, lambda x: x.repeat(2, 2).repeat(3, 3)),
        (L.GlobalMaxPooling3D(), VOLUME, lambda x: x.max((1, 2, 3))),
        (L.GlobalAveragePooling3D(), VOLUME, lambda x: x.mean((1, 2, 3))),
        (L.Subtract(), [X, X[::-1]], lambda x: x[0] - x[1]),
        (L.LeakyReLU(negative_slope=0.1), X, lambda x: np.maximum(x, x / 10)),
        (L.Discretization([-1, X.flat[0]]), X, lambda x: np.digitize(x, [-1, x.flat[0]])),
        (L.Activation("hard_swish"), 3 * X, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
        (L.Activation("soft_shrink"), X, lambda x: np.sign(x) * np.maximum(abs(x) - 0.5, 0)),
        (L.Activation("glu"), X, lambda x: x[..., :2] / (1 + np.exp(-x[..., 2:]))),
    ],
    ids=lambda item: type(item).__name__ if isinstance(item, L.Layer) else "",
)
def test_values(layer, x, want):
    layer(x)
    layer.set_weights([RANDOM.normal(size=weight.shape) for weight in layer.weights])
    assert_allclose(layer(x), want(x, *layer.get_weights()), rtol=1e-4, atol=1e-5)


@on_cpu_and_webgl
@pytest.mark.parametrize(
    ("layer", "want"),
    [
        (L.RandomRotation((0.25, 0.25)), np.rot90(IMAGE, 1, (1, 2))),
        (L.RandomTranslation((0.25, 0.25), 0, fill_mode="wrap"), np.roll(IMAGE, 1, 1)),
        (L.RandomZoom((-0.5, -0.5)), 3.75 + IMAGE / 2),
        (L.RandomBrightness((0.25, 0.25), (0, 16)), np.minimum(IMAGE + 4, 16)),
        (L.RandomContrast((0.0, 0.0)), IMAGE),
    ],
    ids=["rotation", "translation", "zoom", "brightness", "contrast"],
)
def test_an_augmentation_with_one_choice(backend, layer, want):
    assert_allclose(tx.jit(lambda x: layer(x, training=True))(IMAGE), want, atol=1e-4)
    assert_array_equal(layer(IMAGE), IMAGE)


def test_augmentations_draw_for_each_image_and_each_call():
    tx.set_seed(0)
    images = IMAGE.repeat(200, 0)
    assert set(L.RandomFlip()(images, training=True).numpy()[:, 0, 0, 0]) == {0, 3, 12, 15}
    assert set(L.RandomFlip("horizontal")(images, training=True).numpy()[:, 0, 0, 0]) == {0, 3}
    gains = (
        L.RandomContrast(0.5, (-99, 99))(images, training=True).numpy().std((1, 2)) / IMAGE.std()
    )
    assert 0.5 <= gains.min() < 0.55 and 1.45 < gains.max() <= 1.5
    slanted = L.RandomShear(0.5, fill_mode="nearest")(images, training=True).numpy()
    assert_allclose(slanted[:, 0], images[:, 0], atol=1e-5)
    assert np.ptp(slanted[:, 3, 1]) > 2
    kept = L.SpatialDropout2D(0.5)(np.ones((20, 2, 2, 3)), training=True).numpy()
    assert set(kept.sum((1, 2)).ravel()) == {0, 8}
    cropper = L.RandomCrop(3, 2)
    crop = tx.jit(lambda x: cropper(x, training=True))
    crops = {tuple(crop(IMAGE[0]).numpy().ravel()) for _ in range(60)}
    assert crops == {
        tuple(IMAGE[0, i : i + 3, j : j + 2].ravel()) for i in (0, 1) for j in (0, 1, 2)
    }
    assert_array_equal(L.RandomCrop(4, 2)(IMAGE), IMAGE[:, :, 1:3])


def as_in_keras_3(layer):
    made = type(layer).from_config(layer.get_config() | {DIALECT: "keras3"})
    return type(made).from_config(made.get_config())


def test_the_dialect_of_keras_3():
    a, b = (L.Masking()(np.float32(x)[None, :, None]) for x in ([2, 3, 0, 0], [-4, 0, -5, 0]))
    for layer, values in [
        (L.Add(), [-2, 3, -5, 0]),
        (L.Multiply(), [-8, 3, -5, 0]),
        (L.Maximum(), [2, 3, -5, 0]),
    ]:
        y = as_in_keras_3(layer)([a, b])
        assert (y.ravel().tolist(), y._mask.tolist()) == (values, [[1, 1, 1, 0]])
    assert as_in_keras_3(L.Add())([a, b * 1])._mask is None
    (norm := as_in_keras_3(L.BatchNormalization(momentum=0.0)))(a, training=True)
    assert (float(norm.moving_mean), float(norm.moving_variance)) == (2.5, 0.25)
    grown = as_in_keras_3(L.UpSampling2D((1, 2), interpolation="bilinear"))(IMAGE[:, :1, :2])
    assert grown.ravel().tolist() == [0, 0.25, 0.75, 1]
    assert as_in_keras_3(L.CenterCrop(1, 3))(IMAGE).ravel().tolist() == [4, 5, 6]
    stack = as_in_keras_3(L.StackedRNNCells([L.GRUCell(2), L.LSTMCell(3)]))
    assert [y.shape[1] for y in L.RNN(stack, return_state=True)(X)] == [3, 2, 3, 3]


def test_a_masked_average_leaves_out_the_padding_unless_it_was_saved_otherwise(tmp_path):
    x = np.float32([[2, 4, 0], [0, 0, 0]])[..., None]
    model = tx.Sequential([L.Input((3, 1)), L.Masking(), L.GlobalAveragePooling1D(name="a")])
    with pytest.warns(match="'a' leaves out the padding"):
        model.save(tmp_path)
        assert (
            tx.load_model(tmp_path).predict(x).tolist() == model.predict(x).tolist() == [[3], [0]]
        )
    text = (tmp_path / "model.json").read_text()
    (tmp_path / "model.json").write_text(text.replace(f', "{DIALECT}": "keras3"', ""))
    with pytest.warns(match=r"\['a'\] count the padding"):
        assert tx.load_model(tmp_path).predict(x).tolist() == [[2], [0]]
