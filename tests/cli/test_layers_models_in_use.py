"""Loaded layers models under the commands, and under threads beside a graph model."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import texelflow as tx
from graph_builder import small_convnet
from texelflow import layers
from texelflow._cli.main import main

IMAGES = np.random.default_rng(0).random((8, 2, 8, 8, 3), np.float32)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stack = [layers.Conv2D(2, 3, activation="relu"), layers.Flatten(), layers.Dense(3, name="head")]
    model = tx.Sequential([tx.Input((8, 8, 3), name="image"), *stack])
    model.save("layers")
    return model


def test_run(model):
    np.save("x.npy", IMAGES[0])
    assert main(["run", "layers", "--input", "x.npy", "--output", "y.npz", "--backend", "cpu"]) == 0
    with np.load("y.npz") as saved:
        np.testing.assert_allclose(saved["head"], model.predict(IMAGES[0]), atol=1e-6)


def test_inspect(model, capsys):
    assert main(["inspect", "layers"]) == 0
    assert "Conv2D" in capsys.readouterr().out
    assert main(["inspect", "layers", "--json"]) == 0
    assert [x["name"] for x in json.loads(capsys.readouterr().out)["inputs"]] == ["image"]


def test_compare(model, webgl, capsys):
    assert main(["compare", "layers", "--backend", "webgl"]) == 0
    assert "webgl" in capsys.readouterr().out


def test_eight_threads_share_both_kinds_of_model_across_backends(model, webgl, tmp_path):
    graph, output = small_convnet()
    expected = [[m.predict(x) for x in IMAGES] for m in (graph.load(tmp_path, [output]), model)]
    shared = [tx.load_model(tmp_path), tx.load_model("layers")]  # The threads race to trace them.

    def work(i):
        for turn in range(6):
            with tx.backend(["cpu", "webgl"][(i + turn) % 2]):
                for one, results in zip(shared, expected, strict=True):
                    np.testing.assert_allclose(one.predict(IMAGES[i]), results[i], atol=1e-5)

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(8))) == [None] * 8
