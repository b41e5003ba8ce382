"""onnxruntime's interface, ONNX's own, and the commands."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

import texelflow as tx
import texelflow.onnx as ort
from support.onnx_builder import node, proto
from texelflow._cli.main import main
from texelflow.onnx import backend as onnx_backend

X = np.float32([[1, -2, 3]])


def two_outputs():
    nodes = [node("Neg", "x", "minus", "negate"), node("ArgMax", "x", "best", axis=1)]
    outputs = {"minus": ("float32", ["n", 3]), "best": ("int64", [None, 1])}
    made = proto(nodes, {"x": ("float32", ["n", 3])}, outputs)
    onnx.helper.set_model_props(made, {"classes": "a\nb"})
    return made


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(made):
        onnx.save(made, "m.onnx")
        return "m.onnx"

    return save


def test_a_session(saved):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    providers = [("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
    for given in (saved(two_outputs()), two_outputs().SerializeToString()):
        session = ort.InferenceSession(given, options, providers=providers)
        assert session.get_inputs() == [ort.NodeArg("x", "tensor(float)", ["n", 3])]
        assert session.get_outputs()[1] == ort.NodeArg("best", "tensor(int64)", [None, 1])
        assert session.get_modelmeta().custom_metadata_map == {"classes": "a\nb"}
        assert session.get_providers() == ["cpu"]
        assert [y.tolist() for y in session.run(None, {"x": X})] == [[[-1, 2, -3]], [[2]]]
        [best] = session.run(["best"], {"x": X}, ort.RunOptions())
        assert best.dtype == np.int64
    with pytest.raises(ValueError, match=r"\['x'\] are missing"):
        session.run(None, {})


def test_options_can_be_read_back():
    session = ort.InferenceSession(two_outputs().SerializeToString())
    session.disable_fallback()
    options = session.get_session_options()
    options.add_free_dimension_override_by_name("n", 1)
    options.intra_op_num_threads += 2
    assert (options.intra_op_num_threads, ort.SessionOptions().intra_op_num_threads) == (2, 0)
    assert session.get_provider_options() == {"cpu": {}}


def test_a_provider_may_be_a_backend(webgl):
    session = ort.InferenceSession(two_outputs().SerializeToString(), providers=["webgl"])
    before = tx.extend.load_backend("webgl").counters()["passes"]
    with tx.backend("cpu"):
        assert session.run(None, {"x": X})[1] == 2 and session.get_providers() == ["webgl"]
    assert tx.extend.load_backend("webgl").counters()["passes"] > before
    with pytest.raises(ValueError, match="wegbl"):
        session.set_providers(["wegbl"])


def test_the_backend_interface():
    assert onnx_backend.prepare(two_outputs()).run([X])["best"].tolist() == [[2]]
    assert onnx_backend.run_node(node("Clip", "x _ most"), [X, np.float32(0)]).y.tolist() == [
        [0, -2, 0]
    ]
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA")
    assert onnx_backend.is_compatible(two_outputs())
    assert not onnx_backend.is_compatible(proto([node("Odd", "x")], {"x": X}))


def printed(capsys, *words):
    assert main(list(words)) == 0
    return capsys.readouterr().out


def test_the_commands_take_it(saved, capsys, webgl):
    path = saved(two_outputs())
    facts = json.loads(printed(capsys, "inspect", path, "--json"))
    assert (facts["format"], facts["ops"]) == ("onnx", {"Neg": 1, "ArgMax": 1})
    assert "float32[4,3]" in printed(capsys, "run", path, "--length", "n=4", "--node", "negate")
    assert "agrees" in printed(capsys, "compare", path, "-b", "cpu", "-b", "webgl")
    report = printed(capsys, "conformance", "--model", path, "-b", "cpu", "--in-process", "--json")
    assert '"negate"' in report
    assert "Wrote" in printed(capsys, "export", path, "site")
    assert main(["run", path, "--length", "m=4"]) == 2
    assert "the model's names are ['n']" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:the model has float64")
@pytest.mark.parametrize("dtype", ["float16", "float64", "int64", "uint8"])
def test_the_commands_take_any_dtype(saved, capsys, webgl, dtype):
    path = saved(proto([node("Add", "x x")], {"x": (dtype, [3])}, {"y": (dtype, [3])}))
    assert "agrees" in printed(capsys, "compare", path, "-b", "webgl")
    assert "Wrote" in printed(capsys, "export", path, "site")


def test_compare_takes_a_sequence(saved, capsys, webgl):
    path = saved(
        proto([node("SplitToSequence", "x", axis=1), node("Neg", "x", "z")], {"x": X}, "y z")
    )
    report = printed(capsys, "compare", path, "-b", "webgl")
    assert "y/2" in report and "agrees" in report


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.txt", "cat\ndog\nénu\n".encode()),
        ("labels.txt", "cat\r\ndog\r\nénu\r\n\r\n".encode("utf-8-sig")),
        ("labels.json", '["cat", "dog", "énu"]'.encode("utf-16")),
        ("config.json", '{"id2label": {"2": "énu", "0": "cat", "1": "dog"}}'.encode()),
    ],
)
def test_top_classes(saved, capsys, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    np.save("x.npy", -np.log(np.float32([[1, 6, 3]])))
    words = "run", saved(two_outputs()), "--input", "x.npy", "--labels", name, "--top", "2"
    assert printed(capsys, *words).split()[2:6] == ["0.6", "dog", "0.3", "énu"]
    [top] = json.loads(printed(capsys, *words, "--json"))["outputs"][0]["top"]
    assert [each["index"] for each in top] == [1, 2]


def test_labels_must_fit(saved, capsys, tmp_path):
    (tmp_path / "labels.txt").write_text("cat\ndog")
    assert main(["run", saved(two_outputs()), "--labels", "labels.txt"]) == 2
    assert (
        "there are 2 labels, but the outputs are 'minus' (float32[1,3])" in capsys.readouterr().err
    )


def test_an_image_output_is_written_as_a_picture(saved, capsys):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 5, 3), np.uint8)
    pixels[0, 0] = 0, 255, 0
    Image.fromarray(pixels).save("in.png")
    path = saved(proto([node("Neg", "x")], {"x": ("float32", [1, 3, "height", "width"])}))
    words = "run", path, "--input", "in.png", "--output", "out.PNG"

    def written(*options):
        printed(capsys, *words, *options)
        with Image.open("out.PNG") as picture:
            return np.asarray(picture)

    assert (written() == 255 - pixels).all()
    normalized = "--image-mean", "1", "--image-std", "2", "2", "1", "--output-range", "0", "0.5"
    assert (written(*normalized)[..., :2] == 255 - pixels[..., :2]).all()
    assert main(["run", saved(two_outputs()), "--output", "out.png"]) == 2
    assert "0 of the outputs" in capsys.readouterr().err
