import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import texelflow as tx
from conftest import ROOT
from shader_kernels import CALLS, MISTAKES, Counting, Pull, Smear, normal
from texelflow._base.kernel import KERNELS
from texelflow.extend import (
    Backend,
    Elementwise,
    KernelTable,
    ShaderKernel,
    Spec,
    apply,
    load_backend,
    register_backend,
    route_of,
)
from texelflow_conformance import check_shader_kernel
from texelflow_shaders import in_users_terms


@pytest.fixture(autouse=True)
def _kernels_stay_here():
    before = set(KERNELS)
    yield
    for name in KERNELS.keys() - before:
        del KERNELS[name]


def kernel(glsl="float f(int i) { return x(i); }", base=ShaderKernel, **members):
    """Annotations go in `fields`."""
    members = {"numpy": lambda self, x: x, "__annotations__": members.pop("fields", {}), **members}
    return type("Mine", (base,), {"glsl": glsl, "__module__": __name__, **members})


def counted(backend, kind, function):
    before = backend.counters()[kind]
    function()
    return backend.counters()[kind] - before


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].name)
def test_right_kernels_agree_with_their_twins(backend, call):
    check_shader_kernel(call[0], [backend], *call[1:])


def test_reads_far_out_of_range_and_of_nothing(gpu):
    reads = kernel(
        "int f(int way, int i) { return way == 0 ? x(at(i)) : way == 1 ? x_edge(at(i))"
        " : x_wrap(at(i)); }",
        inputs=("x", "at"),
        output=lambda self, x, at: at.with_shape((3, *at.shape)),
    )
    at = np.array([-(2**31), -(2**30) - 1, -8, -1, 0, 1, 6, 7, 2**30 + 3, 2**31 - 1])
    for length in (1, 2, 7):
        x = np.arange(length) + 2**30 + 1
        want = [np.where((at >= 0) & (at < length), x[at % length], 0), x.take(at, mode="clip")]
        assert_array_equal(apply(reads(), x, at), [*want, x[at % length]])
    assert not apply(reads(), np.zeros(0, int), at).numpy().any()


def test_a_result_of_no_axes_and_nan_beside_the_edge(gpu):
    ends = kernel("float f() { return x(-1) + x(1); }", output=lambda self, x: x.with_shape(()))
    assert apply(ends(), [np.nan, 3.0]).item() == 3


def test_new_values_and_shapes_compile_nothing(gpu):
    apply(Smear((1.0, 2.0)), normal(3, 5)).numpy()
    k, x = Smear((3.0, -1.0), way=-1), normal(9, 2)
    assert counted(gpu, "compiles", lambda: assert_allclose(apply(k, x), k.numpy(x), 1e-5)) == 0


def test_work_after_it_joins_its_pass(webgl):
    halve = kernel("vec4 f(vec4 x) { return x / 2.0; }", Elementwise)
    function = tx.jit(lambda x: apply(halve(), apply(kernel()(), x) + 1))
    x = np.array([3.0, 5.0])
    assert counted(webgl, "passes", lambda: assert_array_equal(function(x), [2, 3])) == 1


@pytest.mark.parametrize("run", [lambda function: function, tx.jit])
@pytest.mark.parametrize("dtype", ["int", "float"])
def test_a_long_loop_gives_its_result_or_an_error(gpu, run, dtype):
    glsl = Counting.glsl.replace("int counting", f"{dtype} counting")
    counting = kernel(glsl.replace("return steps", f"return {dtype}(steps)"))()
    function = run(lambda x: tx.sum(apply(counting, x) * 2))
    assert function(np.array([2, 9999, 4], dtype)).item() == 20_010
    try:
        assert function(np.array([2, 99_999, 4], dtype)).item() == 200_010
    except RuntimeError as error:
        assert "llvmpipe" in str(error) and "65,535" in str(error)
    assert function(np.array([2, 9, 4], dtype)).item() == 30


def test_a_long_loop_is_drawn_in_bands(webgl):
    def bands(k, *inputs):
        return counted(webgl, "passes", lambda: apply(k, *inputs))

    looping = """float f(int i) {
        int n = %s;
        for (int j = 0; j < n; j++) return x(j);
        return 0.0;
    }"""
    x = normal(40_000)
    fields = {"fields": {"count": int}}
    assert bands(kernel()(), x) == 1
    assert bands(kernel(looping % "count", **fields)(3), x) < 4
    assert bands(kernel(looping % "count", **fields)(50_000), x) > 50
    assert bands(kernel(looping % "x_shape[0]")(), x) > 50
    assert bands(kernel(looping % "3", loop_steps=lambda self, x: 50_000)(), x) > 50


@pytest.mark.parametrize(("k", "pattern"), MISTAKES, ids=["ShaderKernel", "Elementwise"])
def test_a_compile_error_shows_the_users_line(gpu, k, pattern):
    for run in (apply, tx.jit(lambda k, x: apply(k, x + 1) * 2)):
        with pytest.raises(RuntimeError, match=f"rejected a shader:\n{pattern}"):
            run(k, tx.ones(3))


def test_a_compile_error_uses_the_users_names(webgl):
    with pytest.raises(RuntimeError, match=r"(?s)Mine.glsl, line 1.*: float f.*x\(int, int\)"):
        apply(kernel("float f(int i) { return x(i, i); }")(), [1.0])
    with pytest.raises(RuntimeError, match=r"Mine.glsl, line 2: vec4 f\(vec4 x, vec4 y\)\n.*`f\("):
        apply(kernel("\n\nvec4 f(vec4 x, vec4 y)\n{ return x; }", Elementwise)(), [1.0])


@pytest.mark.parametrize("start", ["0:5(9): error: ", "0(5) : ", "ERROR: 0:5: "])
def test_each_kind_of_log_is_understood(start):
    assert in_users_terms(f"{start}no\n{start}nor", ((3, "mine"),)) == "mine\n    no\n    nor"
    assert in_users_terms(f"{start}no", ((4, "mine"),)) == f"{start}no"


@pytest.mark.parametrize(
    ("glsl", "message"),
    [
        ("float f(int i) {\nreturn x(i;\n}", r"line 2: return x\(i;\n.*\( is never closed"),
        ("float f(int i) {\nreturn x(i));\n}", r"line 2: .*\n.*\) closes nothing"),
        ("float f(int i) {\nreturn 1.0;", r"line 1: .*\n.*\{ is never closed"),
        ("const float A = 1.0\nfloat f(int i) { return A; }", "line 1: .*\n.*needs a ;"),
        ("float f(int i) { return 1.0; }\n/* open", "line 2: .*\n.*never ends"),
        ("float f(int i) { return \u22121.0; }", "no character '\u2212'"),
        ("uniform float a;\nfloat f(int i) { return a; }", "line 1: .*\n.*declared for you"),
        ("#version 330\nfloat f(int i) { return 1.0; }", "line 1: .*\n.*can stand here"),
        ("float a = 0.0;\nfloat f(int i) { return a++; }", "line 1: .*\n.*must be const"),
        ("struct P { float a; } p;\nfloat f(int i) { return p.a; }", "must be const"),
        ("float f(int i) {\ndiscard; }", "line 2: .*\n.*discard has no meaning"),
        ("float f(int i) { return gl_FragCoord.x; }", "gl_FragCoord has no meaning"),
        ("float x(int i) { return 1.0; }", "x already names"),
        ("const float A = 1.0; float f(int i);", "defines no function"),
        ("float f(int i, int j) { return 1.0; }", r"float32\[1\], .* take 1 int,"),
        ("float f(float i) { return i; }", "take 1 int,"),
        ("int f(int i) { return i; }", "must return float"),
    ],
)
def test_mistakes_that_need_no_driver_stop_a_call_and_an_export(webgl, tmp_path, glsl, message):
    k = kernel(glsl)()
    with pytest.raises(ValueError, match=message):
        apply(k, [1.0])
    with pytest.raises(ValueError, match=message):
        tx.export(lambda x: apply(k, x), np.ones(1), to=tmp_path / "site")
    assert not (tmp_path / "site").exists()


@pytest.mark.parametrize(
    ("kind", "value"), [(int, 2**31), (str, "a"), (tuple[int, ...], ()), (float | None, None)]
)
def test_an_attribute_that_no_uniform_holds_is_refused(webgl, kind, value):
    with pytest.raises(ValueError, match="uses a, which must be"):
        apply(kernel("float f(int i) { return float(a); }", fields={"a": kind})(value), [1.0])


def test_two_meanings_of_a_name_are_refused(webgl):
    with pytest.raises(ValueError, match="out_shape would mean two things"):
        apply(kernel(inputs=("out",))(), [1.0])


@pytest.mark.parametrize(
    ("members", "x", "error", "message"),
    [
        ({}, [1j], TypeError, "float32 or int32 or bool"),
        ({"inputs": ("x[]",)}, [1.0], ValueError, "plain names"),
        ({"output": lambda self, x: x.shape}, [1.0], TypeError, "must return a Spec"),
        ({"output": lambda self, x: Spec((-1,), "int32")}, [1.0], ValueError, "negative"),
        ({"output": lambda self, x: x.require(ndim=2)}, [1.0], ValueError, r"Mine\(.*rank 2"),
        ({"numpy": lambda self, x: x[0]}, [1.0], ValueError, r"gave float32\[\], but"),
        ({"numpy": lambda self, x: x / 2}, [1], ValueError, r"gave float64\[1\], but"),
        ({"numpy": lambda self, x: x.fill(0)}, [1.0], ValueError, "read-only"),
        ({"numpy": ShaderKernel.numpy}, [1.0], NotImplementedError, "Mine has no numpy"),
    ],
)
def test_bad_declarations_and_calls_name_their_cause(members, x, error, message):
    with pytest.raises(error, match=message):
        apply(kernel(**members)(), tx.tensor(x) * 1)


def product(gradient):
    members = {"inputs": ("a", "b"), "numpy": lambda self, a, b: a * b[::-1], "gradient": gradient}
    return kernel("float f(int i) { return a(i) * b(b_shape[0] - 1 - i); }", **members)()


def test_one_call_of_gradient_serves_all_inputs(backend):
    calls = []
    k = product(lambda self, dy, y, a, b: calls.append(1) or (dy * b[::-1], (dy * a)[::-1]))
    for run in (lambda function: function, tx.jit):
        _, pullback = tx.vjp(run(lambda a, b: apply(k, a, b)), [1.0, 2.0], [3.0, 4.0])
        for scale in (1.0, 2.0):
            assert_array_equal(np.array(pullback(tx.full(2, scale))) / scale, [[4, 3], [2, 1]])
        assert run is tx.jit or len(calls) == 2


def test_a_gradient_that_is_missing_or_misshapen_is_an_error():
    def slopes(k, argnums):
        return tx.grad(lambda a, b: apply(k, a, b).sum(), argnums)(tx.ones(2), tx.ones(2))

    partial = product(lambda self, dy, y, a, b: (dy * b[::-1], None))
    assert slopes(partial, 0).tolist() == [1, 1]
    check_shader_kernel(partial, ["cpu"], normal(3), normal(3))
    with pytest.raises(tx.MissingGradientError, match="no gradient for b"):
        slopes(partial, 1)
    with pytest.raises(tx.MissingGradientError, match="Mine has no gradient"):
        slopes(product(ShaderKernel.gradient), 0)
    with pytest.raises(ValueError, match="for each of"):
        slopes(product(lambda self, dy, y, a, b: dy), 0)
    with pytest.raises(ValueError, match=r"gave float32\[\] for a"):
        slopes(product(lambda self, dy, y, a, b: (dy.sum(), dy)), 0)


def test_the_check_catches_a_wrong_edge_a_small_error_and_a_wrong_gradient(webgl):
    x = normal(30_000)
    shifted = kernel("float f(int i) { return x(i + 1); }", numpy=lambda self, x: np.roll(x, -1))
    with pytest.raises(AssertionError, match=r"webgl, values of Mine.* at \[29999\]"):
        check_shader_kernel(shifted(), ["cpu", "webgl"], x)
    nearly = kernel("float f(int i) { return 1.001 * x(i); }")
    with pytest.raises(AssertionError, match="webgl, values"):
        check_shader_kernel(nearly(), ["webgl"], x * 1e-9)
    check_shader_kernel(nearly(), ["webgl"], x, tolerance=2e-3)
    for gradient in (lambda self, dy, y, x: 2 * dy, lambda self, dy, y, x: None):
        with pytest.raises(AssertionError, match="cpu, gradient of Mine"):
            check_shader_kernel(kernel(gradient=gradient)(), ["cpu"], x)
    with pytest.raises(ValueError, match="no element"):
        check_shader_kernel(nearly(), ["cpu"], [])
    with pytest.raises(ValueError, match="list of backends"):
        check_shader_kernel(nearly(), x, ["cpu"])


class Boxed(Backend):
    """A third party's, with storage of its own and no kernel at all."""

    kernels = KernelTable()

    def upload(self, array):
        assert not array.flags.writeable
        return {"array": array}

    def download(self, data, spec):
        return data["array"].copy()


class Compiling(Boxed):
    def compile(self, graph):
        assert {node.call.route for node in graph.nodes} == {"native"}


def test_a_backend_without_glsl_gets_the_twin_on_the_host():
    register_backend("boxed", Boxed)
    register_backend("compiling", Compiling)
    inputs, double = (
        (normal(5, 3), normal(5)),
        kernel("unread", Elementwise, numpy=lambda k, x: 2 * x),
    )
    assert route_of(load_backend("boxed"), Pull(), list(map(Spec.of, inputs))) == "host"
    check_shader_kernel(Pull(), ["boxed"], *inputs)

    def function(places, masses):
        return apply(double(), apply(Pull(), places, masses))

    want = function(*inputs).numpy()
    with tx.backend("boxed"):
        assert_array_equal(tx.jit(function)(*inputs), want)
    with tx.backend("compiling"):
        assert_array_equal(function(*inputs), want)
        with pytest.raises(tx.UnsupportedKernelError, match="register the kernel"):
            tx.jit(function)(*inputs)


def test_a_gpu_backend_never_runs_the_twin(webgl):
    with pytest.raises(tx.UnsupportedKernelError):
        apply(kernel("")(), [1.0])


def test_the_example_draws_the_same_picture_from_glsl_and_numpy(webgl, tmp_path):
    pictures = []
    for name in ("cpu", "webgl"):
        example, file = ROOT / "examples" / "reaction_diffusion.py", tmp_path / f"{name}.png"
        flags = ["--steps", "200", "--side", "48", "--backend", name, "--output", file]
        subprocess.run([sys.executable, example, *flags], capture_output=True, check=True)
        with Image.open(file) as picture:
            pictures.append(np.asarray(picture, int))
    assert pictures[0].std() > 30
    assert_allclose(*pictures, atol=2)


@pytest.mark.parametrize("name", ["cpu", "webgl"])
def test_the_output_may_name_its_dtype_by_an_object(name):
    class Next(ShaderKernel):
        glsl = "int next(int i) { return x_wrap(i + 1); }"

        def output(self, x):
            return Spec(x.shape, tx.int32)

        def numpy(self, x):
            return np.roll(x, -1)

    with tx.backend(name):
        assert apply(Next(), [1, 2, 3]).tolist() == [2, 3, 1]
