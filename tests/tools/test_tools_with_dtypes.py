import numpy as np
import pytest

import texelflow as tx
from conftest import on_cpu_and_webgl, started
from texelflow.extend import Backend, read_cases, rehearse
from wide import EMULATED, kept, spread
from wrapped import altered_cpu


@pytest.mark.parametrize("order", [["cpu", "webgl"], ["webgl", "cpu"]], ids="-".join)
@pytest.mark.parametrize("dtype", EMULATED)
def test_compare_finds_that_right_backends_agree(dtype, order):
    started("webgl")
    x = kept(spread(dtype, 40, 30))
    report = tx.compare(tx.jit(lambda x: (x.T @ x, tx.tanh(x), x.max(0))), x, backends=order)
    assert report.ok, str(report)


@pytest.mark.parametrize(("places", "verdict"), [(1, "agrees"), (6, "fault")])
def test_compare_lets_float16_round_to_a_neighbour(places, verdict):
    def off(call, y):
        return y * np.float32(1 + places * 2.0**-11.5) if call.kernel.name == "Exp" else y

    name, x = altered_cpu(off), kept(np.linspace(-1, 1, 99), "float16")
    report = tx.compare(tx.exp, x, backends=["cpu", name])
    assert report.backends[name].verdict == verdict
    assert report.steps[0].isolated[name] > 1e-4


def test_compare_blames_the_kernel_within_an_emulation_and_saves_exact_values(tmp_path):
    name = altered_cpu(
        lambda call, y: y + 1 if call.kernel.name == "RightShift" else y, dtypes=Backend.dtypes
    )
    x = kept([2**31 + 5, -(2**40)], "int64")
    report = tx.compare(lambda x: x * x, x, backends=["cpu", name], save_to=tmp_path)
    fault = report.backends[name].fault
    assert (fault.step.kernel.name, fault.primitive.step.kernel.name) == ("Multiply", "RightShift")
    [case] = read_cases(fault.case)
    assert case.outputs[0].tolist() == [(2**31 + 5) ** 2, 0]
    assert str((2**31 + 5) ** 2) in str(report)


def test_compare_tells_a_lacking_dtype_from_a_fault(tmp_path):
    x, backends = kept([0.1, 2], "float64"), ["cpu", started("webgl").name]
    report = tx.compare(
        lambda x: (x * x).astype("float32") + 1, x, backends=backends, save_to=tmp_path
    )
    found = report.backends["webgl"]
    assert (found.verdict, found.fault, report.ok) == ("lacks a dtype", None, False)
    assert "no float64" in str(report) and "'cpu'" in report.to_json()
    assert not list(tmp_path.iterdir())
    assert tx.compare(lambda x: x.astype("float32") + 1, x, backends=backends).ok


@on_cpu_and_webgl
def test_debug_nans_and_profile_see_the_users_kernels(backend):
    with tx.debug_nans(), pytest.raises(FloatingPointError, match=r"Log.*float16\[2\].* 1 NaN"):
        tx.log(kept([-1, 1], "float16"))
    x = kept([1, 2, 3], "int64")
    with tx.profile() as profile:
        x * x
    assert {name: cost.bytes for name, cost in profile.kernels.items()} == {"Multiply": 24}
    with tx.profile(fused=True) as profile:
        assert tx.jit(lambda x: x * x)(x).tolist() == [1, 4, 9]
    assert sum(cost.calls for cost in profile.kernels.values()) == 1


@on_cpu_and_webgl
def test_explain_lists_the_callers_dtypes(backend):
    text = str(tx.explain(lambda x: x + 2**40, kept([1, 2], "int64")))
    assert "x0: int64[2] = input" in text
    assert ("x0: int32[2,2] = input" in text) == (backend == "webgl")


def test_a_rehearsal_observes_what_the_backend_would_hold():
    x, seen, results = kept([2**40], "int64"), {"cpu": set(), started("webgl").name: set()}, []
    for name, dtypes in seen.items():
        rehearse(
            lambda: results.append(tx.jit(lambda x: x * 3)(x).item()),
            name,
            lambda kernel, inputs, origin, dtypes=dtypes: dtypes.update(
                x.dtype.name for x in inputs
            ),
        )
    assert seen == {"cpu": {"int64"}, "webgl": {"int32"}}
    assert results == [3 * 2**40] * 2
