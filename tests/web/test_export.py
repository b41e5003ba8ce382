"""What `export` writes and refuses. No browser is needed here."""

import gzip
import os
import subprocess
import sys

import numpy as np
import pytest

import texelflow as tx
from graph_builder import GraphBuilder, small_convnet
from texelflow._cli.main import main
from texelflow.extend import freeze
from texelflow_webgl._ir.values import webgl

X = np.ones((2, 3), np.float32)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_command_needs_no_gl_and_no_browser(tmp_path):
    graph, output = small_convnet()
    graph.save(tmp_path, [output])
    code = (
        "import sys; sys.modules['websockets'] = None; from texelflow._cli.main import main; "
        "assert main(['export', 'model.json', 'site', '--weights', 'float16']) == 0; "
        "import texelflow; assert list(texelflow.memory()) == ['cpu']"
    )
    environment = os.environ | {"PATH": "", "TEXELFLOW_BACKEND": "webgl"}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    files = contents(tmp_path / "site")
    assert {name.partition("-")[0] for name in files} == {
        "model.js",
        "model.d.ts",
        "index.html",
        "weights",
        "recorded",
    }
    assert len(gzip.compress(files["model.js"])) < 20_000


class Peeking(tx.layers.Layer):
    def call(self, x):
        return x if x.numpy().any() else -x

    def compute_output_shape(self, shape):
        return shape


def changes_its_argument(cache):
    cache["x"] = cache["x"] + 1
    return cache["x"]


@pytest.mark.parametrize(
    ("function", "x", "cause"),
    [
        (lambda x: tx.unique(tx.reshape(x, -1))[0], X, "Unique runs on the host"),
        (lambda x: x if x.numpy().any() else -x, X, "cannot read"),
        (Peeking(name="peek"), X, "the layer 'peek'"),
        (lambda x: x, tx.tensor(["a"]), "string"),
        (lambda x: {"label": tx.tensor("a")}, X, "the output 'label' holds strings"),
        (changes_its_argument, {"x": X}, "changes an argument"),
    ],
)
def test_what_is_not_static_is_named_and_nothing_is_written(function, x, cause, tmp_path):
    with pytest.raises(tx.TracingError, match=cause):
        tx.export(function, x, to=tmp_path / "site")
    assert list(tmp_path.iterdir()) == []


def test_a_dynamic_graph_names_its_node(tmp_path, capsys):
    graph = GraphBuilder()
    found = graph.op("Where", graph.input("mask", (2, 3), "bool"), name="found")
    graph.save(tmp_path, [found])
    assert main(["export", str(tmp_path / "model.json"), str(tmp_path / "site")]) == 2
    assert "'found'" in capsys.readouterr().err and not (tmp_path / "site").exists()


@pytest.mark.parametrize(
    ("options", "kind"),
    [({"weights": "int8"}, "float16"), ({"image_range": (0, 1, 2)}, "two numbers")],
)
def test_bad_options_are_refused(options, kind, tmp_path):
    with pytest.raises(ValueError, match=kind):
        tx.export(tx.relu, X, to=tmp_path, **options)


def test_a_second_export_replaces_only_its_own_files(tmp_path):
    (tmp_path / "notes.bin").write_text("mine")
    tx.export(lambda x: x + X, X, to=tmp_path)
    first = contents(tmp_path)
    tx.export(lambda x: x + 2 * X, X, to=tmp_path)
    second = contents(tmp_path)
    assert len(second) == len(first) and second.keys() != first.keys() and "notes.bin" in second
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(FileExistsError, match=r"index\.html is not from an export"):
        tx.export(lambda x: x + X, X, to=tmp_path)
    assert contents(tmp_path) == second | {"index.html": b"mine"}


def test_exporting_changes_no_variable_and_draws_no_seed(tmp_path):
    total = tx.Variable(0.0)

    def step():
        total.assign(total + tx.random_uniform(()))
        return total

    tx.set_seed(3)
    tx.export(step, to=tmp_path)
    drawn = tx.random_uniform(()).item()
    tx.set_seed(3)
    assert (total.numpy(), drawn) == (0, tx.random_uniform(()).item())


def test_float16_halves_matrices_and_spares_what_it_would_spoil(tmp_path):
    def weight_bytes(w, **options):
        tx.export(lambda x: x @ w, np.ones((1, 64)), to=tmp_path, **options)
        return sum(file.stat().st_size for file in tmp_path.glob("weights*"))

    w = np.random.default_rng(0).normal(size=(64, 64))
    assert weight_bytes(w) == 2 * weight_bytes(w, weights="float16") == w.size * 4
    assert {weight_bytes(w * scale, weights="float16") for scale in (1e6, 1e-7)} == {w.size * 4}


def test_float16_warns_where_it_changes_the_result(tmp_path):
    w = np.array([[1.0001, 1.0002], [1, 1]])
    with pytest.warns(UserWarning, match="change the output 'output'") as caught:
        tx.export(lambda x: x @ w, np.array([[1.0, -1]]), to=tmp_path, weights="float16")
    assert caught[0].filename == __file__


def test_a_tensor_past_the_least_texture_warns(tmp_path):
    with pytest.warns(UserWarning, match="textures 4096 wide"):
        tx.export(
            lambda x: tx.sum(tx.cumsum(tx.broadcast_to(x, (2**24 + 64,)))),
            np.ones(1),
            to=tmp_path,
        )


def test_names_come_from_parameters_and_keys():
    def function(image, extras, scale):
        return {"a": image * scale, "b": [extras["k"], extras["v"]]}

    frozen = freeze(function, (X, {"k": X, "v": X}, 2.0), webgl)
    assert [x.name for x in frozen.inputs] == ["image", "extras/k", "extras/v"]
    assert list(frozen.outputs) == ["a", "b/0", "b/1"]


def test_limits_are_those_of_pythons_own_checks():
    ids, table = np.array([[1, 2]]), tx.ones((7, 3))
    embedding = tx.Sequential([tx.Input((2,)), tx.layers.Embedding(9, 3)])
    limits = [
        freeze(function, [ids], webgl).inputs[0].limits
        for function in (
            lambda i: table[i],
            embedding,
            lambda i: i + 1,
            lambda i: tx.gather_nd(table, i),
        )
    ]
    assert limits == [[(-7, 6)], [(0, 8)], None, [(0, 6), (0, 2)]]
