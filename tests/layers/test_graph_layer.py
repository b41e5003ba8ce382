"""A loaded graph as a frozen layer."""

import pickle

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from conftest import on_cpu_and_webgl
from graph_builder import GraphBuilder, small_convnet
from onnx_builder import floats, node, proto
from texelflow import layers as L

pytestmark = pytest.mark.filterwarnings("ignore:texelflow will load")

IMAGES, X, W = floats(6, 8, 8, 3), floats(6, 3), floats(3, 2)


def copies(model, folder):
    model.save(folder)
    return tx.load_model(folder), pickle.loads(pickle.dumps(model))


def onnx_file(path, batch, weight=W, **how):
    nodes = [node("MatMul", "x w", "h"), node("Tanh", "h")]
    onnx.save(proto(nodes, {"x": ("float32", [batch, 3])}, weights={"w": weight}), path, **how)
    return path


@on_cpu_and_webgl
def test_a_new_head_is_trained_on_a_graphs_features(backend, tmp_path):
    graph = small_convnet()[0].load(tmp_path / "graph")
    features = graph.predict(IMAGES, "pool")
    head = L.Dense(1, kernel_initializer="zeros", use_bias=False)
    model = tx.Model(x := L.Input((8, 8, 3)), head(graph(x, "pool")))
    model.compile(tx.optimizers.SGD(0.5), "mse")
    model.train_on_batch(IMAGES, np.ones(6))
    assert model.weights == [head.kernel]
    assert_allclose(head.kernel.numpy().ravel(), features.mean(0), rtol=1e-4)
    for version in copies(model, tmp_path / "whole"):
        assert_allclose(version.predict(IMAGES), features @ head.kernel.numpy(), rtol=1e-4)


@pytest.mark.parametrize("batch", [1, 6, "n"])
def test_gradients_pass_an_onnx_model_of_any_batch_size(batch, tmp_path):
    external = {"save_as_external_data": True, "size_threshold": 0}
    model = tx.Sequential([tx.load_model(onnx_file(tmp_path / "m.onnx", batch, **external))])
    assert model.outputs[0].shape == (6 if batch == 6 else None, 2)
    gradient = tx.jit(tx.grad(lambda x: model(x).sum()))(X)
    assert_allclose(gradient, (1 - np.tanh(X @ W) ** 2) @ W.T, atol=1e-5)
    versions = copies(model, tmp_path / "whole")
    (tmp_path / "m.onnx").unlink()
    for version in (*versions, *copies(versions[0], tmp_path / "again")):
        assert_allclose(version.predict(X), np.tanh(X @ W), atol=1e-6)


def test_a_graph_may_be_larger_than_a_models_json(tmp_path, monkeypatch):
    weight = floats(3, 2000)
    model = tx.Sequential([tx.load_model(onnx_file(tmp_path / "m.onnx", "n", weight))])
    monkeypatch.setattr("texelflow._formats.files.MAX_JSON_BYTES", 5000)
    for version in copies(model, tmp_path / "whole"):
        assert_allclose(version.predict(X), np.tanh(X @ weight), atol=1e-5)
    monkeypatch.setattr("texelflow._training.model.MAX_JSON_BYTES", 5000)
    with pytest.raises(ValueError, match="which load_model refuses"):
        tx.Model(x := L.Input((3,)), x @ weight).save(tmp_path / "whole")
    assert tx.load_model(tmp_path / "whole").layers[-1].name == model.layers[-1].name


def test_an_onnx_file_that_has_changed_is_not_saved(tmp_path):
    model = tx.Sequential([tx.load_model(onnx_file(tmp_path / "m.onnx", "n"))])
    onnx_file(tmp_path / "m.onnx", "n", 2 * W)
    with pytest.raises(ValueError, match="has changed since"):
        model.save(tmp_path / "whole")


@pytest.mark.parametrize("batch", [1, None])
def test_a_graph_that_reads_values_runs_before_the_traced_step(batch, tmp_path):
    builder = GraphBuilder()
    x = builder.input("x", [batch, 3])
    found = builder.op("Where", builder.op("Greater", x, np.float32(-9)))
    builder.op("Reshape", builder.op("GatherNd", x, found), [-1, 3])
    graph = builder.load(tmp_path)
    model = tx.Sequential([graph, L.Dense(2, kernel_initializer=tx.initializers.Constant(W))])
    assert model.layers[0]._reads_values and model._trains_under_jit
    model.compile("sgd", "mse")
    assert model.train_on_batch(X, X @ W + 1) == pytest.approx(1)
    assert_allclose(L.GraphLayer(graph)(X), X)
