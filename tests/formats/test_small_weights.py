"""Weights that take fewer bits on a GPU."""

import math
import pickle
import tracemalloc

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator

import texelflow as tx
from onnx_builder import floats, node, proto
from texelflow.extend import small_weight

WHOLE = np.random.default_rng(0).integers(-128, 128, (130, 201))


def quantized(shape, bits, group, seed=0):
    """Each group has a scale and a zero point of its own. Of several, the first is all zeros."""
    random, (rows, columns) = np.random.default_rng(seed), (math.prod(shape[:-1]), shape[-1])
    groups = np.ix_(np.arange(rows) // group[0], np.arange(columns) // group[1])
    scales = random.uniform(-0.01, 0.02, (rows, columns)).astype(np.float32)
    scales[0, 0] *= min(group) > 1
    codes, zeros = random.integers(0, 2**bits, (2, rows, columns))
    return ((codes - zeros[groups]).astype(np.float32) * scales[groups]).reshape(shape)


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


GROUPS = [(8, (999, 999)), (8, (999, 1)), (8, (1, 999)), (8, (64, 1)), (4, (32, 1)), (4, (1, 16))]


@pytest.mark.parametrize(("bits", "group"), GROUPS, ids=str)
def test_a_quantised_weight_keeps_its_size_and_its_values(gpu, bits, group):
    w = quantized((390, 301), bits, group)
    small = small_weight(tx.tensor(w))
    assert_allclose(small.numpy(), w, rtol=1e-6)
    data = small._data_on(gpu)
    assert data.lease.texture.nbytes * 8 < 1.2 * w.size * (bits + 64 / max(group))
    assert gpu.download(data, small.spec).tobytes() == small.numpy().tobytes()


@pytest.mark.parametrize(("bits", "group"), GROUPS[1:], ids=str)
def test_kernels_read_a_quantised_weight(gpu, bits, group):
    given = [quantized(s, bits, group) for s in ((101, 83), (3, 3, 20, 37), (2, 37, 70))]
    x, image = floats(9, 101), floats(1, 5, 19, 20)

    def results(w, filter, batch):
        return [
            x @ w,
            tx.matmul(x[:, :83], w, transpose_b=True),
            w @ x[:, :83].T,
            x[:, :37] @ batch,
            tx.conv2d(image, filter, pad="same"),
            tx.gather(w, np.int32([100, 0, 33])),
            tx.sum(w, 1),
            tx.max(-abs(w) - 1, 1),
            w + w,
            batch.reshape(74, 70),
            batch.reshape(37, 2, 70) * 2,
            filter.reshape(-1),
        ]

    small = [small_weight(tx.tensor(w)) for w in given]
    assert all(w._data_on(gpu).layout.coding for w in small)
    found = results(*small), tx.jit(results)(*small)
    with tx.backend("cpu"):
        wanted = results(*map(tx.tensor, given))
    for eager, jitted, want in zip(*found, wanted, strict=True):
        assert_allclose([eager.numpy(), jitted.numpy()], [want.numpy()] * 2, 1e-5, 2e-4)


def test_a_weight_with_one_value_off_its_grid_is_not_moved_onto_it():
    w = quantized((390, 401), 8, (999, 1))
    w[-1, -1] *= np.float32(1.0001)
    assert_array_equal(small_weight(tx.tensor(w)).numpy(), halved(w))


def test_onnx_weights_of_4_and_8_bits_stay_that_small(webgl, tmp_path):
    random, given = np.random.default_rng(0), {"x": floats(1, 128, 3, 256)}
    weights = {
        "codes": random.integers(-127, 128, (64, 128, 3, 3), np.int8),
        "steps": floats(64) / 1000,
        **{name: abs(floats(64)) + 1 for name in ("scale", "offset", "mean", "variance")},
        "pairs": random.integers(0, 256, (400, 8, 16), np.uint8),
        "sizes": floats(400, 8) / 100,
    }
    nodes = [
        node("DequantizeLinear", "codes steps", "filter", axis=0),
        node("Conv", "x filter", "a", pads=[1] * 4),
        node("BatchNormalization", "a scale offset mean variance", "b"),
        node("com.microsoft.MatMulNBits", "b pairs sizes", K=256, N=400, block_size=32),
    ]
    model = loaded(tmp_path, nodes, given, "y", weights)
    before = webgl.memory()["bytes_in_use"]
    y = model.predict(given)
    held = weights["codes"].nbytes + weights["pairs"].nbytes + 2 * weights["sizes"].nbytes
    assert webgl.memory()["bytes_in_use"] - before < 1.2 * held
    with tx.backend("cpu"):
        assert_allclose(y, tx.load_model(tmp_path / "m.onnx").predict(given), atol=1e-4)
        assert_allclose(y, pickle.loads(pickle.dumps(model)).predict(given), atol=1e-4)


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


@pytest.mark.parametrize(("mask", "scale"), [(-1e9, 1), (-1e4, 1e-3), (2**23, 1)])
def test_values_beside_a_mask_are_not_taken_for_zeros(mask, scale):
    w = floats(64, 64) * np.float32(scale)
    w[:, -3:] = mask
    assert_array_equal(small_weight(tx.tensor(w)), w if scale == 1 else halved(w))


def test_the_search_for_scales_needs_little_memory_for_one_long_row():
    w = tx.tensor(floats(1, 2**20))
    tracemalloc.start()
    try:
        small_weight(w)
        assert tracemalloc.get_traced_memory()[1] < 10 * w.nbytes
    finally:
        tracemalloc.stop()
