"""Models from Keras give its results, train on, and can be saved."""

import json
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from conftest import on_cpu_and_webgl
from keras_files import (
    call,
    functional,
    hdf5,
    layer,
    members,
    op,
    sequential,
    start,
    tensor,
    zipped,
)
from texelflow import layers as L
from texelflow._training.formats.loading import network_from

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 3)).astype(np.float32)
STEPS = RANDOM.normal(size=(2, 4, 3)).astype(np.float32)
A, B, C = RANDOM.normal(size=(3, 3, 3)).astype(np.float32)
TOKENS = np.array([[2, 1, 0, 0], [1, 2, 2, 1]])
FROM_X = call(tensor("x"))


@pytest.fixture
def load(tmp_path):
    """Gives the model after it has been saved and loaded again."""

    def loaded(model, weights=None, version="3.16.0", files=None):
        path = zipped(tmp_path / "m.keras", members(model, weights, version) | (files or {}))
        first = tx.load_model(path)
        with warnings.catch_warnings(action="ignore"):
            first.save(tmp_path / "again")
            return tx.load_model(tmp_path / "again")

    return loaded


def close(got, expected):
    assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


def matrix(name, *calls, **config):
    return layer("Dense", name, *calls, units=3, use_bias=False, **config)


def embedding(*calls):
    return layer("Embedding", "e", *calls, input_dim=3, output_dim=3, mask_zero=True)


@on_cpu_and_webgl
def test_weights_go_by_class_and_position_and_train_on(backend, load):
    mixed = {"class_name": "DTypePolicy", "config": {"name": "mixed_float16"}}
    model = sequential(
        "m",
        start("x", 3),
        matrix("dense_1", dtype=mixed, activation="hard_sigmoid"),
        layer("LeakyReLU", "r", negative_slope=0.1),
        matrix("dense", quantization_config=None),
    )
    model = load(model, {"layers/dense": [A.astype(np.float16)], "layers/dense_1": [B]})
    close(model.predict(X), np.clip(X @ A.astype(np.float16) / 6 + 0.5, 0, 1) @ B)
    model.compile("sgd", "mse")
    assert model.train_on_batch(X, X) > model.train_on_batch(X, X)


def test_bfloat16_weights(load):
    def add(file):
        file["layers/dense/vars/0"] = (A.view("<u4") >> 16).astype("<u2").view("V2")
        file["layers/dense/vars/0"].attrs["dtype"] = "bfloat16"

    files = {"model.weights.h5": hdf5({}, add)}
    model = load(sequential("m", start("x", 3), matrix("d")), files=files)
    assert_array_equal(model.get_weights()[0], (A.view("<u4") & 0xFFFF0000).view("<f4"))


def test_nested_and_shared_models(load):
    # The first listing of the shared layer lacks its id, and outputs count a model's calls from 1.
    inner = functional(
        "inner",
        start("i", 3),
        matrix("shared", call(tensor("i"))),
        matrix("own", call(tensor("shared"))),
        calls=[FROM_X, call(tensor("inner"))],
    )
    shared = {**matrix("shared"), "shared_object_id": 7}
    model = functional(
        "m",
        start("x", 3),
        start("steps", 4, 3),
        inner,
        layer("TimeDistributed", "each", call(tensor("steps")), layer=shared),
        matrix("last", call(tensor("inner", 1))),
        outputs=[["inner", 1, 0], ["last", 0, 0], ["each", 0, 0]],
    )
    weights = {"layers/functional/layers/dense": [A], "layers/functional/layers/dense_1": [B]}
    model = load(model, weights | {"layers/dense": [C]})
    expected = X @ A @ B, X @ A @ B @ A @ B @ C, STEPS @ A
    for got, wanted in zip(model.predict([X, STEPS]).values(), expected, strict=True):
        close(got, wanted)
    assert len(model.weights) == 3


def test_dicts_of_inputs_and_outputs_keep_their_keys(load):
    model = functional(
        "m",
        start("x", 3),
        start("y", 3),
        op("Subtract", "sum", call(tensor("x"), tensor("y"))),
        op("Add", "difference", call(tensor("x"), tensor("y"))),
        inputs={"second": ["y", 0, 0], "first": ["x", 0, 0]},
        outputs={"sum": ["difference", 0, 0], "difference": ["sum", 0, 0]},
    )
    model = load(model)
    for inputs in ({"first": X, "second": 3 * X}, [X, 3 * X]):
        outputs = model.predict(inputs)
        assert list(outputs) == ["difference", "sum"]
        close(list(outputs.values()), [-2 * X, 4 * X])


def test_recurrent_layers_with_states_in_both_directions(load):
    def gru(name, **config):
        return layer("GRU", name, units=2, return_sequences=True, reset_after=True, **config)

    halves = {"layer": gru("forward_g"), "backward_layer": gru("backward_g", go_backwards=True)}
    states = {"class_name": "__tuple__", "config": {"value": [tensor("h"), tensor("h")]}}
    both = layer("Bidirectional", "b", call(tensor("x"), initial_state=states), **halves)
    x, h = L.Input((4, 3)), L.Input((2,))
    own = L.Bidirectional(L.GRU(2, return_sequences=True, reset_after=True))
    expected = tx.Model([x, h], own(x, initial_state=[h, h]))
    weights = {
        "layers/bidirectional/forward_layer/cell": own.forward_layer.get_weights(),
        "layers/bidirectional/backward_layer/cell": own.backward_layer.get_weights(),
    }
    model = load(functional("m", start("x", 4, 3), start("h", 2), both), weights)
    close(model.predict([STEPS, X[:, :2]]), expected.predict([STEPS, X[:, :2]]))


@pytest.mark.parametrize(("version", "steps"), [("3.15.1", 2), ("3.16.0", 4)])
def test_a_mask_passes_a_wrapper_as_in_the_release_that_saved_it(load, version, steps):
    each = layer("TimeDistributed", "t", layer=layer("Identity", "i"))
    mean = layer("GlobalAveragePooling1D", "mean")
    model = sequential("m", start("x", 4, dtype="int64"), embedding(), each, mean)
    model = load(model, {"layers/embedding": [A]}, version)
    close(model.predict(TOKENS)[0], A[TOKENS[0, :steps]].mean(0))


@pytest.mark.parametrize(("version", "steps"), [("3.7.0", 2), ("3.8.0", 4)])
def test_attention_takes_the_mask_off_its_input(load, version, steps):
    heads = {"num_heads": 1, "key_dim": 3, "use_bias": False}
    model = functional(
        "m",
        start("x", 4, dtype="int32"),
        embedding(FROM_X),
        layer("MultiHeadAttention", "a", call(tensor("e"), tensor("e")), **heads),
        layer("Add", "sum", call([tensor("e"), tensor("a")])),
        layer("GlobalAveragePooling1D", "mean", call(tensor("sum"))),
    )
    parts = {"query": 0 * B[:, None], "key": B[:, None], "value": B[:, None], "output": C[None]}
    weights = {f"layers/multi_head_attention/_{key}_dense": [w] for key, w in parts.items()}
    model = load(model, weights | {"layers/embedding": [A]}, version)
    rows = A[TOKENS[0]]
    attended = np.repeat([rows[:2].mean(0), rows.mean(0)], 2, 0) @ B @ C
    close(model.predict(TOKENS)[0], (rows + attended)[:steps].mean(0))


def test_a_mask_that_is_part_of_the_graph(load):
    model = functional(
        "m",
        start("x", 4, 3),
        start("ids", 4, dtype="int32"),
        op("NotEqual", "real", call(tensor("ids"), 0)),
        layer("GlobalAveragePooling1D", "mean", call(tensor("x"), mask=tensor("real"))),
    )
    close(load(model, version="3.6.0").predict([STEPS, TOKENS])[0], STEPS[0, :2].mean(0))


def test_the_training_flag_that_early_releases_record_does_not_count(load):
    drop = layer("Dropout", "d", call(tensor("x"), training=False), rate=0.999)
    model = functional("m", start("x", 3), drop)
    tx.set_seed(0)
    assert not load(model, version="3.6.0")(X, training=True).numpy().any()
    close(load(model)(X, training=True), X)


def literal(kind, **config):
    return {"class_name": f"__{kind}__", "config": config}


BACKWARDS = literal(
    "tuple", value=[literal("ellipsis"), literal("slice", start=None, stop=None, step=-1)]
)
ROW = literal("numpy", value=[[1.0, 2.0, 3.0]], dtype="float64")
BETWEEN = {
    "reflected": (op("TrueDivide", "y", call(2, tensor("x"))), 2 / X),
    "index": (op("GetItem", "y", call(tensor("x"), BACKWARDS)), X[:, ::-1]),
    "array": (op("Multiply", "y", call(tensor("x"), ROW)), X * [1, 2, 3]),
    "settings": (op("Mean", "y", FROM_X, axis=[1], keepdims=True), X.mean(1, keepdims=True)),
    "namesake": (op("Reshape", "y", FROM_X, newshape=[-1, 1, 3]), X[:, None]),
    "cast": (op("Cast", "y", FROM_X, dtype="int64"), np.trunc(X)),
    "relu": (
        op("ReLU", "y", FROM_X, negative_slope=0.5, max_value=0.2),
        np.maximum(X, X / 2).clip(None, 0.2),
    ),
    "constant": (layer("Add", "y", call([tensor("x"), ROW])), X + np.float32([1, 2, 3])),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_ops_between_layers_with_and_without_their_modules(load, name):
    entry, expected = BETWEEN[name]
    close(load(functional("m", start("x", 3), entry)).predict(X), expected)
    converted = functional("m", start("x", 3), {k: v for k, v in entry.items() if k != "module"})
    close(network_from({"keras_version": "3.6.0", "model_config": converted}, {})(X), expected)


def test_tensorflows_functions_with_lengths_from_tf_shape(load):
    def wrapped(name, function, *nodes, kind="TFOpLambda"):
        config = {"name": name, "function": function}
        return {"class_name": kind, "name": name, "config": config, "inbound_nodes": list(nodes)}

    first = {
        "class_name": "InputLayer",
        "name": "x",
        "config": {"batch_input_shape": [None, None, 3]},
    }
    model = functional(
        "m",
        first,
        wrapped(
            "less", "math.subtract", ["_CONSTANT_VALUE", -1, 1.0, {"y": ["x", 0, 0], "name": None}]
        ),
        wrapped("shape", "compat.v1.shape", ["x", 0, 0, {"out_type": "int32"}]),
        wrapped(
            "n", "__operators__.getitem", ["shape", 0, 0, {"slice_spec": 0}], kind="SlicingOpLambda"
        ),
        wrapped("both", "concat", [["x", 0, 0, {"axis": 1}], ["less", 0, 0, {"axis": 1}]]),
        wrapped("flat", "reshape", ["both", 0, 0, {"shape": [["n", 0, 0], -1]}]),
    )
    expected = np.concatenate([STEPS, 1 - STEPS], 1).reshape(2, -1)
    close(load(model, version="2.15.0").predict(STEPS), expected)


def test_a_vocabulary_among_the_assets(load):
    words = layer("TextVectorization", "t", output_sequence_length=3, vocabulary=None)
    files = {"assets/layers/text_vectorization/vocabulary.txt": "\r\n[UNK]\r\ncafé\r\nthe".encode()}
    model = load(sequential("m", start("x", 1), words), files=files)
    assert model.predict(np.array([["The odd café"]])).tolist() == [[3, 1, 2]]


@pytest.mark.parametrize("listed", ["\n[UNK]\n\n\na\n\r", "\n[UNK]\n\r\na\n\n"])
def test_a_line_break_may_be_a_character_of_a_vocabulary(load, listed):
    letters = layer("TextVectorization", "t", split="character", vocabulary_size=5)
    files = {"assets/layers/text_vectorization/vocabulary.txt": listed.encode()}
    model = load(sequential("m", start("x", 1), letters), files=files)
    expected = [2, 3, 4, 1] if listed.endswith("\r") else [4, 3, 2, 1]
    assert model.predict(np.array([["\na\rb"]])).tolist() == [expected]


def test_other_tokens_with_line_breaks_do_not_shift_the_rest(load):
    files = {"assets/layers/string_lookup/vocabulary.txt": b"[UNK]\ntwo\nlines\nlast"}
    model = sequential("m", start("x", 1), layer("StringLookup", "s", vocabulary_size=3))
    with pytest.raises(tx.ModelError, match="'s' has 4 lines for 3 tokens"):
        load(model, files=files)


@pytest.mark.parametrize("both_ways", [False, True])
def test_a_recurrent_layer_with_initial_states_gets_no_mask(load, both_ways):
    settings = {"units": 3, "use_bias": False, "activation": "linear"}
    use = call(tensor("e"), initial_state=[tensor("h")] * (1 + both_ways))
    last, weights = layer("SimpleRNN", "r", use, **settings), {"layers/simple_rnn/cell": [B, C]}
    if both_ways:
        inner = layer("SimpleRNN", "r", **settings)
        last = layer("Bidirectional", "b", use, layer=inner, merge_mode="concat")
        ways = ("forward", "backward")
        weights = {f"layers/bidirectional/{way}_layer/cell": [B, C] for way in ways}
    model = functional("m", start("x", 4), start("h", 3), embedding(FROM_X), last)
    expected = X
    for step in TOKENS.T:
        expected = A[step] @ B + expected @ C
    close(load(model, weights | {"layers/embedding": [A]}).predict([TOKENS, X])[:, :3], expected)


def test_layers_of_keras_applications_and_of_the_user(load):
    @L.register
    class Twice(L.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self._blocks = [L.Dense(3, use_bias=False) for _ in range(2)]

        def call(self, inputs):
            return self._blocks[1](self._blocks[0](inputs))

    scale = layer("LayerScale", "s", init_values=1e-6, projection_dim=3)
    inner = [scale, layer("StochasticDepth", "d", drop_path_rate=0.5)]
    own = {**layer("Twice", "t"), "module": None}
    model = sequential("m", start("x", 3), layer("Pipeline", "p", layers=inner), own)
    weights = {"layers/twice/_blocks/dense": [A], "layers/twice/_blocks/dense_1": [B]}
    model = load(model, weights | {"layers/pipeline/layers/layer_scale": [C[0]]})
    close(model.predict(X), X * C[0] @ A @ B)


def test_a_subclassed_model_that_the_user_has_written_again(load):
    @L.register
    class TwoParts(tx.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.body, self.top = L.Dense(3, use_bias=False), L.Dense(3, use_bias=False)

        def call(self, inputs):
            return self.top(self.body(inputs))

    model = layer("TwoParts", "m") | {"module": None, "build_config": {"input_shape": [32, 3]}}
    # Keras goes through the attributes in alphabetical order, and `layers` is among them.
    close(load(model, {"body": [A], "layers/dense_1": [B]}).predict(X), X @ A @ B)


def compiled(optimizer, loss, **settings):
    config = {"name": "o", "learning_rate": 0.1, "use_ema": False, "ema_momentum": 0.99, **settings}
    arguments = {"optimizer": {"class_name": optimizer, "config": config}, "loss": loss}
    return sequential("m", start("x", 3), matrix("d")) | {"compile_config": arguments}


def test_a_compiled_model_goes_on_with_its_optimizers_state(load):
    loss = {"class_name": "function", "config": "mean_squared_error"}
    weights = {"layers/dense": [A], "optimizer": [np.int64(5), np.float32(0.1), B]}
    model = load(compiled("SGD", loss, momentum=0.5), weights)
    model.train_on_batch(X, X)
    close(model.get_weights()[0], A + 0.5 * B - 0.1 * X.T @ (X @ A - X) * 2 / X.size)
    assert int(model.optimizer.iterations) == 6


def test_a_sparse_loss_is_restored_although_it_lists_a_smoothing_of_zero(load):
    config = {"from_logits": True, "ignore_class": None, "axis": -1, "label_smoothing": 0.0}
    loss = {"class_name": "SparseCategoricalCrossentropy", "config": config}
    model = load(compiled("SGD", loss), {"layers/dense": [0 * A]})
    close(model.train_on_batch(X, np.array([0, 2])), np.log(3))


def test_training_settings_that_are_not_supported_wait_for_fit(tmp_path):
    files = members(compiled("Adam", "mse", use_ema=True), {"layers/dense": [A]})
    model = tx.load_model(zipped(tmp_path / "m.keras", files))
    close(model.predict(X), X @ A)
    with pytest.raises(RuntimeError, match="use_ema=True"):
        model.fit(X, X)


CODE = literal("lambda", value=["4wEAAAA=", None, None])
OWN_GELU = {"module": None, "class_name": "function", "config": "gelu"}
INT8 = {"class_name": "QuantizedDTypePolicy", "config": {"mode": "int8"}}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (layer("Lambda", "f", FROM_X, function=CODE), r"Lambda;.*\['f'\] hold stored code"),
        (layer("Activation", "f", FROM_X, activation=CODE), "'f' has a lambda as its activation"),
        (layer("Activation", "f", FROM_X, activation=OWN_GELU), "'f' has the function 'gelu'"),
        ({**layer("Attention", "f", FROM_X), "module": "mine"}, "'f' is its author's own"),
        (op("WhileLoop", "f", FROM_X), "keras.WhileLoop at 'f'"),
        (matrix("f", FROM_X, dtype=INT8), "'f' has a quantized dtype"),
        (matrix("f", FROM_X, novelty=2), "'f' has novelty=2, which is not supported"),
        (matrix("f", call(literal("keras_tensor"))), "'f' has inbound_nodes="),
        (matrix("f", FROM_X), "missing: layers/dense/vars/0"),
    ],
)
def test_what_cannot_run_is_refused_by_name(load, entry, message):
    with pytest.raises(tx.ModelError, match=message):
        load(functional("m", start("x", 3), entry))


def test_keras_3_as_the_converter_writes_it(tmp_path):
    conv = layer("DepthwiseConv1D", "c", kernel_size=[1], use_bias=False)
    model = sequential("net", start("x", 4, 3), conv, matrix("d"))
    entries = [
        {"name": "net/d/kernel", "shape": [3, 3], "dtype": "float32"},
        {"name": "net/c/kernel", "shape": [1, 3, 1], "dtype": "float32"},
    ]
    document = {
        "modelTopology": {"keras_version": "3.6.0", "model_config": model},
        "weightsManifest": [{"paths": ["w.bin"], "weights": entries}],
    }
    (tmp_path / "model.json").write_text(json.dumps(document))
    (tmp_path / "w.bin").write_bytes(A.tobytes() + B[0].tobytes())
    close(tx.load_model(tmp_path).predict(STEPS), STEPS * B[0] @ A)
