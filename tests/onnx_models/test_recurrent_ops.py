"""The attributes of RNN, GRU and LSTM that ONNX's node cases leave out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from support.onnx_builder import floats, model, node, run_op

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def weights(kind, directions=1):
    rows = GATES[kind] * 3
    return [floats(directions, *shape) / 2 for shape in ((rows, 4), (rows, 3), (2 * rows,))]


@pytest.mark.parametrize("kind", GATES)
def test_each_example_runs_for_its_own_length_in_both_directions(kind):
    x, w, start, lengths = floats(5, 3, 4), weights(kind, 2), floats(2, 3, 3), np.int32([5, 2, 0])
    y, last = run_op(kind, x, *w, lengths, start, outputs=2, direction="bidirectional")
    for i, n in enumerate(lengths[:2]):
        for d, order in enumerate([slice(None), slice(None, None, -1)]):
            own = [part[d : d + 1] for part in w]
            inputs = x[:n, i : i + 1][order], *own, None, start[d : d + 1, i : i + 1]
            alone, its_last = run_op(kind, *inputs, outputs=2)
            assert_allclose(y[:n, d, i], alone[order, 0, 0], atol=1e-6)
            assert_allclose(last[d, i], its_last[0, 0], atol=1e-6)
    assert not y[2:, :, 1].any()
    assert not y[:, :, 2].any()
    assert not last[:, 2].any()


@pytest.mark.parametrize("kind", GATES)
def test_no_steps(kind):
    y, last = run_op(kind, floats(0, 2, 4), *weights(kind), None, floats(1, 2, 3), outputs=2)
    assert y.shape == (0, 1, 2, 3)
    assert last.tolist() == [[[0] * 3] * 2]


def test_activations_take_their_numbers_in_turn():
    x, (w, r, _) = floats(1, 2, 4), weights("RNN", 2)
    y = run_op(
        "RNN", x, w, r, direction="bidirectional", activations=["LeakyRelu", "ScaledTanh"],
        activation_alpha=[0.3, 2.0], activation_beta=[0.5],
    )  # fmt: skip
    forward, backward = x[0] @ w.transpose(0, 2, 1)
    assert_allclose(
        y[0], [np.maximum(forward, 0.3 * forward), 2 * np.tanh(backward / 2)], atol=1e-6
    )


def test_gru_that_resets_after_the_product():
    x, (w, r, b), h = floats(1, 2, 4), weights("GRU"), floats(1, 2, 3)
    seen = np.split(x[0] @ w[0].T + b[0, :9], 3, 1)
    held = np.split(h[0] @ r[0].T + b[0, 9:], 3, 1)
    update, reset = sigmoid(seen[0] + held[0]), sigmoid(seen[1] + held[1])
    expected = (1 - update) * np.tanh(seen[2] + reset * held[2]) + update * h[0]
    assert_allclose(
        run_op("GRU", x, w, r, b, None, h, linear_before_reset=1)[0, 0], expected, atol=1e-6
    )


def test_lstm_with_a_clip_and_coupled_gates():
    x, (w, r, _), h, c = floats(1, 2, 4), weights("LSTM"), floats(1, 2, 3), floats(1, 2, 3) * 3
    i, o, _, new = np.split((x[0] @ w[0].T + h[0] @ r[0].T).clip(-0.4, 0.4), 4, 1)
    memory = (1 - sigmoid(i)) * c + sigmoid(i) * np.tanh(new)
    _, *states = run_op("LSTM", x, w, r, None, None, h, c, outputs=3, clip=0.4, input_forget=1)
    assert_allclose(states, [sigmoid(o) * np.tanh(memory), memory], atol=1e-6)


def test_batch_first_layout():
    x, w, h = floats(4, 2, 4), weights("GRU", 2), floats(2, 2, 3)
    both = {"outputs": 2, "direction": "bidirectional"}
    y, last = run_op("GRU", x, *w, None, h, **both)
    other = run_op("GRU", x.swapaxes(0, 1), *w, None, h.swapaxes(0, 1), layout=1, **both)
    assert_allclose(other[0], np.moveaxis(y, 2, 0), atol=1e-6)
    assert_allclose(other[1], last.swapaxes(0, 1), atol=1e-6)


def test_gradient():
    x, direction = floats(3, 2, 4), floats(3, 2, 4)
    given = dict(zip("wrb", weights("LSTM"), strict=True))
    lstm = model([node("LSTM", "x w r b", direction="reverse")], {"x": x}, weights=given)
    ahead, behind = (lstm.predict(x + step * direction).sum() for step in (1e-2, -1e-2))
    slope = (tx.grad(lambda x: lstm(x).sum())(x) * direction).sum()
    assert_allclose(slope.item(), (ahead - behind) / 2e-2, atol=2e-3)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"direction": "bidirectional"}, r"W must have the shape \[2, 12, 4\]"),
        ({"activations": ["Tanh"]}, "needs 3 activation"),
        ({"activations": ["Tanh", "Tanh", "Mish"]}, "an activation must be one of"),
    ],
)
def test_attributes_that_do_not_fit(attributes, message):
    with pytest.raises(ValueError, match=message):
        run_op("LSTM", floats(2, 1, 4), *weights("LSTM"), **attributes)
