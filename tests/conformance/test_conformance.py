"""The default level of the suite, on the built-in backends."""

import functools

import pytest

from conftest import started
from texelflow.extend import GRADIENTS, KERNELS, Kernel, KernelTable, route_of
from texelflow_conformance import cases, run_case
from texelflow_cpu import CpuBackend

BUILT_IN = sorted(n for n, kind in KERNELS.items() if kind.__module__.startswith("texelflow."))


@functools.cache
def results(kernel, backend):
    chosen = cases([kernel], quick=backend not in ("cpu", "webgl"))  # For the sake of CI's time.
    return [run_case(case, started(backend).name) for case in chosen]


@pytest.mark.parametrize("kernel", BUILT_IN)
def test_kernel_conforms(kernel, backend):
    assert [f"{r.case_id}: {r.message}" for r in results(kernel, backend) if not r.ok] == []


@pytest.mark.parametrize("kernel", BUILT_IN)
def test_kernel_has_valid_and_invalid_cases(kernel):
    assert {"values", "error"} <= {result.check for result in results(kernel, "cpu")}


def test_every_registered_gradient_is_judged():
    def has_float_output(kernel):
        return any(result.check == "gradient" for result in results(kernel, "cpu"))

    def is_judged(kernel):
        return any((r.check, r.status) == ("gradient", "passed") for r in results(kernel, "cpu"))

    with_rule = [name for name in BUILT_IN if KERNELS[name] in GRADIENTS and has_float_output(name)]
    assert len(with_rule) > 70
    assert [name for name in with_rule if not is_judged(name)] == []


def test_complex_inputs_reach_a_backend_only_in_the_complex_and_spectral_families():
    class Omnivore(CpuBackend):
        kernels = KernelTable()

    Omnivore.kernels.register(Kernel)(print)
    reached = {
        case.example.kernel.name
        for case in cases(BUILT_IN, quick=True)
        if case.check == "values"
        and any(spec.dtype == "complex64" for spec in case.example.specs)
        and route_of(Omnivore(), case.example.kernel, case.example.specs) == "native"
    }
    assert reached == {"ComplexAbs", "FFT", "IFFT", "Imag", "Real"}


def test_case_ids_are_distinct_and_do_not_depend_on_the_seed():
    ids = [case.id for case in cases(BUILT_IN, seed=1)]
    assert len(set(ids)) == len(ids)
    assert ids == [case.id for case in cases(BUILT_IN, seed=2)]
