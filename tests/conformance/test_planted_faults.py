"""The suite can fail: its default level catches each fault that is planted here."""

import numpy as np
import pytest

import texelflow as tx
from faulty_backends import HIDDEN_FAULTS, KERNEL_FAULTS, Faulty, Widening, registered
from texelflow.extend import DECOMPOSITIONS, GRADIENTS, KERNELS, KernelTable
from texelflow_conformance import cases, run_case


def failures(kernel, backend):
    return (r for case in cases([kernel]) if not (r := run_case(case, backend)).ok)


@pytest.mark.parametrize("name", KERNEL_FAULTS)
def test_a_wrong_kernel_is_caught(name):
    kernel, fault = KERNEL_FAULTS[name]
    backend = registered(Faulty(kernel, fault))
    # By its results, and not by an exception that a slip in the planted code might raise.
    assert any(result.error > 1 for result in failures(kernel, backend))


@pytest.mark.parametrize("name", HIDDEN_FAULTS)
def test_a_fault_that_plain_calls_miss_is_caught(name):
    kernel, check, factory = HIDDEN_FAULTS[name]
    found = list(failures(kernel, registered(factory())))
    assert check in {result.check for result in found if result.error > 1}
    fresh = registered(factory())
    assert all(run_case(case, fresh).ok for case in cases([kernel]) if case.check == "values")


@pytest.mark.parametrize("kernel", ["Sum", "Select", "Conv2D", "Transpose"])
def test_the_wrapper_alone_passes(kernel):
    assert (
        list(failures(kernel, registered(Faulty(kernel, lambda right, *call: right(*call))))) == []
    )


def test_a_wrong_transpose_is_named_by_the_views_it_spoils_and_excuses_them_if_declared():
    backend = Faulty("Transpose", lambda right, k, x: x.reshape(right(k, x).shape))
    found = list(failures("Square", registered(backend)))
    assert found and all("came wrong out of Select or Transpose" in r.message for r in found)
    backend.expected_failures = {"Transpose-*": "it only reshapes"}
    assert list(failures("Square", registered(backend))) == []


def test_a_result_of_a_wider_dtype_is_caught():
    assert "gave float64" in next(failures("Abs", registered(Widening()))).message


def plant(monkeypatch, table, kernel, function):
    planted, find = KernelTable(), table.find
    planted.register(KERNELS[kernel])(function)
    monkeypatch.setattr(table, "find", lambda *call: planted.find(*call) or find(*call))


WRONG_GRADIENTS = {
    "a lost sign": ("Cos", lambda k, y, x: lambda dy: dy * tx.sin(x)),
    "one part in a thousand": ("Exp", lambda k, y, x: lambda dy: dy * y * 1.001),
    "outside the domain of most inputs": ("Acosh", lambda k, y, x: lambda dy: dy / x),
    "a cotangent ignored": ("Square", lambda k, y, x: lambda dy: 2 * x),
    "zero on one side of a kink": (
        "LeakyRelu",
        lambda k, y, x: lambda dy: tx.where(x > 0, dy, 0.0),
    ),
    "no sum over broadcast axes": ("Add", lambda k, y, a, b: (lambda dy: dy, lambda dy: dy)),
    "none at all": ("Softmax", lambda k, y, x: None),
    "a missing conjugate": ("Imag", lambda k, y, z: lambda dy: tx.complex(0.0, -dy)),
}


@pytest.mark.parametrize("name", WRONG_GRADIENTS)
def test_a_wrong_gradient_is_caught(name, monkeypatch):
    kernel, rule = WRONG_GRADIENTS[name]
    plant(monkeypatch, GRADIENTS, kernel, rule)
    assert {result.check for result in failures(kernel, "cpu") if result.error > 1} == {"gradient"}


def test_a_wrong_decomposition_is_caught_on_a_backend_that_has_the_kernel(monkeypatch):
    plant(monkeypatch, DECOMPOSITIONS, "Softplus", lambda k, x: tx.relu(x))
    assert {result.check for result in failures("Softplus", "cpu")} == {"decomposition"}


def test_invalid_input_that_is_accepted_is_caught(monkeypatch):
    monkeypatch.setattr(KERNELS["GatherV2"], "check_values", lambda *args: None)
    lenient = Faulty("GatherV2", lambda right, k, x, i: right(k, x, np.asarray(i)))
    found = failures("GatherV2", registered(lenient))
    assert {result.message for result in found} == {"invalid input was accepted"}


def test_samples_that_are_too_seldom_unlikely_are_caught(monkeypatch):
    find = DECOMPOSITIONS.find

    def sharpened(k, x):
        return find(k, [x.spec])(k, x * 2.0 if k.num_samples > 99 else x)

    plant(monkeypatch, DECOMPOSITIONS, "Multinomial", sharpened)
    assert "of probability" in next(failures("Multinomial", registered(Faulty()))).message


@pytest.mark.parametrize("kernel", ["BatchMatMul", "Conv2D", "GatherV2", "Add"])
def test_a_wrong_way_of_storing_small_weights_fails_every_small_case(kernel):
    class Lossy(Faulty):
        def upload_small(self, array):
            return np.roll(array, 1)

    small = [case.id for case in cases([kernel], quick=True) if case.check == "small"]
    assert small and [result.case_id for result in failures(kernel, registered(Lossy()))] == small


def bias_by_its_last_axis(k, a, b, *extras):
    return k, a, b, *(x.reshape(-1, x.shape[-1])[0] if x.ndim > 1 else x for x in extras)


def only_clamps_if_pointwise(k, x, filter, *extras):
    pointwise = k.window(x.shape, filter.shape).is_pointwise and filter.shape[2] >= 32
    skipped = pointwise and k.activation in ("elu", "leakyrelu", "sigmoid")
    return k.replace(activation="linear") if skipped else k, x, filter, *extras


@pytest.mark.parametrize(
    ("kernel", "mistaken"),
    [
        ("_FusedMatMul", bias_by_its_last_axis),
        ("FusedConv2D", bias_by_its_last_axis),
        ("FusedDepthwiseConv2D", bias_by_its_last_axis),
        ("FusedConv2D", only_clamps_if_pointwise),
    ],
)
def test_a_wrong_ending_of_a_product_is_caught(kernel, mistaken, monkeypatch):
    find = DECOMPOSITIONS.find

    def decomposed(*call):
        k, *inputs = mistaken(*call)
        return find(k, [x.spec for x in inputs])(k, *inputs)

    plant(monkeypatch, DECOMPOSITIONS, kernel, decomposed)
    assert next(failures(kernel, registered(Faulty()))).error > 1
