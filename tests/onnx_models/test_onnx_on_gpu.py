"""What an ONNX model costs a GPU: passes, shaders, transfers and copies."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import texelflow as tx
from support.onnx_builder import floats, model, node, proto
from texelflow.extend import load_backend


@pytest.fixture(autouse=True)
def on_webgl(webgl):
    with tx.backend("webgl"):
        yield


def passes(parts, x):
    """Their names, once the result has been checked."""
    m = model(*parts)
    [want] = ReferenceEvaluator(proto(*parts)).run(None, {"x": x})
    assert_allclose(m.predict(x), want, rtol=1e-4, atol=1e-4)
    return [each.name for each in tx.explain(m, x).passes]


def counted(function):
    counters = load_backend("webgl").counters
    before = counters()
    function()
    return {name: count - before[name] for name, count in counters().items()}


def test_the_layout_changes_only_at_the_ends_and_batch_norms_fold():
    nodes = [
        node("Conv", "x w b", "a", "conv", pads=[1] * 4),
        node("BatchNormalization", "a scale b mean variance", "n", "norm"),
        node("Relu", "n", "r"),
        node("MaxPool", "r", "p", kernel_shape=[2, 2], strides=[2, 2]),
        node("Resize", "p _ twice", "u"),
        node("Concat", "u r", "c", axis=1),
        node("Conv", "c each", "d", group=8, pads=[1] * 4),
        node("GlobalAveragePool", "d", "g"),
        node("Mul", "d g", "m"),
        node("Conv", "m each", group=8),
    ]
    weights = {
        "w": floats(4, 3, 3, 3),
        "each": floats(8, 1, 3, 3),
        "twice": np.float32([1, 1, 2, 2]),
    }
    weights |= {
        "b": floats(4),
        "scale": floats(4),
        "mean": floats(4),
        "variance": 1 + floats(4) ** 2,
    }
    parts = nodes, {"x": (x := floats(1, 3, 6, 6))}, "y", weights
    names = passes(parts, x)
    assert ["Transpose" in name for name in names] == [True, *[False] * (len(names) - 2), True]
    assert names[1] == "Conv2D+Add+Relu" and model(*parts).nodes["conv+norm"] == "Conv"


def test_a_spelled_out_layer_norm_and_gelu_fuse():
    nodes = [
        node("MatMul", "x w", "a"),
        node("Div", "a root", "b"),
        node("Erf", "b", "c"),
        node("Add", "c one", "d"),
        node("Mul", "a d", "gelu"),
        node("ReduceMean", "gelu last", "mean"),
        node("Sub", "gelu mean", "centred"),
        node("Pow", "centred two", "square"),
        node("ReduceMean", "square last", "variance"),
        node("Add", "variance one", "e"),
        node("Sqrt", "e", "deviation"),
        node("Div", "centred deviation"),
    ]
    numbers = {"root": np.float32(2**0.5), "one": np.float32(1), "two": np.float32(2)}
    weights = {"w": floats(8, 8), "last": np.int64([-1]), **numbers}
    assert len(passes((nodes, {"x": (x := floats(5, 8))}, "y", weights), x)) == 4


def test_attention_scales_masks_and_divides_within_its_products():
    x = floats(1, 2, 5, 8)
    m = model([node("Attention", "x x x", is_causal=1)], {"x": x}, opset=23)
    assert len(tx.explain(m, x).passes) == 5


def test_shape_arithmetic_reads_nothing_back():
    nodes = [
        node("Shape", "x", "shape"),
        node("Cast", "shape", "real", to=TensorProto.FLOAT),
        node("Div", "real two", "half"),
        node("Cast", "half", "ends", to=TensorProto.INT64),
        node("Slice", "x zero ends"),
    ]
    m = model(nodes, {"x": ("float32", [None])}, "y", {"two": np.float32(2), "zero": np.int64([0])})
    work = counted(lambda: m(floats(7)))
    assert (work["passes"], work["downloads"]) == (1, 0) and m(floats(7)).shape == (3,)


def decoder():
    nodes = [
        node("Gather", "table ids", "x"),
        node("Unsqueeze", "x one", "q"),
        node("Attention", "q q q _ keys values", "a next_keys next_values", is_causal=1),
        node("Transpose", "table", "head"),
        node("MatMul", "a head"),
    ]
    cache = ("float32", [1, 1, "past", 8])
    inputs = {"ids": ("int64", [1, "new"]), "keys": cache, "values": cache}
    weights = {"table": floats(4099, 8), "one": np.int64([1])}
    return model(nodes, inputs, "y next_keys next_values", weights, opset=23)


def test_a_cache_stays_on_the_device_and_a_new_length_compiles_nothing():
    m, ids, cache = decoder(), np.arange(20)[None], [np.zeros((1, 1, 0, 8), np.float32)] * 2
    whole = m.predict([ids, *cache])["y"]
    results = []

    def step(i):
        y, *cache[:] = m([ids[:, i : i + 1], *cache]).values()
        results.append(y)

    work = [counted(lambda i=i: step(i)) for i in range(20)][3:]
    assert {(each["compiles"], each["downloads"]) for each in work} == {(0, 0)}
    assert_allclose(np.concatenate(results, 2), whole, atol=1e-4)


def in_use():
    return load_backend("webgl").memory()["bytes_in_use"]


def test_weights_are_held_once():
    gc.collect()
    m, cache = decoder(), np.zeros((1, 1, 0, 8), np.float32)
    on_host = weakref.ref(m._store.weights["table"]._host)
    before = in_use()
    results = [m.predict([np.arange(n)[None], cache, cache])["y"] for n in (1, 2, 3)]
    assert on_host() is None and in_use() - before < 1.2 * 4099 * 8 * 4
    with tx.backend("cpu"):
        assert_allclose(m.predict([[[0]], cache, cache])["y"], results[0], atol=1e-5)
