import json
import shlex
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import texelflow as tx
from faulty_backends import Faulty, registered
from graph_builder import GraphBuilder, small_convnet, type_attr
from texelflow._cli.main import main
from texelflow.extend import KERNELS, KernelTable, load_backend, rehearse
from texelflow_conformance._entry import ENTRIES


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Gives the command's status, what it printed, and its results."""
    monkeypatch.chdir(tmp_path)
    graph, output = small_convnet()
    graph.save(tmp_path / "convnet", [output])

    def run(*arguments):
        Path("r.json").unlink(missing_ok=True)
        status = main(["conformance", "--json", "r.json", *arguments])
        results = json.loads(Path("r.json").read_text())["results"] if status < 2 else None
        return status, "".join(capsys.readouterr()), results

    return run


def off_by_one(right, k, *inputs):
    return right(k, *inputs) + 1


def lacking(backend, *names):
    class Lacking(KernelTable):
        def find(self, kernel, specs):
            return None if kernel.name in names else load_backend("cpu").kernels.find(kernel, specs)

    backend.kernels = Lacking()
    return registered(backend)


def failures(results):
    return {(r["kernel"], r["origin"]) for r in results if r["status"] != "passed"}


def test_each_backend_is_certified_for_the_calls_that_it_gets(run, webgl):
    status, text, results = run("-b", "cpu,webgl", "--model", "convnet")
    assert (status, failures(results)) == (0, set())
    for backend in ("cpu", "webgl"):
        with tx.backend(backend):
            nodes = tx.explain(tx.load_model("convnet"), np.ones((1, 8, 8, 3))).lowered.nodes
        checked = {(r["kernel"], r["check"]) for r in results if r["backend"] == backend}
        assert {(n.call.kernel.name, c) for n in nodes for c in ("values", "fused")} <= checked
    assert "the calls of convnet, random inputs from seed 0" in text


def test_a_fault_names_its_node_and_spreads_no_further(run):
    backend = lacking(Faulty("BatchMatMul", off_by_one), "Conv2D", "FusedConv2D")
    status, text, results = run("-b", backend, "--model", "convnet")
    assert (status, failures(results)) == (1, {("BatchMatMul", "conv"), ("BatchMatMul", "logits")})
    assert "node or layer: conv\n" in text


def test_a_layers_model_is_checked_on_its_own_weights_and_the_given_input(run):
    def wrong_for_seven(right, k, a, b):
        return right(k, a, b) + ((a == 7).any() and b.shape == (3, 37))

    dense = [tx.layers.Dense(37, name="wide"), tx.layers.Dense(2, name="last")]
    tx.Sequential([tx.Input([3]), *dense]).save("layers")
    np.save("x.npy", np.float32([[1, 7, 2]]))
    backend = lacking(Faulty("BatchMatMul", wrong_for_seven), "_FusedMatMul")
    assert run("-b", backend, "--model", "layers")[0] == 0
    _, _, results = run("-b", backend, "--model", "layers", "--input", "x.npy")
    assert failures(results) == {("BatchMatMul", "wide")}
    for replay in [r["replay"] for r in results if "replay" in r]:
        status, _, again = run(*shlex.split(replay)[2:])
        assert (status, len(again)) == (1, 1)


def test_a_repeated_call_is_checked_once_on_telling_values_or_for_each_node(run, tmp_path):
    graph = GraphBuilder()
    x = graph.input("x", [4])
    flat = graph.op("Exp", graph.op("Floor", x), name="flat")
    graph.save(tmp_path / "twice", [flat, graph.op("Exp", x, name="varied")])
    arguments = "-b", registered(Faulty()), "--model", "twice", "-k", "Exp", "--check", "values"
    assert [r["origin"] for r in run(*arguments)[2]] == ["varied"]
    assert sorted(r["origin"] for r in run(*arguments, "--full")[2]) == ["flat", "varied"]


def test_the_calls_are_those_after_the_rewrites():
    seen = []
    function = tx.jit(lambda x: tx.relu(x.T.T))
    rehearse(lambda: function(np.float32([[-1, 2]])), "cpu", lambda k, x, _: seen.append((k, x)))
    assert [(k.name, x.tolist()) for k, [x] in seen] == [("Relu", [[-1, 2]])]


def test_a_missing_kernel_fails_even_if_it_is_declared(run):
    backend = Faulty()
    backend.expected_failures = {"BatchMatMul-*": "not written yet"}
    status, _, results = run("-b", lacking(backend, "BatchMatMul"), "--model", "convnet")
    assert (status, failures(results)) == (1, {("BatchMatMul", "logits")})
    assert {r["status"] for r in results} == {"passed", "unsupported"}


def test_an_index_that_the_model_computes_may_be_out_of_range(run, tmp_path):
    graph = GraphBuilder()
    indices = graph.op(
        "Cast", graph.op("Add", graph.input("x", [2]), [0.0, 9.0]), DstT=type_attr("int32")
    )
    graph.save(tmp_path / "gather", [graph.op("GatherV2", [1.0, 2.0], indices, 0)])
    status, _, results = run("-b", "cpu", "--in-process", "--model", "gather")
    assert (status, "GatherV2" in {r["kernel"] for r in results}) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model missing", "missing"),
        ("--model convnet -k TopK", "no call that passes"),
        ("--model convnet --input missing.npy", "missing.npy"),
        ("--image-size 4 4", "--image-size is for the inputs of a --model"),
    ],
)
def test_bad_use_is_refused(run, arguments, message):
    status, text, _ = run("-b", "cpu", *arguments.split())
    assert (status, message in text) == (2, True)


@pytest.mark.parametrize("name", ["Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool"])
def test_a_reference_never_holds_all_of_an_images_patches(name):
    x, pooling = np.ones((1, 100, 100, 32)), "Pool" in name
    kernel = KERNELS[name](**{"filter_size": 9} if pooling else {})
    tracemalloc.start()
    [y] = ENTRIES[name].evaluate(kernel, [x] if pooling else [x, np.ones((9, 9, 32, 1))])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert y.shape[1:3] == (92, 92)
    assert peak < 81 * x.nbytes / 4
