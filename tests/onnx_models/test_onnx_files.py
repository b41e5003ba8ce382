"""External data, and files that are damaged or of another format."""

import gzip
import os
import pickle
import re
import subprocess
import sys
import zipfile

import onnx
import pytest
from onnx import helper

import texelflow as tx
from conftest import link
from support.onnx_builder import floats, model, node, proto

W = floats(20, 20)


def adding(**more):
    return proto([node("Add", "x w")], {"x": W}, weights={"w": W}, **more)


def refused(path, text):
    with pytest.raises(tx.ModelError, match=re.escape(text)):
        tx.load_model(path)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path / "model" / "m.onnx"


@pytest.fixture
def external(path):
    """Saves a model with external data. Gives a function that changes where it says that is."""
    onnx.save(adding(), path, save_as_external_data=True, location="m.data")

    def change(**fields):
        saved = onnx.load(path, load_external_data=False)
        for entry in saved.graph.initializer[0].external_data:
            entry.value = fields.get(entry.key, entry.value)
        path.write_bytes(saved.SerializeToString())

    return change


def test_external_data_is_read_at_load(path, external):
    m = tx.load_model(path.parent)
    path.with_suffix(".data").write_bytes(bytes(1600))
    assert (m.predict(0 * W) == W).all()


@pytest.mark.parametrize("location", ["../m.data", "/m.data", "..\\m.data", "C:/m.data"])
def test_external_data_lies_in_the_folder(path, external, location):
    path.with_suffix(".data").rename(path.parents[1] / "m.data")
    external(location=location)
    refused(path, f"{location!r} lies outside the model's folder")


def test_external_data_may_not_be_a_link_out(path, external):
    path.with_suffix(".data").rename(outside := path.parents[1] / "m.data")
    link(path.with_suffix(".data"), outside)
    refused(path, "leads outside the model's folder")


def test_links_of_a_download_cache_are_followed(path, external, tmp_path):
    for name in ("m.onnx", "m.data"):
        link(tmp_path / name, (path.parent / name).rename(path.parent / f"blob{name[-1]}"))
    assert (tx.load_model(tmp_path / "m.onnx").predict(0 * W) == W).all()


def test_external_data_must_be_whole(path, external):
    data = path.with_suffix(".data")
    with pytest.raises(tx.ModelError, match="load the model by path"):
        tx.onnx.InferenceSession(path.read_bytes())
    data.write_bytes(bytes(1599))
    refused(path, "'m.data' is truncated")
    data.write_text("version https://git-lfs.github.com/spec/v1\n")
    refused(path, "m.data is a Git LFS pointer")
    data.unlink()
    refused(path, "'m.data' is missing")


def test_every_truncation_is_refused(path):
    whole = proto([node("Neg", "x")], {"x": W}).SerializeToString()
    # What follows the first opset is only further opsets.
    for length in range(whole.index(b"B\x04") + 6):
        path.write_bytes(whole[:length])
        refused(path, "truncated")


@pytest.mark.parametrize("dims", [[20, 21], [2**40, 2**20], [-20, -20]])
@pytest.mark.parametrize("raw", [False, True])
def test_data_must_back_a_size(path, dims, raw):
    saved = adding()
    if not raw:
        saved.graph.initializer[0].CopyFrom(helper.make_tensor("w", 1, [20, 20], W.ravel()))
    saved.graph.initializer[0].dims[:] = dims
    path.write_bytes(saved.SerializeToString())
    refused(path, "the weight 'w'")


def test_sparse_weights_are_read_up_to_a_limit(path):
    saved = proto([node("Identity", "w")])
    values, places = (helper.make_tensor("w", kind, [1], [3]) for kind in (1, 7))
    saved.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 2]))
    onnx.save(saved, path)
    assert tx.load_model(path).predict().tolist() == [[0, 0], [0, 3]]
    saved.graph.sparse_initializer[0].dims[0] = 2**40
    onnx.save(saved, path)
    refused(path, "past 268,435,456 values")


@pytest.mark.parametrize(
    ("nodes", "text"),
    [
        (
            [node("Odd", "x", "a", "one"), node("ai.onnx.ml.ZipMap", "a", name="two")],
            "'Odd' (as in node 'one'), 'ai.onnx.ml.ZipMap' (as in node 'two'); the ai.onnx.ml",
        ),
        ([node("Add", "x y", "a"), node("Neg", "a")], "a cycle through node 'a' (Add), node 'y'"),
        ([node("Neg", "lost")], "node 'y' (Neg) has a dangling input: no value is named 'lost'"),
        ([node("Neg", "x", "a")], "dangling output: no value is named 'y'"),
        ([node("Neg", "x"), node("Exp", "x")], "more than one value named 'y'"),
        ([node("Neg", "x x")], "takes at most 1 inputs"),
        ([node("Add", "_ x")], "leaves out an input"),
        ([node("Add", "x x", broadcast=1)], "unsupported attribute 'broadcast'"),
        ([node("Concat", "x")], "lacks the attribute 'axis'"),
        ([node("Concat", "x", axis="last")], "'axis' of node 'y' (Concat) must be of type INT"),
    ],
)
def test_bad_graphs(nodes, text):
    with pytest.raises(tx.ModelError, match=re.escape(text)):
        model(nodes, {"x": W})


@pytest.mark.parametrize(
    ("depth", "calls", "last", "text"),
    [(2, 1, "local.F0", "a cycle"), (17, 1, "Neg", "nests more"), (12, 10, "Neg", "32 MiB")],
)
def test_functions_are_bounded(depth, calls, last, text):
    def function(i):
        kind = f"local.F{i + 1}" if i + 1 < depth else last
        nodes = [node(kind, "a", f"b{n}") for n in range(calls)]
        return helper.make_function("local", f"F{i}", ["a"], ["b0"], nodes, [])

    with pytest.raises(tx.ModelError, match=text):
        model([node("local.F0", "x")], {"x": W}, functions=list(map(function, range(depth))))


def test_loading_does_not_grow_weights():
    nodes = [node("Concat", f"w{i} w{i}", f"w{i + 1}", axis=0) for i in range(60)]
    m = model(nodes, outputs="w60", weights={"w0": floats(1)})
    assert m.predict(outputs="w10").shape == (1024,)


def zipped(path, name):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(name, "")
    return path.read_bytes()


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\r\n", "git lfs pull"),
        ("m.onnx", b"\n\n<!DOCTYPE html>", "a web page"),
        ("m.onnx", gzip.compress(b""), "unpack it"),
        ("m.zip", "m.onnx", "unpack it"),
        ("m.pt", "archive/data.pkl", "torch.onnx.export"),
        ("m.bin", pickle.dumps({}), "never run"),
        ("m.tflite", b"\x1c\0\0\0TFL3", "--tflite"),
        ("m.pb", b"\n\x05", "--graphdef"),
        ("saved_model.pb", b"\x08\x01\x12", "--saved-model"),
        ("m.h5", b"\x89HDF\r\n", ".keras"),
    ],
)
def test_other_formats_are_named(tmp_path, name, content, text):
    path = tmp_path / name
    path.write_bytes(zipped(path, content) if isinstance(content, str) else content)
    refused(path, text)


def test_a_model_is_known_by_its_content(tmp_path):
    for name in ("M.ONNX", "m.pb", "download"):
        (tmp_path / name).write_bytes(adding().SerializeToString())
        assert tx.load_model(tmp_path / name).count_params() == 400
    (tmp_path / "other.onnx").touch()
    refused(tmp_path, "several ONNX models")


def test_without_the_extra_only_loading_fails(path):
    onnx.save(adding(), path)
    code = (
        "import sys, pydoc; sys.modules['onnx'] = sys.modules['ml_dtypes'] = None; "
        "import texelflow as tx; pydoc.render_doc(tx); tx.load_model(sys.argv[1])"
    )
    run = subprocess.run(
        [sys.executable, "-c", code, os.fspath(path)], capture_output=True, text=True
    )
    assert "MissingExtraError: an ONNX model needs the extra 'onnx'" in run.stderr


def test_an_attribute_whose_name_is_no_text_is_refused(path):
    whole = proto([node("Softmax", "x", axis=0)], "x").SerializeToString()
    path.write_bytes(whole.replace(b"axis", b"ax\xffs"))
    with pytest.raises(tx.ModelError, match=r"Softmax\) is damaged"):
        tx.load_model(path)
