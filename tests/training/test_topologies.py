"""Topologies as other tools write them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from texelflow import layers as L
from texelflow._training import model as _registers_the_models  # noqa: F401
from texelflow._training.formats.layers_format import network_from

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
        (keras(DENSE, entry("LSTM", "l", units=1, time_major=True)), {}, "'l'.*time_major=True"),
        (keras(DENSE, entry("ReLU", "r", leak=0.5)), KERNEL, r"'r'.*\['leak'\]"),
        (keras(DENSE, entry("Dense", "e")), KERNEL, "'e'.*units"),
        (keras(entry("ReLU", "r")), {}, "no input shape"),
        (keras(DENSE, {"class_name": "ReLU", "config": 5}), KERNEL, "damaged"),
        (cyclic(), {}, "cycle"),
        ({**keras(DENSE), "keras_version": "3.4.1"}, KERNEL, "Keras 3"),
    ],
)
def test_a_file_that_cannot_be_honoured_is_refused(topology, weights, message):
    with pytest.raises(tx.ModelError, match=message):
        network_from(topology, weights)
