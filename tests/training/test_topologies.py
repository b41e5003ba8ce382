"""Topologies as other tools write them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from texelflow import layers as L
from texelflow._training import model as _registers_the_models  # noqa: F401
from texelflow._training.formats.loading import network_from

X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


def entry(kind, name, nodes=None, **config):
    wiring = {} if nodes is None else {"name": name, "inbound_nodes": nodes}
    return {"class_name": kind, "config": {"name": name, **config}, **wiring}


def keras(*layers):
    return {
        "keras_version": "2.1.6",
        "model_config": {"class_name": "Sequential", "config": list(layers)},
    }


DENSE = entry("Dense", "d", units=1, batch_input_shape=[None, 3], use_bias=False)
KERNEL = {"d/kernel": np.ones((3, 1), np.float32)}


def test_keras_spellings_and_scoped_weight_names():
    initializer = {"class_name": "GlorotUniform", "config": {"seed": None, "dtype": "float32"}}
    lstm = entry("LSTM", "lstm", units=1, use_bias=False, time_major=False, implementation=2)
    lstm["config"] |= {"kernel_initializer": initializer, "recurrent_activation": "sigmoid"}
    topology = keras(
        entry("InputLayer", "in", batch_input_shape=[None, 2, 3], sparse=False, ragged=False),
        entry("BatchNormalization", "bn", axis=[2], center=False, scale=False, fused=None),
        entry("Bidirectional", "bi", layer=lstm, dtype={"class_name": "Policy", "config": {}}),
    )
    weights = {
        "bi/backward_lstm/lstm_cell_2/kernel": np.full((3, 4), 5),
        "bi/backward_lstm/lstm_cell_2/recurrent_kernel": np.full((1, 4), 6),
        "bi/forward_lstm/lstm_cell_1/kernel": np.full((3, 4), 3),
        "bi/forward_lstm/lstm_cell_1/recurrent_kernel": np.full((1, 4), 4),
        "sequential/bn/moving_mean:0": np.full(3, 1),
        "sequential/bn/moving_variance:0": np.full(3, 2),
    }
    assert [w.mean() for w in network_from(topology, weights).get_weights()] == [1, 2, 3, 4, 5, 6]


def test_missing_keys_take_the_defaults_of_tfjs():
    assert L.GRU.from_config({"units": 1}).recurrent_activation is tx.activations.hard_sigmoid
    assert L.GRU(1).recurrent_activation is tx.activations.sigmoid
    assert L.Softmax.from_config({"axis": None}).axis == 1


@pytest.mark.parametrize("node", [0, 1])
def test_layers_out_of_order_and_either_numbering_of_a_nested_model(node):
    layers = [
        entry("Add", "sum", [[["inner", node, 0, {}], ["x", 0, 0]]]),
        entry("Sequential", "inner", [[["x", 0, 0, {"mask": None}]]], layers=[DENSE]),
        entry("InputLayer", "x", [], batch_input_shape=[None, 3]),
    ]
    ends = {"input_layers": [["x", 0, 0]], "output_layers": {"y": ["sum", 0, 0]}}
    model = network_from(entry("Functional", "m", layers=layers, **ends), KERNEL)
    assert_allclose(model(X), X + X.sum(1, keepdims=True), atol=1e-6)
    assert [layer.name for layer in model.layers] == ["sum", "inner", "x"]


def after_dense(kind, **config):
    return keras(DENSE, entry(kind, "e", **config))


def graph(*layers, shape=(None, 3)):
    start = entry("InputLayer", "x", [], batch_input_shape=list(shape))
    ends = {"input_layers": [["x", 0, 0]], "output_layers": [[layers[-1]["name"], 0, 0]]}
    return entry("Model", "m", layers=[start, *layers], **ends)


def test_camel_case_and_the_numbers_of_javascript():
    conv = {"name": "c", "filters": 1.0, "kernelSize": [1.0], "useBias": False, "strides": None}
    conv |= {"dataFormat": "channelsLast", "activation": {"className": "relu", "config": {}}}
    slope = {"name": "r", "alpha": {"type": "ndarray", "value": 0.5}}
    layers = [
        {"className": "InputLayer", "config": {"name": "x", "batchInputShape": [-1, 4, 3]}},
        {"className": "Conv1D", "config": conv, "inboundNodes": [[["r", 0, 0, None]], []]},
        {"className": "LeakyReLU", "config": slope, "inboundNodes": [[["x", 0, 0]]]},
    ]
    config = {"layers": layers, "inputLayers": [["x", 0, 0]], "outputLayers": [["c", 0, 0]]}
    model = network_from({"className": "Model", "config": config}, {"c/kernel": np.ones((1, 3, 1))})
    assert_allclose(model(X[None])[0, :, 0], np.maximum(X, X / 2).sum(1).clip(0), atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel_initializer": {"class_name": "VarianceScaling", "config": {"mode": None}}},
        {"kernel_initializer": {"class_name": "VarianceScaling", "config": {"mode": "fanAvg"}}},
        {"kernel_initializer": {"class_name": "Mine", "config": {}}, "bias_initializer": 7},
        {"kernel_regularizer": {"className": "L1L2", "config": {"l1": None, "more": 1}}},
        {"quantization_config": None, "lora_enabled": False, "dtype": "mixed_float16"},
    ],
)
def test_settings_that_cannot_matter_never_block(settings):
    dense = {**DENSE, "config": DENSE["config"] | settings}
    model = network_from(keras(dense, entry("Dropout", "o", rate=None, seed=0.5)), KERNEL)
    assert_allclose(model(X), X.sum(1, keepdims=True), atol=1e-6)


@pytest.mark.parametrize(
    ("topology", "message"),
    [
        (graph(entry("ReLU", "r", [[["x", 0, 0]]], leak=0.5)), "ignores 'leak' of 'r'"),
        (graph(entry("ReLU", "r", [[["x", 0, 0, {"odd": 1}]]])), "'odd in a call' of 'r'"),
        (graph(entry("ReLU", "r", [[["x", 0, 0]]], activity_regularizer="mine")), "go without"),
        (graph(entry("ELU", "r", [[["x", 0, 0]]], alpha=0.5)), "ignores alpha of 'r'"),
        (graph(entry("LeakyReLU", "r", [[["x", 0, 0]]], negative_slope=0.1)), "negative_slope"),
        (graph(entry("Dropout", "r", [[["x", 0, 0, {"training": 1}]]], rate=1)), "training=True"),
    ],
)
def test_what_is_dropped_here_or_in_tfjs_is_warned_of(topology, message):
    with pytest.warns(match=message):
        network_from(topology, {})


def test_a_keras_3_file_that_was_repaired_for_tfjs_keeps_its_own_numbers():
    policy = {"class_name": "DTypePolicy", "config": {"name": "float32"}}
    gate = entry("Activation", "a", [[["x", 0, 0, {}]]], activation="hard_sigmoid", dtype=policy)
    with pytest.warns(match="slope of hard_sigmoid in 'a'"):
        model = network_from({"keras_version": "3.4.1", "model_config": graph(gate)}, {})
    assert_allclose(model(X), np.clip(X / 6 + 0.5, 0, 1), atol=1e-6)


def test_a_file_without_weights_gives_an_untrained_model():
    with pytest.warns(match="untrained"):
        assert network_from(keras(DENSE), None).get_weights()[0].all()


@pytest.mark.parametrize(
    "names",
    [
        ("d_3/kernel", "d_1/kernel"),
        ("d_1/kernel", "d_1_1/kernel"),
        ("kernel", "model/d_1/kernel:0"),
        ("d/0", "d_1/0"),
        ("layers/dense/vars/0", "layers/dense_1/vars/0"),
    ],
)
def test_weights_in_numbered_scopes_or_by_position(names):
    square = {"units": 3, "use_bias": False}
    topology = keras(entry("Dense", "d", input_dim=3, **square), entry("Dense", "d_1", **square))
    model = network_from(topology, {name: np.full((3, 3), i) for i, name in enumerate(names)})
    assert [weight.mean() for weight in model.get_weights()] == [0, 1]


def test_weights_that_could_be_either_layers_are_refused():
    square = {"units": 3, "use_bias": False}
    topology = keras(entry("Dense", "d", input_dim=3, **square), entry("Dense", "e", **square))
    with pytest.raises(tx.ModelError, match="missing: d/kernel"):
        network_from(topology, dict.fromkeys(("d_1/kernel", "d_2/kernel"), np.eye(3)))


def cyclic():
    layers = [entry("ReLU", "a", [[["a", 0, 0]]])]
    return entry("Model", "m", layers=layers, input_layers=[], output_layers=[["a", 0, 0]])


@pytest.mark.parametrize(
    ("topology", "weights", "message"),
    [
        (
            keras(entry("Lambda", "a"), entry("TimeDistributed", "b", layer=entry("Odd", "c"))),
            {},
            "unknown layers: Lambda, Odd;",
        ),
        (keras(DENSE), {}, "missing: d/kernel"),
        (keras(DENSE), {**KERNEL, "e/bias": np.ones(1)}, "without a layer: e/bias"),
        (keras(DENSE), {"d/kernel": np.ones((1, 3))}, r"d/kernel is \[1, 3\], not \[3, 1\]"),
        (keras(DENSE, entry("Dense", "e")), KERNEL, "'e'.*units"),
        (keras(entry("ReLU", "r")), {}, "no input shape"),
        (keras(DENSE, {"class_name": "ReLU", "config": 5}), KERNEL, "config of 'ReLU'"),
        (cyclic(), {}, "cycle"),
        (keras(DENSE, 7), KERNEL, "item 1 in layers of .* must have a class_name"),
        (after_dense("Dense", units="many"), {}, "'e' has units='many', which must be a whole"),
        (after_dense("Dense", units=1, activation="odd"), {}, "'e' has activation='odd'"),
        (after_dense("Dense", units=1, use_bias=[1]), {}, r"'e' has use_bias=\[1\]"),
        (after_dense("BatchNormalization", axis=5), {}, "'e'.* with axis=5: axis 5 is out of"),
        (after_dense("BatchNormalization", axis=[]), {}, r"'e'.* with axis=\[\]$"),
        (after_dense("ZeroPadding2D", padding=[-1, 2]), {}, r"'e' with padding=\[-1, 2\]"),
        (after_dense("RNN", cell={"units": 1}), {}, "'e' with cell={'units': 1}$"),
        (graph(entry("ReLU", "a", [[["x", "0"]]])), {}, "'a' has inbound_nodes=.*no reference"),
        (graph(entry("ReLU", "a", 5)), {}, "'a' has inbound_nodes=5"),
    ],
)
def test_a_file_that_cannot_be_honoured_is_refused(topology, weights, message):
    with pytest.raises(tx.ModelError, match=message):
        network_from(topology, weights)
