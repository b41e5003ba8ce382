import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from conftest import ROOT
from texelflow._base.kernel import KERNELS
from texelflow.extend import Elementwise, apply
from texelflow_conformance import _entry, check_elementwise


class Blend(Elementwise):
    inputs = ("a", "b")
    share: float

    # Its helper has the name of a library function, which must stay as it is.
    glsl = """
    const float WHOLE = 1.0;
    vec4 select(vec4 share) { return WHOLE - share; }
    vec4 blend(vec4 a, vec4 b, vec4 share) { return a * select(share) + b * share; }
    """

    def numpy(self, a, b):
        return a * (1 - self.share) + b * self.share

    def gradient(self, dy, y, a, b):
        return dy * (1 - self.share), dy * self.share


class WrongShader(Elementwise):
    glsl = "vec4 blend(vec4 x) { return 2.001 * x; }"

    def numpy(self, x):
        return 2 * x


class WrongSlope(WrongShader):
    def gradient(self, dy, y, x):
        return dy


@pytest.fixture(autouse=True)
def _entries_stay_here():
    yield
    for kind in (Blend, WrongShader, WrongSlope):
        _entry.ENTRIES.pop(kind.name, None)


def test_a_right_kernel_conforms(backend):
    check_elementwise(Blend(0.25), [backend])
    assert tx.run_kernel("Blend", {"a": [4.0], "b": 8.0}, {"share": 0.25}).tolist() == [5]


def test_a_wrong_shader_or_gradient_is_caught(webgl):
    with pytest.raises(AssertionError, match="webgl, values of WrongShader"):
        check_elementwise(WrongShader(), ["cpu", "webgl"])
    with pytest.raises(AssertionError, match="cpu, gradient of WrongSlope"):
        check_elementwise(WrongSlope(), ["cpu"])
    check_elementwise(WrongShader(), ["webgl"], tolerance=1e-3)
    with pytest.raises(ValueError, match="list of backends"):
        check_elementwise(WrongShader(), [])


def test_custom_kernels_fuse_with_each_other_and_their_producer(webgl):
    x = np.arange(18.0).reshape(6, 3)
    chain = tx.jit(
        lambda x: apply(WrongShader(), apply(Blend(0.5), apply(Blend(0.5), x @ np.eye(3), 0.0), x))
    )
    before = webgl.counters()["passes"]
    assert_allclose(chain(x).numpy(), 0.75 * 2.001 * x, rtol=1e-6)
    assert webgl.counters()["passes"] - before == 1


def test_without_a_gradient_the_error_names_the_kernel():
    with pytest.raises(tx.MissingGradientError, match="WrongShader"):
        tx.grad(lambda x: apply(WrongShader(), x))(1.0)


def test_the_example(webgl):
    example = ROOT / "examples" / "custom_kernel.py"
    printed = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True)
    assert printed.stdout.count("conforms; value 8.7582, slope 1.8415") == 2


def test_a_loop_in_a_custom_kernel_runs_in_full_beside_other_loops(gpu, request):
    request.addfinalizer(lambda: KERNELS.pop("Count"))

    class Count(Elementwise):
        glsl = """
        vec4 count(vec4 x) {
            vec4 n = vec4(0);
            while (any(lessThan(n, x))) n += vec4(lessThan(n, x));
            return n;
        }
        """

        def numpy(self, x):
            return np.ceil(x)

    total = tx.jit(lambda x: apply(Count(), x).sum(0))(np.full((128, 8), 999.5))
    assert total.tolist() == [128_000] * 8


class Counted(Elementwise, abstract=True):
    """Counts up to x, which for 0 never ends."""

    glsl = """
    float counted(float x) {
        float n = 1.0;
        while (n != x) n += 1.0;
        return n;
    }
    vec4 each(vec4 x) { return vec4(counted(x.x), counted(x.y), counted(x.z), counted(x.w)); }
    """


@pytest.mark.parametrize("run", [lambda function: function, tx.jit])
def test_a_long_loop_gives_its_result_or_an_error_and_never_sees_padding(gpu, run):
    function = run(lambda x: tx.sum(apply(Counted(), x + 1) * 2))
    assert function(np.float32([2, 999, 4])).item() == 2016
    try:
        assert function(np.float32([2, 99_999, 4])).item() == 200_016
    except RuntimeError as error:
        assert "llvmpipe" in str(error) and "65,535" in str(error)
    assert function(np.float32([2, 9, 4])).item() == 36


def test_a_chain_does_not_overwrite_an_input_that_a_kernel_handed_back():
    class Same(Elementwise, abstract=True):
        def numpy(self, x):
            return x

    def function(x):
        y = x @ x
        return apply(Same(), y) + tx.negative(y)

    assert not tx.jit(function)(np.ones((40, 40))).numpy().any()


def test_a_snippet_may_define_a_helper_after_its_use_and_take_our_macros_names(gpu):
    class Loose(Elementwise, abstract=True):
        glsl = """
        #define ACTIVATION op_abs
        #define MANY 1000000
        float SCALE = 2.0;
        vec4 outer(vec4 x) { vec4 inner = x; return inner(inner) * SCALE; }
        vec4 unused(vec4 x) { return nothing; }
        vec4 inner(vec4 T) { return ACTIVATION(T) + float(MANY) + select(is_nan(T), NAN, T); }
        vec4 loose(vec4 TILE) { return outer(TILE); }
        """

    assert tx.jit(lambda x: apply(Loose(), x @ x))(np.eye(1)).item() == 2_000_004
