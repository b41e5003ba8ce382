import gzip
import json
import math
import tracemalloc

import numpy as np
import pytest

import texelflow as tx
from conftest import ROOT
from texelflow._cli.main import main
from texelflow._tools import json_lines
from texelflow.extend import (
    DTYPES,
    KERNELS,
    SavedCase,
    Tolerance,
    read_cases,
    save_case,
    write_cases,
)
from texelflow.kernels.binary import AddN
from texelflow.kernels.unary import ClipByValue

# As `write_cases` wrote format version 1. Every later release must read it, so never rewrite it.
VERSION_1 = ROOT / "tests" / "saved" / "cases-1.jsonl"
VERSION_2 = VERSION_1.with_name("cases-2.jsonl")
# A case may leave its version out.
TYPED = (
    '{"id":"halves","kernel":"LeakyRelu","inputs":{"x":{"dtype":"float32","shape":[2],'
    '"data":"AAAAwAAAgD8="}},"attrs":{"alpha":0.5},"outputs":[{"dtype":"float32","shape":[2],'
    '"data":"AACAvwAAgD8="}],"tolerance":{"rtol":0.001,"atol":0.5,"signed_zeros":false}}'
)


def test_a_file_of_version_1_opens_whole_and_replays(capsys):
    clip, joined, refused, slope, made, text = read_cases(VERSION_1)
    assert clip.attrs == {"clip_value_min": -math.inf, "clip_value_max": 1}
    assert repr(clip.outputs[0].tolist()) == "[[nan, -0.0], [1.0, -2.5]]"
    assert (clip.tolerance.signed_zeros, clip.check) == (True, "jit")
    assert [x.tolist() for x in joined.inputs["tensors"]] == [[1j], [], [2 - 1j]]
    assert refused.error and refused.attrs == {"unknown": [b"\xff", 1 - 2j]}
    assert (slope.dy[0].tolist(), slope.grads["x"].tolist()) == ([1, 0.5], [6, -4])
    assert slope.tolerance.allowed(slope.grads["x"]).tolist() == [0.25, math.inf]
    assert (made.computed, made.inputs["condition"].tolist()) == ([1], [True, False])
    assert made.outputs[0].tolist() == [2**31 - 1, -7]
    assert text.inputs["x"].tolist() == ["é\0".encode(), b""]
    assert main(["conformance", "-b", "cpu", "--in-process", "--cases", str(VERSION_1)]) == 0
    assert "6 passed, 0 failed" in capsys.readouterr().out


def test_a_file_of_version_2_opens_whole():
    filled, added, halved, slope, turned = read_cases(VERSION_2)
    assert filled.attrs == {"shape": [2], "value": 2**64 - 1, "dtype": "uint64"}
    assert filled.outputs[0].tolist() == [2**64 - 1] * 2
    assert (added.inputs["a"].dtype, added.outputs[0].tolist()) == ("int8", [-128, 1])
    assert (halved.inputs["x"].tolist(), halved.outputs[0].dtype) == ([-(2**53) - 1, 3], "float16")
    assert slope.grads["x"].tolist() == [0.2]
    assert slope.tolerance.allowed(slope.grads["x"]).tolist() == [1e-60]
    assert turned.outputs[0].tolist() == [-0.1 - 1e300j]


@pytest.mark.parametrize("sample", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_what_was_read_is_written_as_it_was(tmp_path, sample):
    write_cases(tmp_path / "c.jsonl", read_cases(sample))
    assert (tmp_path / "c.jsonl").read_text() == sample.read_text()


@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "string"])
def test_a_line_has_the_lowest_version_that_holds_its_dtypes(tmp_path, dtype):
    info, file = DTYPES[dtype], tmp_path / "c.jsonl"
    x = np.array([info.min, info.max], dtype)
    with tx.all_dtypes():
        kept = tx.tensor(x)
    save_case(file, KERNELS["Identity"](), [kept], [kept], tolerance=Tolerance(0, [np.ones(2)]))
    [case] = read_cases(file)
    assert (case.inputs["x"].dtype, case.outputs[0].tobytes()) == (dtype, x.tobytes())
    assert json.loads(file.read_text())["version"] == (1 if info.narrowed == dtype else 2)


def test_arrays_are_narrowed_outside_all_dtypes(tmp_path):
    x, file = np.float64([0.1]), tmp_path / "c.jsonl"
    cases = [SavedCase.of(KERNELS["Identity"](), [x], id="", outputs=[x])]
    write_cases(file, cases)
    assert read_cases(file)[0].outputs[0].dtype == "float32"
    with tx.all_dtypes():
        write_cases(file, cases)
    assert read_cases(file)[0].outputs[0].tolist() == [0.1]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "'outputs' must be a list"),
        ({"outputs": [np.int64([2**40])]}, "does not fit in int32"),
        ({"outputs": [], "tolerance": Tolerance(-1)}, "at least 0"),
    ],
)
def test_a_case_that_would_not_come_back_is_not_written(tmp_path, fields, message):
    (file := tmp_path / "c.jsonl").write_text("earlier")
    with pytest.raises(ValueError, match=f"cannot save the case 'a'.*{message}"):
        write_cases(file, [SavedCase(id="a", kernel="Abs", attrs={}, inputs={}, **fields)])
    assert file.read_text() == "earlier"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_opens_however_an_editor_saved_it(tmp_path, encoding):
    path = tmp_path / "cases.jsonl"
    path.write_bytes(f"{TYPED}\r\n\r\n{TYPED}".encode(encoding))
    case, _ = read_cases(path)
    assert (case.id, case.kernel, case.attrs) == ("halves", "LeakyRelu", {"alpha": 0.5})
    assert (case.inputs["x"].tolist(), case.outputs[0].tolist()) == ([-2, 1], [-1, 1])
    assert case.tolerance.allowed(case.outputs[0]).tolist() == [0.501, 0.501]


@pytest.mark.parametrize("name", ["new/case.jsonl", "case.jsonl.gz"])
def test_a_saved_call_comes_back_bit_for_bit(tmp_path, name):
    kernel, x = ClipByValue(-math.inf, 1.0), np.float32([[np.nan, -0.0], [np.inf, 3]]).T
    save_case(tmp_path / name, kernel, [x], [np.minimum(x, 1)], id="clip")
    [case] = read_cases(tmp_path / name)
    assert KERNELS[case.kernel](**case.attrs) == kernel
    assert case.inputs["x"].tobytes() == x.tobytes()
    assert case.outputs[0].tobytes() == np.minimum(x, 1).tobytes()


def test_every_dtype_attribute_and_kind_of_case_comes_back(tmp_path):
    terms = [np.array([b"a\0", b""], object), np.array(True), np.int32([]), np.complex64([1j])]
    attrs = {"a": [b"\xff", 1 - 2j, [math.inf]], "b": "same"}
    x, bounds = np.float32([1, 2]), Tolerance(0, [np.float32([3, 4])], signed_zeros=True)
    written = [
        SavedCase(id="e", kernel="AddN", attrs=attrs, inputs={"tensors": terms}, error=True),
        SavedCase.of(
            AddN(), [x], id="g", dy=[x], grads={"tensors": [x]}, tolerance=bounds, computed=[0]
        ),
    ]
    write_cases(tmp_path / "c.jsonl", written)
    refused, graded = read_cases(tmp_path / "c.jsonl")
    assert refused.error
    assert refused.attrs == attrs
    assert repr(refused.inputs["tensors"]) == repr(terms)
    assert graded.grads["tensors"][0].tolist() == graded.dy[0].tolist() == [1, 2]
    assert graded.tolerance.allowed(x).tolist() == [3, 4]
    assert (graded.tolerance.signed_zeros, graded.computed) == (True, [0])


def changed(**fields):
    return json.dumps(json.loads(TYPED) | fields).encode()


def with_input(**fields):
    return changed(inputs={"x": {"dtype": "float32", "shape": [1], "data": "AAAAAA=="} | fields})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n", "holds no cases"),
        (changed() + b"\n" + changed()[:50], "line 2: expected one whole JSON object"),
        (gzip.compress(changed(), mtime=0)[:-9], "is damaged"),
        (b"\x93NUMPY\x01", "not a case file"),
        (b'{"version": 3}', "format version 3.*upgrade texelflow"),
        (changed(version="1"), "'version' must be a whole number"),
        (changed(tolerance={"atol": 10**400}), "too large"),
        (b"[1]", "expected an object"),
        (b'{"kernel": "Abs", "inputs": {}}', "'outputs' is missing"),
        (changed(attrs=[]), "'attrs' must be an object"),
        (changed(grads={"y": []}, dy=[]), "'grads' must name"),
        (changed(tolerance={"rtol": -1}), "at least 0"),
        (changed(tolerance={"atol": []}), "'atol' must hold"),
        (changed(computed=[1]), "positions of inputs"),
        (with_input(dtype="float8"), "dtype 'float8'"),
        (with_input(shape=[-1]), "not a shape"),
        (with_input(shape=[3]), "takes 12 bytes, but 'data' has 4"),
        (with_input(data="1, 2"), "not base64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "bad.jsonl").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad.jsonl.*{message}"):
        read_cases(tmp_path / "bad.jsonl")


@pytest.mark.parametrize(
    ("start", "filler", "mebibytes", "message"),
    [
        (b"", b"x", 64, "line 1: expected one whole"),
        (b'{"id": 1 ', b"2", 64, "line 1: expected one whole"),
        (b"", b" ", 64, "holds no cases"),
        (b'{"id": "', b"A", 600, "unpacks to more than 5.. MiB"),
        (b'{"id": [', b"[],", 64, "lines and JSON values"),
        (b"", b"\n", 64, "lines and JSON values"),
        (b"", b'{"kernel":"Abs","inputs":{},"error":true}\n', 64, "lines and JSON values"),
    ],
)
def test_a_small_file_cannot_take_much_memory(start, filler, mebibytes, message, tmp_path):
    block = gzip.compress(filler * (2**20 // len(filler)))
    (tmp_path / "small.gz").write_bytes(gzip.compress(start) + block * mebibytes)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            read_cases(tmp_path / "small.gz")
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("allowance", [json_lines.MAX_BYTES, 100])
def test_long_lines_open_however_well_they_compress(allowance, tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_BYTES", allowance)
    arrays = [np.zeros(10**6, np.float32), np.full(200_000, b"text", object)]
    cases = [SavedCase.of(KERNELS["Identity"](), [x], id="", outputs=[x]) for x in arrays]
    write_cases(file := tmp_path / "LONG.JSONL.GZ", cases)
    assert gzip.decompress(file.read_bytes()).count(b"\n") == 2
    assert (file.stat().st_size < 10**5) == (allowance > 100)
    for case, x in zip(read_cases(file), arrays, strict=True):
        np.testing.assert_array_equal(case.outputs[0], x)


def test_slopes_without_a_bias_keep_their_name():
    x = np.ones((2, 2), np.float32)
    case = SavedCase.of(KERNELS["_FusedMatMul"](activation="prelu"), [x, x, x], id="", outputs=[x])
    assert list(case.inputs) == ["a", "b", "prelu_activation_weights"]
