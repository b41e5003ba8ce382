"""`texelflow run` and `texelflow inspect`."""

import json
import zipfile

import numpy as np
import pytest

import texelflow as tx
from graph_builder import GraphBuilder, shape_attr, small_convnet
from texelflow._cli.main import main


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    assert main(["run", ".", "--output", "out.npz", *arguments]) == 0
    with np.load("out.npz") as saved:
        return dict(saved)


def echo_model(folder, shape, dtype="float32"):
    graph = GraphBuilder()
    graph.save(folder, {"file": graph.input("x", shape, dtype)})


def test_run_on_an_array(backend, tmp_path, capsys):
    graph, output = small_convnet()
    model, images = graph.load(tmp_path, [output]), np.linspace(0, 1, 192).reshape(1, 8, 8, 3)
    np.save("x.npy", images)
    saved = run("--input", "x.npy", "--backend", backend)
    np.testing.assert_array_equal(saved["probabilities"], model.predict(images))
    assert "probabilities: float32[1,5]" in capsys.readouterr().out
    assert run("--input", "x.npy", "--node", "pool")["pool"].shape == (1, 4)


def test_several_inputs(tmp_path, capsys):
    graph = GraphBuilder()
    graph.save(tmp_path, [graph.op("Sub", graph.input("a", []), graph.input("b", []), name="y")])
    np.save("five.npy", 5.0)
    np.save("two.npy", 2)
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    np.savez("named.npz", b=2, a=5)
    np.savez("ordered.npz", 5, 2)
    np.savez("other.npz", p=2, q=5)

    def flags(text):
        return [part for source in text.split() for part in ("--input", source)]

    for text in ("five.npy two.npy", "two.npy a=five.npy", "named.npz", "ordered.npz"):
        assert run(*flags(text))["y"] == 3
    for text, message in [
        ("five.npy", "gives 1 array"),
        ("c=five.npy", "no input is named 'c'"),
        ("a=five.npy a=two.npy", "given twice"),
        ("other.npz", "holds ['p', 'q']"),
        ("objects.npy two.npy", "cannot read arrays from objects.npy"),
        ("model.json two.npy", "does not take an image"),
        ("gone.npy", "gone.npy"),
    ]:
        assert main(["run", ".", *flags(text)]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["OUT.NPZ", "out.Npy"])
def test_suffixes_count_in_any_case_and_the_name_is_kept(name, tmp_path):
    echo_model(tmp_path / "model", [2])
    assert main(["run", "model", "--output", name]) == 0
    assert main(["run", "model", "--input", name, "--output", "again.npy"]) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"model", name, "again.npy"}
    assert zipfile.is_zipfile(name) == (name == "OUT.NPZ")


def test_random_inputs_follow_the_seed(tmp_path):
    echo_model(tmp_path, [None, 4, None, 3], "int32")
    first = run("--image-size", "9", "5")["file"]
    assert first.shape == (1, 4, 5, 3) and 128 < first.max() <= 255
    np.testing.assert_array_equal(run("--image-size", "9", "5")["file"], first)
    assert not np.array_equal(run("--image-size", "9", "5", "--seed", "1")["file"], first)


@pytest.mark.parametrize(
    ("shape", "dtype", "flags", "expected"),
    [
        ([None, 2, 5, 3], "float32", [], np.full((1, 2, 5, 3), [1, 0.2, 0])),
        ([1, None, None, 3], "int32", [], np.full((1, 6, 8, 3), [255, 51, 0])),
        ([3, 2, 2], "float32", ["--image-range", "-1", "1"], np.full((2, 2, 3), [1, -0.6, -1]).T),
        ([1, 2, 2, 1], "int32", [], np.full((1, 2, 2, 1), 106)),
    ],
)
def test_images_fit_the_signature(tmp_path, capsys, shape, dtype, flags, expected):
    pytest.importorskip("PIL.Image").new("RGB", (8, 6), (255, 51, 0)).save("orange.png")
    echo_model(tmp_path, shape, dtype)
    got = run("--input", "orange.png", *flags)["file"]
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, atol=1e-6)
    assert "values from" in capsys.readouterr().err


def test_an_open_image_size_comes_from_the_signature(tmp_path):
    pytest.importorskip("PIL.Image").new("RGB", (8, 6)).save("black.png")
    graph = GraphBuilder()
    graph.input("x", [1, None, None, 3])
    entry = {"name": "x:0", "tensorShape": shape_attr([1, 2, 4, 3])["shape"]}
    graph.save(tmp_path, signature={"inputs": {"x": entry}})
    assert run("--input", "black.png")["x"].shape == (1, 2, 4, 3)
    assert run("--input", "black.png", "--image-size", "3", "3")["x"].shape == (1, 3, 3, 3)


def test_photos_are_turned_upright_and_deep_ones_scaled(tmp_path):
    images = pytest.importorskip("PIL.Image")
    exif = images.Exif()
    exif[0x0112] = 6
    images.fromarray(np.uint16([[0x8000, 0xFFFF]])).save("deep.png", exif=exif)
    echo_model(tmp_path, [None, None, 1], "int32")
    assert run("--input", "deep.png")["file"].tolist() == [[[128]], [[255]]]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", ["RGBA", "LA", "palette", "colour key", "16 bits", "white ink"])
def test_ink_on_a_transparent_picture_shows(kind, channels, tmp_path, capsys):
    images = pytest.importorskip("PIL.Image")
    palette = images.frombytes("P", (2, 1), b"\0\1")
    palette.putpalette([0] * 6)
    picture, options = {
        "RGBA": (images.frombytes("RGBA", (2, 1), bytes([0, 0, 0, 255, 0, 0, 0, 0])), {}),
        "LA": (images.frombytes("LA", (2, 1), bytes([0, 255, 0, 0])), {}),
        "palette": (palette, {"transparency": 1}),
        "colour key": (images.frombytes("L", (2, 1), b"\0\1"), {"transparency": 1}),
        "16 bits": (images.fromarray(np.uint16([[0, 1]])), {"transparency": 1}),
        "white ink": (images.frombytes("LA", (2, 1), bytes([255, 0, 255, 255])), {}),
    }[kind]
    picture.save("INK.PNG", **options)
    echo_model(tmp_path, [None, None, channels], "int32")
    assert run("--input", "INK.PNG")["file"].tolist() == [[[0] * channels, [255] * channels]]
    assert "transparent pixels are" in capsys.readouterr().err
    echo_model(tmp_path, [None, None, 4], "int32")
    assert sorted(run("--input", "INK.PNG")["file"][0, :, 3]) == [0, 255]
    assert "transparent" not in capsys.readouterr().err


def test_pixels_are_never_clipped(tmp_path, capsys):
    images = pytest.importorskip("PIL.Image")
    echo_model(tmp_path, [None, None, 1], "int32")
    (tmp_path / "deep.pgm").write_bytes(b"P5 2 1 65535\n\x80\x00\xff\xff")
    assert run("--input", "deep.pgm")["file"].tolist() == [[[128], [255]]]
    images.fromarray(np.float32([[0.25, 0.5]])).save("floats.tiff")
    assert main(["run", ".", "--input", "floats.tiff"]) == 2
    assert "32-bit pixels" in capsys.readouterr().err


def test_damaged_inputs_give_a_message(tmp_path):
    echo_model(tmp_path, None)
    np.save("x.npy", np.ones((2, 2)))
    np.savez_compressed("x.npz", x=np.ones((2, 2)))
    pytest.importorskip("PIL.Image").new("RGB", (4, 4)).save("x.png")
    with zipfile.ZipFile("other.zip", "w") as archive:
        archive.writestr("x", "text")
    assert main(["run", ".", "--input", "other.zip"]) == 2
    for file in map(tmp_path.joinpath, ("x.npy", "x.npz", "x.png")):
        whole, statuses = file.read_bytes(), set()
        for at in range(8, 72, 3):
            file.write_bytes(whole[:at] + b"(" + whole[at + 1 :])
            statuses.add(main(["run", ".", "--input", file.name]))
        assert statuses - {0} == {2}


@pytest.mark.parametrize(
    ("dtype", "given", "values"),
    [
        ("float32", [[0.5, np.nan], [np.inf, -np.inf]], [[0.5, "nan"], ["inf", "-inf"]]),
        ("int32", 2**31 - 1, 2**31 - 1),
        ("bool", [True], [True]),
        ("complex64", [1 - 2j], [[1, -2]]),
        ("string", ["é".encode(), b"\xff"], ["é", "\\xff"]),
    ],
)
def test_json_holds_every_value(tmp_path, capsys, dtype, given, values):
    echo_model(tmp_path, None, dtype)
    np.save("x.npy", given)
    assert main(["run", ".", "--input", "x.npy", "--json"]) == 0
    output = {"name": "file", "shape": list(np.shape(given)), "dtype": dtype, "values": values}
    assert json.loads(capsys.readouterr().out) == {"backend": "cpu", "outputs": [output]}


def test_strings_are_saved_without_pickle(tmp_path):
    echo_model(tmp_path, [None], "string")
    np.save("words.npy", ["é", "b"])
    assert run("--input", "words.npy")["file"].tolist() == ["é".encode(), b"b"]


def test_inspect(tmp_path, capsys):
    graph, output = small_convnet()
    path = graph.save(tmp_path, [output])
    tx.load_model(path).summary()
    summary = capsys.readouterr().out
    assert main(["inspect", str(path)]) == 0
    assert capsys.readouterr().out == summary
    assert main(["inspect", str(path), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert list(facts) == ["format", "inputs", "outputs", "ops", "parameters"]
    assert facts["inputs"] == [{"name": "image", "shape": [None, 8, 8, 3], "dtype": "float32"}]
    assert (facts["ops"]["Const"], facts["parameters"]) == (4, 134)
    (tmp_path / "weights.bin").unlink()
    assert main(["inspect", str(path)]) == 2
    assert "'weights.bin' is missing" in capsys.readouterr().err
