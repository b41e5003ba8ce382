"""The cases of the dtypes beyond the basic four: what they cover, and that they can fail."""

import numpy as np
import pytest

import texelflow as tx
from faulty_backends import Faulty, registered
from texelflow.extend import DTYPES, KERNELS, intercept, read_cases, write_cases
from texelflow_conformance import _cases, cases, run_case, shrink
from texelflow_conformance._retyping import FURTHER_DTYPES, dtype_in
from texelflow_conformance._trial import as_saved, trial_of

BUILT_IN = sorted(n for n, kind in KERNELS.items() if kind.__module__.startswith("texelflow."))
BASIC = {"bool", "int32", "float32", "complex64"}
EVERY = DTYPES.keys() - {"string"}


@pytest.fixture(autouse=True)
def _without_spaces(monkeypatch):
    monkeypatch.setattr(_cases, "_from_space", lambda *arguments: iter(()))


def further(*kernels):
    return [case for case in cases(kernels) if dtype_in(case.id)]


def planted(kernel=None, fault=None, dtypes=EVERY):
    backend = Faulty(kernel, fault)
    backend.dtypes = dtypes
    return registered(backend)


def by_way_of(dtype, source):
    def fault(right, k, *inputs):
        return right(
            k, *(x.astype(dtype).astype(source) if x.dtype == source else x for x in inputs)
        )

    return fault


def flushing_float16(right, k, x):
    y = right(k, x)
    return np.where(np.abs(y) < 2**-14, 0, y) if k.dtype == "float16" else y


def signed_order(right, k, *inputs):
    return right(k, *(x.view(np.int32) if x.dtype == np.uint32 else x for x in inputs))


def saturating_int8(right, k, a, b):
    return (a.astype(int) + b).clip(-128, 127) if a.dtype == np.int8 else right(k, a, b)


FAULTS = [
    ("Add", "int8", saturating_int8),
    ("Less", "uint32", signed_order),
    ("Cast", "float16", flushing_float16),
    ("GatherV2", "int64", by_way_of("float64", "int64")),
    ("Sum", "uint64", by_way_of("uint32", "uint64")),
    *((name, "float64", by_way_of("float32", "float64")) for name in ("Erf", "Conv2D", "MaxPool")),
    ("FFT", "complex128", by_way_of("complex64", "complex128")),
]


@pytest.mark.parametrize(("kernel", "dtype", "fault"), FAULTS, ids=[f[0] for f in FAULTS])
def test_a_fault_in_one_dtype_is_caught_shrunk_and_saved(kernel, dtype, fault, tmp_path):
    backend = planted(kernel, fault)
    assert all(run_case(case, backend).ok for case in cases([kernel], quick=True))
    failed = [case for case in further(kernel) if run_case(case, backend).error > 1]
    small, result = shrink(next(case for case in failed if dtype_in(case.id) == dtype), backend)
    assert result.error > 1 and dtype in str(small)
    write_cases(tmp_path / "case.jsonl", [as_saved(trial_of(small), small.id)])
    [saved] = read_cases(tmp_path / "case.jsonl")
    assert run_case(saved, backend).error > 1 and run_case(saved, "cpu").status == "passed"


def test_a_fault_that_only_cores_64_bit_integers_meet_is_caught():
    def lost_sign_bit(right, k, a, b):
        return right(k, a, b) & (2**31 - 1) if b.size == 1 else right(k, a, b)

    backend = planted("RightShift", lost_sign_bit, BASIC)
    assert any(run_case(case, backend).error > 1 for case in further("Cast"))


@pytest.mark.parametrize("kernel", ["Multiply", "Cast", "Softmax", "Unique", "Fill"])
def test_every_case_passes_from_a_file_too(kernel, tmp_path):
    write_cases(tmp_path / "all.jsonl", [as_saved(trial_of(c), c.id) for c in further(kernel)])
    for backend in ("cpu", planted(dtypes=BASIC)):
        results = [run_case(case, backend) for case in read_cases(tmp_path / "all.jsonl")]
        assert [r for r in results if r.status != "passed"] == []


def test_a_backend_without_float64_passes_only_by_refusing_it(monkeypatch):
    backend, [case] = planted(dtypes=BASIC), [c for c in further("Exp") if "64-" in c.id][:1]
    assert (run_case(case, backend).status, run_case(case, backend).route) == ("passed", None)
    monkeypatch.setattr(tx, "all_dtypes", lambda: tx.backend(backend))  # Narrows it in silence.
    assert not run_case(case, backend).ok


def test_each_kernel_on_floats_has_cases_of_the_other_floats():
    for name in set(BUILT_IN) - {"RoundToHalf"}:
        made = [case for case in cases([name]) if case.check == "values"]
        given = {spec.dtype for case in made for spec in case.example.specs}
        assert "float32" not in given or {"float16", "float64"} <= given, name
        assert "complex64" not in given or "complex128" in given, name
    for name in ("Add", "Sum", "Concat", "TopK", "BatchMatMul", "Cumsum", "GatherV2", "Fill"):
        assert {dtype_in(case.id) for case in further(name)} >= set(FURTHER_DTYPES) - {"complex128"}


def test_no_float64_gradient_goes_by_way_of_float32():
    """Finite differences are too coarse to show that."""
    lossy = set()

    def watch(kernel, inputs, proceed):
        outputs = proceed()
        if kernel.name == "Cast" and inputs[0].dtype.kind == outputs[0].dtype.kind == "f":
            values = inputs[0].numpy()
            if np.any(values[np.isfinite(values)] * 256 % 1):
                lossy.add(case.id)
        return outputs

    chosen = [c for c in further(*set(BUILT_IN) - {"Cast"}) if c.check == "gradient"]
    for case in (c for c in chosen if dtype_in(c.id) != "float16"):
        with intercept(watch):
            assert run_case(case, "cpu").ok
    assert len(chosen) > 100 and not lossy


@pytest.mark.parametrize(
    "own", [{"float16", "uint8"}, {"int64", "uint64"}, {"uint32", "int16"}], ids=min
)
def test_core_builds_the_rest_for_a_backend_that_has_some(own):
    backend = planted(dtypes=BASIC | own)
    chosen = further("Cast", "FloorDiv", "Less", "Sum", "TopK", "PadV2", "Softmax", "GatherV2")
    assert [r for case in chosen if not (r := run_case(case, backend)).ok] == []


def test_an_expected_failure_need_not_fail_in_a_dtype_that_it_does_not_name():
    backend = Faulty()
    name, case = registered(backend), further("Abs")[0]
    backend.expected_failures = {"Abs-*": "wrong for floats"}
    assert run_case(case, name).status == "passed"
    backend.expected_failures = {f"Abs-{dtype_in(case.id)}-*": "wrong"}
    assert run_case(case, name).status == "unexpected pass"
