import gzip
import json
import math

import numpy as np
import pytest

from texelflow.extend import KERNELS, SavedCase, Tolerance, read_cases, save_case, write_cases
from texelflow.kernels.binary import AddN
from texelflow.kernels.unary import ClipByValue

# As the first release wrote it. Every later one must read it.
FIRST_RELEASE = (
    '{"id":"halves","kernel":"LeakyRelu","inputs":{"x":{"dtype":"float32","shape":[2],'
    '"data":"AAAAwAAAgD8="}},"attrs":{"alpha":0.5},"outputs":[{"dtype":"float32","shape":[2],'
    '"data":"AACAvwAAgD8="}],"tolerance":{"rtol":0.001,"atol":0.5,"signed_zeros":false}}'
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_the_first_release_opens_however_an_editor_saved_it(tmp_path, encoding):
    path = tmp_path / "cases.jsonl"
    path.write_bytes(f"{FIRST_RELEASE}\r\n\r\n{FIRST_RELEASE}".encode(encoding))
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
    return json.dumps(json.loads(FIRST_RELEASE) | fields).encode()


def with_input(**fields):
    return changed(inputs={"x": {"dtype": "float32", "shape": [1], "data": "AAAAAA=="} | fields})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n", "holds no cases"),
        (changed() + b"\n" + changed()[:50], "line 2: expected one whole JSON object"),
        (gzip.compress(changed(), mtime=0)[:-9], "is damaged"),
        (b"\x93NUMPY\x01", "not a case file"),
        (b"[1]", "expected an object"),
        (b'{"kernel": "Abs", "inputs": {}}', "'outputs' is missing"),
        (changed(attrs=[]), "'attrs' must be an object"),
        (changed(grads={"y": []}, dy=[]), "'grads' must name"),
        (changed(tolerance={"rtol": -1}), "at least 0"),
        (changed(tolerance={"atol": []}), "'atol' must hold"),
        (changed(computed=[1]), "positions of inputs"),
        (with_input(dtype="float64"), "dtype 'float64'"),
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


def test_slopes_without_a_bias_keep_their_name():
    x = np.ones((2, 2), np.float32)
    case = SavedCase.of(KERNELS["_FusedMatMul"](activation="prelu"), [x, x, x], id="", outputs=[x])
    assert list(case.inputs) == ["a", "b", "prelu_activation_weights"]
