"""A `.keras` file as users have it, and as it may be damaged."""

import h5py
import numpy as np
import pytest

import texelflow as tx
from keras_files import hdf5, layer, members, sequential, start, zipped

KERNEL, PATH = np.float32([[2], [3]]), "layers/dense/vars/0"
MODEL = sequential("m", start("x", 2), layer("Dense", "d", units=1, use_bias=False))
FILES = members(MODEL, {"layers/dense": [KERNEL]})


def test_zipped_unzipped_renamed_or_zipped_again(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    for name, data in FILES.items():
        (folder / name).write_bytes(data)
    packed = hdf5({}, lambda file: file.create_dataset(PATH, data=KERNEL, compression="gzip"))
    for path in (
        folder,
        folder / "config.json",
        zipped(tmp_path / "m.KERAS", FILES),
        zipped(tmp_path / "download", FILES | {"model.weights.h5": packed}),
        zipped(tmp_path / "m.zip", {f"m/{name}": data for name, data in FILES.items()}),
    ):
        assert tx.load_model(path).predict(np.ones((1, 2))) == 5


def _virtual(file):
    layout = h5py.VirtualLayout((2, 1), "f4")
    layout[:] = h5py.VirtualSource("other.h5", "x", (2, 1))
    file.create_virtual_dataset(PATH, layout)


def _vast(file):
    file.create_dataset(PATH, (2**20, 2**20), "f4", chunks=(1, 8))[0, 0] = 1


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda file: file.update({PATH: h5py.ExternalLink("other.h5", "x")}), "is a link"),
        (lambda file: file.update({"layers": h5py.SoftLink("/layers")}), "is a link"),
        (lambda file: file.create_dataset(PATH, (2, 1), "f4", external="other.bin"), "other files"),
        (_virtual, "other files"),
        (lambda file: file.create_dataset(PATH, data=KERNEL, compression="lzf"), "other than gzip"),
        (lambda file: file.create_dataset(PATH, (2, 1), "f4"), "has no values"),
        (lambda file: file.update({PATH: "text"}), "does not hold numbers"),
        (_vast, "would unpack to"),
        (lambda file: file.update({PATH: KERNEL.T}), r"vars/0 is \[1, 2\], not \[2, 1\]"),
    ],
)
def test_weights_that_are_not_plainly_in_the_file(tmp_path, edit, message):
    path = zipped(tmp_path / "m.keras", FILES | {"model.weights.h5": hdf5({}, edit)})
    with pytest.raises(tx.ModelError, match=message):
        tx.load_model(path)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("config.json", None, "config.json is missing"),
        ("config.json", b"{", "config.json .* is not JSON"),
        ("config.json", b"[]", "does not hold a JSON object"),
        ("model.weights.h5", None, "model.weights.h5 is missing"),
        ("model.weights.h5", FILES["model.weights.h5"][:900], "is damaged"),
        ("model.weights.h5", 65 * 2**20, "would unpack to 65 MiB"),
    ],
    ids=range(6),
)
def test_a_damaged_member(tmp_path, name, data, message):
    files = {key: bytes(x) for key, x in (FILES | {name: data}).items() if x is not None}
    with pytest.raises(tx.ModelError, match=message):
        tx.load_model(zipped(tmp_path / "m.keras", files))


def test_a_download_that_was_cut_short(tmp_path):
    path = zipped(tmp_path / "m.keras", FILES)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(tx.ModelError, match="cannot read the zip file"):
        tx.load_model(path)
