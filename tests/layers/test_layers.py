"""Layers against numpy and known values: training behaviour, and what TensorFlow.js lacks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow import layers as L

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def close(got, want, atol=1e-5):
    assert got.shape == np.shape(want)
    assert_allclose(got.numpy(), want, atol=atol, rtol=1e-5)


def randomized(layer, x):
    layer(x)
    layer.set_weights([0.5 * normal(*weight.shape) for weight in layer.weights])
    return layer.get_weights()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_dense_takes_arrays_lists_and_any_rank():
    layer, x = L.Dense(2, "relu"), normal(4, 5, 3)
    kernel, bias = randomized(layer, x)
    close(layer(x), np.maximum(x @ kernel + bias, 0))
    close(layer([[1, 0, 0]]), np.maximum(kernel[:1] + bias, 0))


def test_causal_convolution_looks_only_back():
    layer = L.Conv1D(1, 2, padding="causal", dilation_rate=2, kernel_initializer="ones")
    close(layer(np.float32([1, 2, 4, 8]).reshape(1, 4, 1)), np.reshape([1, 2, 5, 10], (1, 4, 1)))


def test_grouped_convolution_keeps_its_groups_apart():
    layer, x = L.Conv2D(4, 1, groups=2), normal(2, 3, 3, 6)
    kernel, bias = randomized(layer, x)
    halves = [x[..., :3] @ kernel[0, 0, :, :2], x[..., 3:] @ kernel[0, 0, :, 2:]]
    close(layer(x), np.concatenate(halves, -1) + bias)


@pytest.mark.parametrize(("stride", "dilation", "extra"), [(2, 1, 1), (3, 1, 0), (1, 2, 0)])
def test_transposed_convolution_stamps_its_kernel(stride, dilation, extra):
    layer = L.Conv2DTranspose(1, 2, stride, dilation_rate=dilation, output_padding=extra)
    kernel, bias = randomized(layer, x := normal(1, 3, 3, 1))
    want = np.zeros([2 * stride + dilation + 1 + extra] * 2)
    for i, j, a, b in np.ndindex(3, 3, 2, 2):
        at = i * stride + a * dilation, j * stride + b * dilation
        want[at] += x[0, i, j, 0] * kernel[a, b, 0, 0]
    close(layer(x), want[None, ..., None] + bias)


def test_dilated_depthwise_convolution():
    layer, x = L.DepthwiseConv2D((1, 2), dilation_rate=(1, 2), use_bias=False), normal(1, 2, 5, 3)
    [kernel] = randomized(layer, x)
    close(layer(x), x[:, :, :-2] * kernel[0, 0, :, 0] + x[:, :, 2:] * kernel[0, 1, :, 0])


@pytest.mark.parametrize(
    "make",
    [
        lambda **form: L.Conv1D(2, 3, **form),
        lambda **form: L.AveragePooling1D(**form),
        lambda **form: L.GlobalMaxPooling1D(keepdims=True, **form),
        lambda **form: L.SeparableConv2D(2, 3, **form),
    ],
)
def test_channels_first_is_channels_last_transposed(make):
    last, first = make(), make(data_format="channels_first")
    x = normal(2, *[5] * last._rank, 3)
    first(np.moveaxis(x, -1, 1))
    first.set_weights(randomized(last, x))
    close(first(np.moveaxis(x, -1, 1)), np.moveaxis(last(x).numpy(), -1, 1))


@pytest.mark.parametrize(
    ("layer", "want"),
    [
        (L.ReLU(2, 0.5, 1), [-1.5, -0.25, 1.5, 2]),
        (L.ELU(2), [2 * np.expm1(-2), 0.5, 1.5, 3]),
        (L.Activation("exponential"), np.exp([-2, 0.5, 1.5, 3])),
        (L.Activation("leaky_relu"), [-0.4, 0.5, 1.5, 3]),
        (L.Activation("gelu_new"), [-0.0454023, 0.345714, 1.3995715, 2.9963627]),
        (L.Rescaling([1, 2, 3, 4], 1), [-1, 2, 5.5, 13]),
    ],
)
def test_known_values(layer, want):
    close(layer([[-2, 0.5, 1.5, 3]]), [want])


def test_softmax_along_an_inner_axis_and_with_a_mask():
    x = normal(2, 3, 4)
    close(L.Softmax(1)(x), np.exp(x) / np.exp(x).sum(1, keepdims=True))
    close(L.Softmax()([[0.0, 9, 0]], mask=[[True, False, True]]), [[0.5, 0, 0.5]])


def test_resizing_samples_between_pixel_centres():
    x = np.arange(8, dtype=np.float32).reshape(1, 2, 4, 1)
    close(L.Resizing(1, 2)(x)[0, ..., 0], [[2.5, 4.5]])
    close(L.Resizing(2, 2, crop_to_aspect_ratio=True)(x)[0, ..., 0], [[1, 2], [5, 6]])
    close(L.CenterCrop(4, 2)(x)[0, ..., 0], [[1, 1], [2, 2], [4, 4], [5, 5]])


def test_random_width_varies_only_in_training():
    layer, x = L.RandomWidth(0.5, seed=1), normal(1, 3, 20, 2)
    widths = {layer(x, training=True).shape[2] for _ in range(30)}
    assert len(widths) > 5 and min(widths) >= 10 and max(widths) <= 30
    close(layer(x), x)
    model = tx.Sequential([L.Input((3, 20, 2)), layer, L.GlobalMaxPooling2D(), L.Dense(1)])
    model.compile("sgd", "mse")
    assert np.isfinite(model.train_on_batch(x, np.ones((1, 1))))


def test_category_weights():
    close(L.CategoryEncoding(3, "count")([[0, 2, 2]], count_weights=[[1.0, 2, 3]]), [[1, 0, 5]])


@pytest.mark.parametrize("axis", [-1, 1, (1, 3)])
def test_batch_normalization_in_training(axis):
    layer, x = L.BatchNormalization(axis, momentum=0.9), 3 * normal(8, 3, 4, 5) + 2
    others = tuple(np.delete(np.arange(4), axis))
    mean, variance = x.mean(others, keepdims=True), x.var(others, keepdims=True)
    layer.build(x.shape)
    close(tx.jit(lambda x: layer(x, training=True))(x), (x - mean) / np.sqrt(variance + 1e-3))
    close(layer(x), (x - 0.1 * mean) / np.sqrt(0.9 + 0.1 * variance + 1e-3))


def test_frozen_batch_normalization_keeps_its_statistics():
    layer, x = L.BatchNormalization(trainable=False), normal(8, 3) + 5
    close(layer(x, training=True), x / np.sqrt(1.001))
    close(layer.moving_mean, np.zeros(3))


@pytest.mark.parametrize(
    ("layer", "variance"),
    [
        (L.Dropout(0.2), 1.25),
        (L.GaussianDropout(0.2), 1.25),
        (L.AlphaDropout(0.2), 1),
        (L.GaussianNoise(0.5), 1.25),
    ],
)
def test_noise_has_the_right_moments_and_is_new_at_each_replay(layer, variance):
    tx.set_seed(0)
    x, noisy = normal(100, 1000), tx.jit(lambda x: layer(x, training=True))
    first, second = noisy(x).numpy(), noisy(x).numpy()
    assert abs(first.mean()) < 0.02 and first.var() == pytest.approx(variance, abs=0.03)
    assert (first != second).mean() > 0.2


def test_a_seeded_dropout_repeats_its_series_and_not_its_draw():
    def series():
        layer = L.SpatialDropout1D(0.5, seed=4)
        noisy = tx.jit(lambda x: layer(x, training=True))
        return np.stack([noisy(np.ones((4, 3, 16))).numpy() for _ in range(2)])

    draws = series()
    assert_array_equal(draws, series())
    assert (draws[0] != draws[1]).any() and (draws == draws[:, :, :1]).all()


def test_gru_with_reset_after():
    layer, x = L.GRU(2, reset_after=True), normal(3, 4, 5)
    kernel, recurrent, bias = randomized(layer, x)
    h = np.zeros((3, 2))
    for t in range(4):
        a, b = np.split(x[:, t] @ kernel + bias[0], 3, 1), np.split(h @ recurrent + bias[1], 3, 1)
        update, reset = sigmoid(a[0] + b[0]), sigmoid(a[1] + b[1])
        h = update * h + (1 - update) * np.tanh(a[2] + reset * b[2])
    close(layer(x), h)


def test_an_lstm_starts_by_remembering_and_its_cell_takes_one_step():
    layer, cell, x = L.LSTM(2, return_state=True), L.LSTMCell(2), normal(3, 1, 5)
    want = layer(x)
    close(layer.bias, [0, 0, 1, 1, 0, 0, 0, 0])
    cell(x[:, 0])
    cell.set_weights(layer.get_weights())
    for got, expected in zip(
        cell([x[:, 0], np.zeros((3, 2)), np.zeros((3, 2))]), want, strict=True
    ):
        close(got, expected.numpy())


def test_recurrent_dropout_drops_the_same_features_at_every_step():
    zero = {"recurrent_initializer": "zeros", "kernel_initializer": "identity"}
    layer = L.SimpleRNN(16, activation=None, dropout=0.5, return_sequences=True, seed=1, **zero)
    y = layer(np.ones((4, 3, 16)), training=True).numpy()
    assert set(y.flat) == {0, 2} and (y == y[:, :1]).all()


def test_padding_changes_nothing_wherever_it_stands():
    embed, read = L.Embedding(5, 3, mask_zero=True), L.Bidirectional(L.LSTM(2))
    close(read(L.Dropout(0.1)(embed([[0, 1, 0, 2, 0]]))), read(embed([[1, 2]])).numpy())


def test_masked_outputs_repeat_or_are_zero():
    x, mask = normal(1, 3, 2), [[True, False, True]]
    repeated = L.GRU(2, return_sequences=True)(x, mask=mask)
    close(repeated[:, 1], repeated[:, 0].numpy())
    close(L.GRU(2, return_sequences=True, zero_output_for_mask=True)(x, mask=mask)[0, 1], [0, 0])


def test_a_stateful_layer_goes_on_where_it_ended(backend):
    layer, x = L.LSTM(3, stateful=True), normal(2, 4, 2)
    model = tx.Sequential([L.Input((None, 2), batch_size=2), layer])
    assert model.stateful and len(model.weights) == 3
    whole = model.predict(x)
    model.reset_states()
    model.predict(x[:, :2])
    assert_allclose(model.predict(x[:, 2:]), whole, atol=1e-6)
    layer.reset_states([np.ones((2, 3)), np.zeros((2, 3))])
    close(layer.states[0], np.ones((2, 3)))
    with pytest.raises(ValueError, match="batches of 2"):
        layer(x[:1])


def test_a_cell_of_ones_own():
    class Total(L.Cell):
        state_size = 1

        def step(self, inputs, states):
            total = states[0] + inputs
            return 10 * total, [total]

    x = np.float32([[[1], [7], [2]]])
    y, state = L.RNN(Total(), return_sequences=True, return_state=True)(x, mask=[[1, 0, 1]])
    close(y, [[[10], [10], [30]]])
    close(state, [[3]])


@pytest.mark.parametrize(
    ("layer", "shapes", "want"),
    [
        (L.Conv1D(4, 400, 160), (None, 1), (None, 4)),
        (L.Conv2D(4, 3, 2, "same"), (None, 9, 3), (None, 5, 4)),
        (L.Conv2DTranspose(4, 3, 2), (None, 4, 3), (None, 9, 4)),
        (L.MaxPooling1D(200, padding="same"), (None, 3), (None, 3)),
        (L.Cropping2D(100), (None, None, 3), (None, None, 3)),
        (L.UpSampling2D(), (None, 4, 3), (None, 8, 3)),
        (L.CenterCrop(64, 64), (None, None, 3), (64, 64, 3)),
        (L.Reshape((-1, 7)), (None, 3), (None, 7)),
        (L.Reshape((5, 3)), (None, 3), (5, 3)),
        (L.Flatten(), (None, 3), (None,)),
        (L.LSTM(2, return_sequences=True), (100_000, 3), (100_000, 2)),
        (L.Bidirectional(L.GRU(2, return_sequences=True)), (None, 3), (None, 4)),
        (L.ConvLSTM2D(2, 3), (None, None, 8, 1), (None, 6, 2)),
        (L.TimeDistributed(L.Dense(2)), (None, 3), (None, 2)),
        (L.Add(), [(None, 3), (5, 3)], (5, 3)),
        (L.Multiply(), [(None, 3), (1, 3)], (None, 3)),
        (L.Concatenate(), [(None, 3), (5, 2)], (5, 5)),
        (L.Concatenate(1), [(None, 3), (5, 3)], (None, 3)),
        (L.Dot(1), [(None, 3), (5, 2)], (3, 2)),
    ],
)
def test_open_lengths(layer, shapes, want):
    inputs = list(map(L.Input, shapes)) if isinstance(shapes, list) else L.Input(shapes)
    assert layer(inputs).shape == (None, *want)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: L.Dense(0), "Dense, units: expected an integer of 1 or more"),
        (lambda: L.Dense(2, "rulu"), "unknown activation 'rulu'.*relu"),
        (lambda: L.Dense(2, kernel_initializer="glorot"), "unknown initializer"),
        (lambda: L.Dense(2, name="d")(L.Input((None,))), "'d'.*needs a fixed length"),
        (lambda: L.Dropout(1.5), r"rate: expected a number in \[0, 1\)"),
        (lambda: L.Conv2D(2, (1, 2, 3)), "kernel_size takes one integer or 2"),
        (lambda: L.Conv2D(2, 3, padding="full"), "padding: expected one of"),
        (lambda: L.Conv2D(2, 3, name="c")(L.Input((8, 8))), "'c'.*takes rank 4"),
        (lambda: L.Conv2D(2, 5, name="c")(L.Input((3, 3, 1))), "'c'"),
        (lambda: L.MaxPooling2D(4, name="p")(L.Input((3, 3, 1))), "'p'"),
        (lambda: L.Reshape((4,))(L.Input((6,))), "6 values"),
        (lambda: L.Cropping2D(2)(L.Input((4, 9, 1))), "leaves nothing"),
        (lambda: L.Add()(L.Input((2,))), "a list of inputs"),
        (lambda: L.Add()([L.Input((2,)), L.Input((3,))]), "broadcast"),
        (lambda: L.LSTM(2, stateful=True)(L.Input((3, 2))), "fixed batch size"),
        (lambda: L.LSTM(2)(normal(1, 3, 2), initial_state=normal(1, 2)), "need the shapes"),
        (lambda: L.Bidirectional(L.Dense(2)), "recurrent layers"),
        (lambda: L.RNN(L.LSTM(2)), "expected a cell"),
        (lambda: L.Embedding(4, 2)([[4.0]]), "indices from 0 to 3"),
        (
            lambda: tx.Sequential([L.Embedding(4, 2)]).predict(np.array([[-1]])),
            "indices from 0 to 3",
        ),
        (lambda: tx.relu(L.Input((2,))), "only layers take it"),
        (lambda: L.MaxPooling2D(3)(normal(1, 2, 5, 1)), "window does not fit"),
        (lambda: L.Conv1D(1, 5)(L.Input((2, 1))), "window does not fit"),
        (lambda: L.ConvLSTM2D(1, 3)(normal(1, 2, 2, 2, 1)), "window does not fit"),
    ],
)
def test_bad_use_is_named(call, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        call()
