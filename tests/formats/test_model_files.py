"""Model files as they are really written, and as they are damaged."""

import json
import tracemalloc
import zipfile

import numpy as np
import pytest

import texelflow as tx
from conftest import link
from graph_builder import GraphBuilder, encode_weight, small_convnet, write_model

IMAGE = np.linspace(0, 1, 192, dtype=np.float32).reshape(1, 8, 8, 3)


@pytest.fixture
def saved(tmp_path):
    """The path of a small model, and what it gives for IMAGE."""
    graph, output = small_convnet()
    path = graph.save(tmp_path / "net", [output])
    return path, tx.load_model(path).predict(IMAGE)


def constants(folder, groups, shards):
    """Load a model whose outputs are its weights."""
    names = [entry["name"] for _, entries in groups for entry in entries]
    document = {
        "modelTopology": {"node": [{"name": n, "op": "Const"} for n in dict.fromkeys(names)]},
        "weightsManifest": [{"paths": paths, "weights": entries} for paths, entries in groups],
    }
    return tx.load_model(write_model(folder, document, shards))


def weight(shape=(2,), dtype="float32", **more):
    return {"name": "w", "shape": shape, "dtype": dtype, **more}


def test_json_under_any_name_or_by_its_folder(saved):
    path, expected = saved
    renamed = path.rename(path.with_name("réseau v2.JSON"))
    path.with_name("package.json").write_text("{}")
    for given in (renamed, str(renamed), renamed.parent):
        np.testing.assert_array_equal(tx.load_model(given).predict(IMAGE), expected)
    path.with_name("other.json").write_bytes(renamed.read_bytes())
    with pytest.raises(tx.ModelError, match=r"several models.*other\.json"):
        tx.load_model(path.parent)


@pytest.mark.parametrize("prefix", ["", "outer/inner/", "outer\\"])
def test_zip(saved, tmp_path, prefix):
    path, expected = saved
    with zipfile.ZipFile(tmp_path / "net.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._model.json", b"\0\5")
        for file in path.parent.iterdir():
            archive.writestr(prefix + file.name, file.read_bytes())
    np.testing.assert_array_equal(tx.load_model(tmp_path / "net.zip").predict(IMAGE), expected)
    (tmp_path / "cut.zip").write_bytes((tmp_path / "net.zip").read_bytes()[:300])
    with pytest.raises(tx.ModelError, match="cannot read the zip file"):
        tx.load_model(tmp_path / "cut.zip")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_saved_on_windows(saved, encoding):
    path, expected = saved
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2), encoding, newline="\r\n")
    np.testing.assert_array_equal(tx.load_model(path).predict(IMAGE), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not JSON"),
        ("<html>", "is not JSON"),
        ("[" * 200_000, "is not JSON"),
        ("[]", "no modelTopology"),
        ('{"modelTopology": {"node": 3}}', "list of nodes is malformed"),
        ('{"modelTopology": {"node": []}}', "no outputs"),
        ('{"modelTopology": {"node": [{"name": "a"}]}}', "node 'a' lacks the field 'op'"),
    ],
    ids=lambda text: text[:30],
)
def test_files_that_are_no_models(tmp_path, text, message):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(tx.ModelError, match=message):
        tx.load_model(tmp_path)


def test_missing_file_and_empty_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        tx.load_model(tmp_path / "nowhere")
    with pytest.raises(tx.ModelError, match=r"holds no TensorFlow\.js model"):
        tx.load_model(tmp_path)


def test_weights_of_every_dtype_across_shards_and_groups(tmp_path):
    values = {
        "flags": np.array([True, False, True]),
        "unaligned": np.float32([[1.5, -2]]),
        "text": np.array(["é".encode(), b"", b"a\0"], object),
        "empty": np.zeros((0, 3), np.float32),
        "scalar": np.int32(-(2**31)),
        "complex": np.complex64([1 + 2j]),
    }
    entries, parts = zip(*(encode_weight(*item) for item in values.items()), strict=True)
    data = b"".join(parts[:4])
    shards = {f"part{i}": data[i : i + 5] for i in range(0, len(data), 5)}
    groups = [(list(shards), entries[:4]), ([], []), (["./last"], entries[4:])]
    results = constants(tmp_path, groups, shards | {"last": b"".join(parts[4:])}).predict()
    for name, value in values.items():
        np.testing.assert_array_equal(results[name], value, strict=True)


@pytest.mark.parametrize(
    ("dtype", "quantization", "stored", "expected"),
    [
        ("float32", {"dtype": "uint8", "min": -1, "scale": 0.5}, np.uint8([0, 255]), [-1, 126.5]),
        ("float32", {"dtype": "uint16", "min": 1, "scale": 2}, np.uint16([1, 65535]), [3, 131071]),
        ("float32", {"dtype": "float16"}, np.float16([2**-24, -np.inf]), [2**-24, -np.inf]),
        ("int32", {"dtype": "uint8", "min": -2, "scale": 0.5}, np.uint8([1, 9]), [-1, 3]),
        ("int64", None, np.int64([-5, 7]), [-5, 7]),
        ("float64", None, np.float64([0.5, 3]), [0.5, 3]),
    ],
)
def test_quantized_and_wide_weights(tmp_path, dtype, quantization, stored, expected):
    entry = weight(dtype=dtype, quantization=quantization)
    got = constants(tmp_path, [(["a"], [entry])], {"a": stored.tobytes()}).predict()
    np.testing.assert_array_equal(got, np.array(expected, dtype[:-2] + "32"), strict=True)


@pytest.mark.parametrize(
    ("paths", "entries", "message"),
    [
        (["gone.bin"], [weight()], "'gone.bin' is missing"),
        (["eight", "four"], [weight([4])], "'four' .* truncated.*'w' does not fit"),
        (["four", "eight"], [weight([4])], "'four' .* truncated"),
        ([], [weight()], "'w' is in a group that has no shards"),
        (["eight"], [weight([1], "string")], "'w' does not fit"),
        (["eight"], [weight([-1, -2])], r"'w' is malformed: its shape is \[-1, -2\]"),
        (["eight"], [weight([1.5])], "1.5 is not an integer"),
        (["eight"], [weight(dtype="object")], "unsupported dtype 'object'"),
        (["eight"], [weight(quantization={"dtype": "uint8"})], "'w' lacks the field 'scale'"),
        (["eight"], [weight(quantization={"dtype": "int4"})], "cannot be quantized as 'int4'"),
        (["eight"], [weight([1], "int64")], "does not fit in int32"),
        (["eight"], [weight([1]), weight([1])], "two weights named 'w'"),
        (["four", "./four"], [weight()], "'four' more than once"),
    ],
)
def test_bad_manifests(tmp_path, paths, entries, message):
    with pytest.raises(tx.ModelError, match=message):
        constants(tmp_path, [(paths, entries)], {"four": bytes(4), "eight": b"12345678"})


def test_spare_bytes_are_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="3 bytes more"):
        constants(tmp_path, [(["a"], [weight()])], {"a": bytes(11)})


@pytest.mark.parametrize("dtype", ["float32", "string"])
def test_a_huge_claim_is_refused_before_anything_is_read(tmp_path, dtype):
    first = weight([2**20]) | {"name": "first"}
    groups, shards = [(["a"], [first]), (["b"], [weight([2**40], dtype)])], {"a": bytes(2**22)}
    constants(tmp_path, groups[:1], shards)  # So that imports are not measured.
    tracemalloc.start()
    try:
        with pytest.raises(tx.ModelError, match="'w' does not fit"):
            constants(tmp_path, groups, shards | {"b": bytes(8)})
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "path", ["../outside", "a/../../outside", "..\\outside", "{}", "file://{}"]
)
def test_shards_stay_in_the_folder(tmp_path, path):
    (tmp_path / "outside").write_bytes(bytes(8))
    with pytest.raises(tx.ModelError, match="outside the model's folder"):
        constants(tmp_path / "net", [([path.format(tmp_path / "outside")], [weight()])], {})


def test_links_lead_only_to_where_the_json_lies(saved, tmp_path):
    path, expected = saved
    linked = tmp_path / "linked"
    linked.mkdir()
    for file in path.parent.iterdir():
        link(linked / file.name, file)
    np.testing.assert_array_equal(tx.load_model(linked).predict(IMAGE), expected)
    (linked / "model.json").unlink()
    (linked / "model.json").write_bytes(path.read_bytes())
    with pytest.raises(tx.ModelError, match="link that leads outside"):
        tx.load_model(linked)


@pytest.mark.parametrize(
    "spell",
    [lambda word: word, lambda word: list(word.encode())],
    ids=["plain", "character codes"],
)
def test_attributes_in_other_spellings(saved, spell):
    path, expected = saved
    document = json.loads(path.read_text())
    nodes = {node["name"]: node for node in document["modelTopology"]["node"]}
    nodes["image"]["attr"]["dtype"] = {"type": 2}
    nodes["conv"]["attr"] |= {
        "padding": {"s": spell("SAME")},
        "data_format": {"s": spell("NHWC")},
        "fused_ops": {"list": {"s": [spell("BiasAdd"), spell("Relu")], "i": []}},
        "strides": {"list": {"i": [1, 2.0, "2", 1]}},
        "epsilon": {"f": "Infinity"},
        "explicit_paddings": {"list": {}},
    }
    nodes["pool"]["input"][0] = "conv:0"
    nodes["pool"]["input"].append("^image")
    document["modelTopology"]["node"].reverse()
    path.write_text(json.dumps(document))
    np.testing.assert_array_equal(tx.load_model(path).predict(IMAGE), expected)


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({}, ["x", "y"]),
        ({"signature": None, "userDefinedMetadata": None}, ["x", "y"]),
        ({"signature": {"outputs": {"out": {"name": "y"}}}}, ["x", "out"]),
        ({"signature": {"inputs": {"in": {"name": "x:0"}}}}, ["in", "y"]),
        ({"userDefinedMetadata": {"signature": {"outputs": {"a": {"name": "y:0"}}}}}, ["x", "a"]),
    ],
)
def test_places_of_the_signature(tmp_path, fields, names):
    graph = GraphBuilder()
    graph.op("Neg", graph.input("x"), name="y")
    model = graph.load(tmp_path, **fields)
    assert [info.name for info in model.inputs + model.outputs] == names
    for name in (names[0], f"{names[0]}:0", "x"):
        assert model.predict({name: [[1.0]]}).tolist() == [[-1.0]]
