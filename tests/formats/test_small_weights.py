"""Weights that take fewer bits on a GPU."""

import pickle

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator

import texelflow as tx
from onnx_builder import floats, node, proto

WHOLE = np.random.default_rng(0).integers(-128, 128, (130, 201))


def halved(x):
    return x.astype(np.float16).astype(np.float32)


def loaded(tmp_path, *parts):
    onnx.save(proto(*parts), tmp_path / "m.onnx")
    return tx.load_model(tmp_path / "m.onnx", small_weights=True)


@pytest.mark.parametrize(
    ("array", "width"),
    [
        (halved(floats(130, 201)), 2),
        (WHOLE.astype(np.float32), 1),
        (WHOLE.astype(np.int32) + 128, 1),
        (WHOLE.astype(np.float32) * 2, 2),
        (np.where(WHOLE, WHOLE, -0.0).astype(np.float32), 2),
        (WHOLE.astype(np.int32) * 2, 4),
        (floats(130, 201), 4),
    ],
    ids=["halves", "bytes", "unsigned", "past a byte", "minus zero", "large integers", "floats"],
)
def test_a_small_upload_loses_no_bit(gpu, array, width):
    data = gpu.upload_small(array)
    whole = gpu.upload(array).lease.texture.format.nbytes
    assert data.lease.texture.format.nbytes == whole * width // 4
    assert gpu.download(data, tx.tensor(array).spec).tobytes() == array.tobytes()


def test_every_backend_computes_with_the_same_rounded_weights(backend, tmp_path):
    weights = {"filter": floats(30, 17, 3, 3), "w": floats(131, 70), "table": floats(99, 70)}
    given = {"x": floats(1, 17, 5, 131), "ids": np.int64([3, 98, 0, 7, 7])}
    nodes = [
        node("Conv", "x filter", "a", pads=[1] * 4),
        node("MatMul", "a w", "b"),
        node("Gather", "table ids", "c"),
        node("Add", "b c"),
    ]
    y = loaded(tmp_path, nodes, given, "y", weights).predict(given)
    rounded = proto(nodes, given, "y", {name: halved(x) for name, x in weights.items()})
    [wanted] = ReferenceEvaluator(rounded).run(None, given)
    assert_allclose(y, wanted, atol=1e-3)


def test_a_quantised_product_stays_exact_in_bytes(gpu, tmp_path):
    x = (WHOLE.T[:9] + 128).astype(np.uint8)
    model = loaded(tmp_path, [node("MatMulInteger", "x w")], {"x": x}, "y", {"w": np.int8(WHOLE)})
    before = gpu.memory()["bytes_in_use"]
    assert_array_equal(model.predict(x), x.astype(int) @ WHOLE)
    assert gpu.memory()["bytes_in_use"] - before < 1.5 * WHOLE.size


@pytest.mark.parametrize("scale", [1e-6, 1e6, np.inf])
def test_weights_outside_the_range_of_float16_stay_as_they_are(tmp_path, scale):
    x, w = np.zeros((70, 70), np.float32), floats(70, 70) * np.float32(scale)
    assert_array_equal(loaded(tmp_path, [node("Add", "x w")], {"x": x}, "y", {"w": w})(x), w)


def test_a_layers_model_takes_half_the_memory_and_trains_on(webgl, tmp_path):
    with tx.backend("cpu"):
        original = tx.Sequential([tx.Input((256,)), tx.layers.Dense(256, use_bias=False)])
        original.save(tmp_path)
    model, x = tx.load_model(tmp_path, small_weights=True), floats(4, 256)
    before = webgl.memory()["bytes_in_use"]
    assert_allclose(model.predict(x), x @ halved(original.weights[0].numpy()), atol=1e-5)
    assert 2 * 256**2 <= webgl.memory()["bytes_in_use"] - before < 3 * 256**2
    model.compile("sgd", "mse")
    assert model.train_on_batch(x, x) > model.train_on_batch(x, x)


@pytest.mark.parametrize("way", ["pickled", "saved in a layers model"])
def test_a_copy_of_a_model_that_has_run_keeps_its_weights_small(webgl, tmp_path, way):
    x, w = floats(4, 600), floats(600, 600)
    model = loaded(tmp_path, [node("MatMul", "x w")], {"x": ("float32", ["n", 600])}, "y", {"w": w})
    model.predict(x)
    if way == "pickled":
        copy = pickle.loads(pickle.dumps(model))
    else:
        with pytest.warns(UserWarning, match="GraphLayer"):
            tx.Sequential([model]).save(tmp_path / "whole")
        copy = tx.load_model(tmp_path / "whole")
    before = webgl.memory()["bytes_in_use"]
    assert_allclose(copy.predict(x), x @ halved(w), atol=1e-3)
    assert 2 * w.size <= webgl.memory()["bytes_in_use"] - before < 3 * w.size
