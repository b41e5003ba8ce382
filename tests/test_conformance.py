import pytest

from texelflow.extend import KERNELS
from texelflow_conformance import Invalid, cases, run_case

BUILT_IN = sorted(n for n, kind in KERNELS.items() if kind.__module__.startswith("texelflow."))


@pytest.mark.parametrize("kernel", BUILT_IN)
def test_kernel_conforms(kernel, backend):
    results = [(case, run_case(case, backend)) for case in cases([kernel])]
    assert [f"{case}: {result.message}" for case, result in results if not result.ok] == []


@pytest.mark.parametrize("kernel", BUILT_IN)
def test_kernel_has_valid_and_invalid_cases(kernel):
    assert {isinstance(case.example, Invalid) for case in cases([kernel])} == {False, True}


def test_case_ids_are_distinct_and_do_not_depend_on_the_seed():
    ids = [case.id for case in cases(BUILT_IN, seed=1)]
    assert len(set(ids)) == len(ids)
    assert ids == [case.id for case in cases(BUILT_IN, seed=2)]
