"""The onnx package's own case for each op, on cpu."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from texelflow._formats.onnx.functions import standard_function
from texelflow._formats.onnx.table import ONNX_OPS
from texelflow.onnx import backend

#: The newest that texelflow knows. A later onnx package has cases of later ops.
OPSET = 29
#: They expect numpy's random numbers, or a value for a cast out of range, which is undefined.
UNSPECIFIED = "bernoulli|training_dropout|cast.*FLOAT(16)?_to_U?INT[24]"
#: It counts cells past the padding, unlike onnxruntime and PyTorch. See test_edge_cases.py.
DISPUTED = "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def as_array(x):
    if isinstance(x, list):
        return list(map(as_array, x))
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x


def assert_same(got, want):
    if want is None or isinstance(want, list):
        assert (got is None) == (want is None)
        for pair in zip(got or (), want or (), strict=True):
            assert_same(*pair)
        return
    want = np.asarray(want)
    assert got.shape == want.shape
    if want.dtype.kind in "OU":
        assert got.tolist() == want.tolist()
        return
    assert got.dtype == want.dtype
    if "float" not in want.dtype.name:
        np.testing.assert_array_equal(got, want)
        return
    relative, absolute = {"float16": (4e-3, 1e-3), "bfloat16": (3e-2, 8e-3)}.get(
        want.dtype.name, (1e-3, 1e-5)
    )
    got, want = got.astype(float), want.astype(float)
    largest = np.clip(np.abs(want[np.isfinite(want)]).max(initial=0), 1, 100)
    np.testing.assert_allclose(got, want, relative, absolute * largest)


def is_in_scope(case):
    opsets = {entry.domain: entry.version for entry in case.model.opset_import}
    standard = all(not node.domain for node in case.model.graph.node)
    return (
        standard and opsets[""] <= OPSET and not re.search(f"{UNSPECIFIED}|{DISPUTED}", case.name)
    )


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return list(filter(is_in_scope, collect_testcases(None)))


def test_every_case(cases):
    failures = {}
    for case in cases:
        try:
            for inputs, outputs in case.data_sets:
                results = backend.run_model(case.model, as_array(list(inputs)))
                assert_same(list(results), as_array(list(outputs)))
        except Exception as error:
            failures[case.name] = " ".join(str(error).split())[:200]
    assert len(cases) > 1500
    assert not failures, "\n".join(f"{name}: {why}" for name, why in failures.items())


def test_every_op_of_the_default_domain_is_known():
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if not s.domain]
    names = {s.name for s in schemas if s.since_version <= OPSET}
    assert [n for n in names if n not in ONNX_OPS and not standard_function(n, OPSET)] == []
