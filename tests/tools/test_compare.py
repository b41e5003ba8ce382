import itertools
import json
import math
import re
import tracemalloc

import numpy as np
import pytest

import texelflow as tx
from texelflow._runtime.context import origin
from texelflow.extend import Backend, KernelTable, load_backend, read_cases
from wrapped import altered_cpu

RANDOM = np.random.default_rng(0)


def mobile_network(blocks=13):
    """Separable convolutions that widen from 16 to 256 channels."""
    widths = [min(256, 16 * 2 ** (i // 3)) for i in range(blocks + 1)]
    filters = [
        (RANDOM.normal(0, 0.45, (3, 3, a, 1)), RANDOM.normal(0, a**-0.5, (1, 1, a, b)))
        for a, b in itertools.pairwise(widths)
    ]
    stem = RANDOM.normal(0, 0.3, (3, 3, 3, 16))

    def network(x):
        x = tx.conv2d(x, stem, 2, "same")
        for i, (depthwise, pointwise) in enumerate(filters):
            with origin(f"block{i}"):
                x = tx.depthwise_conv2d(x, depthwise, 2 if i % 4 == 1 else 1, "same")
                x = tx.relu6(tx.conv2d(x, pointwise))
        return {"features": x, "classes": tx.softmax(tx.mean(x, (1, 2)))}

    return network


def last_column_wrong(call, y):
    if call.kernel.name == "DepthwiseConv2dNative" and call.inputs[0].shape[1:] == (28, 28, 128):
        y = y.copy()
        y[0, 3, -1, 5] += 0.5
    return y


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    name, x = altered_cpu(last_column_wrong), RANDOM.random((1, 224, 224, 3))
    folder = tmp_path_factory.mktemp("cases")
    return name, tx.compare(mobile_network(), x, backends=["cpu", name], save_to=folder)


def test_names_a_fault_deep_in_a_network(planted):
    name, report = planted
    fault = report.backends[name].fault
    assert (fault.step.kernel.name, fault.step.origin) == ("DepthwiseConv2dNative", "block9")
    assert fault.difference.index == (0, 3, 13, 5)
    assert report.backends[name].faulty_kernels == 1
    after = report.steps[fault.step.number]
    assert after.isolated[name] == 0 < after.accumulated[name]
    with pytest.raises(AssertionError, match="block9"):
        report.assert_ok()


def test_saves_the_faulty_kernel_as_a_case(planted):
    name, report = planted
    [case] = read_cases(report.backends[name].fault.case)
    for backend, right in (("cpu", True), (name, False)):
        with tx.backend(backend):
            got = tx.run_kernel(case.kernel, case.inputs, case.attrs).numpy()
        assert (
            abs(got - case.outputs[0]) <= case.tolerance.allowed(case.outputs[0])
        ).all() == right


def test_json_holds_the_fault_and_every_step(planted):
    name, report = planted
    record = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert record["ok"] is False
    assert record["backends"][name]["fault"]["step"]["attributes"]["strides"] == 2
    assert len(record["steps"]) == len(report.steps)


def test_the_public_attributes_and_keys(planted):
    name, report = planted
    found, record = report.backends[name], json.loads(report.to_json())
    entry = record["backends"][name]

    def public(thing):
        return " ".join(name for name in dir(thing) if not name.startswith("_"))

    assert public(report) == "assert_ok backends ok outputs reference steps to_html to_json"
    assert " ".join(record) == "ok reference outputs backends steps"
    assert public(found) == "backend exception fault faulty_kernels outputs verdict"
    assert " ".join(entry) == "verdict outputs exception faulty_kernels fault"
    for thing, keys, expected in [
        (found.fault, entry["fault"], "case decomposed difference exception primitive step"),
        (
            found.fault.difference,
            entry["fault"]["difference"],
            "error expected got index nan_mismatches",
        ),
        (
            found.fault.step,
            entry["fault"]["step"].keys() - {"attributes"},
            "accumulated inputs isolated kernel number origin outputs",
        ),
    ]:
        assert public(thing) == " ".join(sorted(keys)) == expected


def test_a_result_of_the_wrong_dtype_is_a_fault():
    name = altered_cpu(download=lambda self, data, spec: data.astype(np.float64))
    found = tx.compare(tx.exp, np.ones(2), backends=["cpu", name]).backends[name]
    assert found.verdict == "fault"


def test_a_case_that_cannot_be_saved_does_not_cost_the_report(tmp_path):
    name = altered_cpu(lambda call, y: -y)
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="not saved"):
        report = tx.compare(tx.exp, np.ones(2), backends=["cpu", name], save_to=tmp_path / "file")
    assert (report.backends[name].verdict, report.backends[name].fault.case) == ("fault", None)


def test_the_gpu_agrees_with_cpu(gpu):
    report = tx.compare(
        tx.jit(mobile_network(3)), RANDOM.random((1, 20, 20, 3)), backends=["cpu", gpu.name]
    )
    report.assert_ok()
    assert 0 < report.backends[gpu.name].outputs["features"].error < 1e-5


def test_tells_drift_from_a_fault():
    def chaos(x):
        for _ in range(60):
            x = 3.9 * x * (1 - x)
        return x

    name = altered_cpu(lambda call, y: np.nextafter(y, np.float32(0)))
    found = tx.compare(chaos, RANDOM.random(9), backends=["cpu", name]).backends[name]
    assert (found.verdict, found.fault) == ("drift", None)


def test_a_sum_that_cancels_is_no_fault(gpu):
    x = RANDOM.normal(size=5000)
    report = tx.compare(lambda x: tx.sum(x) + 1, x - x.mean(), backends=["cpu", gpu.name])
    report.assert_ok()
    assert report.steps[0].isolated[gpu.name] > 1e-3


def test_counts_dropped_nans_and_names_the_source_line():
    name = altered_cpu(lambda call, y: np.nan_to_num(y) if call.kernel.name == "Relu" else y)
    report = tx.compare(
        lambda x: tx.relu(tx.log(x)), np.array([-1.0, 3, -2]), backends=["cpu", name]
    )
    fault = report.backends[name].fault
    assert (fault.difference.nan_mismatches, fault.difference.error) == (2, math.inf)
    assert re.search(r"test_compare\.py:\d+$", fault.step.origin)


def test_a_kernel_that_raises_is_the_fault():
    name = altered_cpu(lambda call, y: 1 / 0 if call.kernel.name == "Exp" else y)
    found = tx.compare(lambda x: tx.exp(-x) + 1, np.ones(2), backends=["cpu", name]).backends[name]
    assert (found.fault.step.number, found.faulty_kernels) == (2, 1)
    assert "ZeroDivisionError" in found.fault.exception


def test_finds_a_fault_that_only_jit_has():
    def compile(self, graph):
        replay = Backend.compile(self, graph)
        return lambda inputs: [-y for y in replay(inputs)]

    name = altered_cpu(compile=compile)
    for function in (tx.jit(tx.exp), lambda x: tx.jit(tx.exp)(x).numpy()):
        report = tx.compare(function, np.ones(2), backends=["cpu", name])
        assert report.backends[name].verdict == "fault under jit"


def test_follows_gradients_variables_and_random_draws():
    weight = tx.Variable([1.0, 2.0])

    def step(x):
        gradient = tx.grad(lambda w: tx.sum(tx.dropout(w * w * x, 0.5)))(weight)
        weight.assign(weight - gradient)
        return weight.value

    tx.compare(step, np.ones((20, 2)), backends=["cpu", altered_cpu()]).assert_ok()
    assert weight.tolist() == [1.0, 2.0]


def test_memory_does_not_grow_with_depth():
    name, x = altered_cpu(), np.ones(2**18, np.float32)

    load_backend(name)

    def peak(depth):
        def chain(x):
            for _ in range(depth):
                x = tx.tanh(x)
            return x

        tracemalloc.start()
        tx.compare(chain, x, backends=["cpu", name])
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(60) < peak(4) + x.nbytes


def test_names_stay_text():
    hostile = "<script>alert(1)</script>\x1b[2J"

    def function(x):
        with origin(hostile):
            return {hostile: tx.exp(x)}

    report = tx.compare(
        function, np.ones((2, 3)), backends=["cpu", altered_cpu(lambda call, y: -y)]
    )
    page = report.to_html()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "data:image/png" in page and "http" not in page
    assert "\x1b" not in str(report) and "\\x1b[2J" in str(report)


def test_needs_two_backends():
    with pytest.raises(ValueError, match="two backends"):
        tx.compare(tx.exp, np.ones(2), backends=["cpu"])


def without(*names, change):
    """A backend that lacks these kernels, so that core decomposes them."""

    class Lacking(KernelTable):
        def find(self, kernel, specs):
            return None if kernel.name in names else load_backend("cpu").kernels.find(kernel, specs)

    return altered_cpu(change, kernels=Lacking())


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_a_decomposed_call_names_the_primitive_at_fault(layout, tmp_path):
    mine = without("Conv2D", change=lambda call, y: y + (call.kernel.name == "BatchMatMul"))
    x, filter = RANDOM.normal(size=(1, 5, 5, 5)), RANDOM.normal(size=(3, 3, 5, 2))
    report = tx.compare(
        lambda x: tx.conv2d(x, filter, data_format=layout),
        x,
        backends=["cpu", mine],
        save_to=tmp_path,
    )
    fault = report.backends[mine].fault
    assert (fault.step.kernel.name, fault.decomposed) == ("Conv2D", True)
    assert (fault.primitive.step.kernel.name, fault.primitive.decomposed) == ("BatchMatMul", False)
    assert [case.kernel for case in read_cases(fault.primitive.case)] == ["BatchMatMul"]
    assert set(tmp_path.iterdir()) == {fault.case, fault.primitive.case}
    assert str(report).endswith(str(fault.primitive.case))
    for text in (str(report), report.to_html()):
        assert "decomposed into other kernels; the one at fault is BatchMatMul" in text
    record = json.loads(report.to_json())["backends"][mine]["fault"]
    assert record["primitive"]["step"]["kernel"] == "BatchMatMul"


def test_parts_whose_errors_only_add_up_are_not_blamed():
    mine = without("Cosh", change=lambda call, y: y * np.float32(1 + 6e-5))
    report = tx.compare(tx.cosh, np.float32([3, 4]), backends=["cpu", mine])
    fault = report.backends[mine].fault
    assert (fault.decomposed, fault.primitive) == (True, None)
    assert "their errors add up" in str(report)
