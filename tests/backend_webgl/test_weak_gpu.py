"""The modes of scripts/weak_gpu.py can fail: they do degrade, and they do refuse."""

import fnmatch
import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import texelflow as tx
import weak_gpu
from conftest import ROOT
from texelflow.extend import KERNELS, SavedCase, Tolerance, load_backend, write_cases
from texelflow.kernels.create import Fill
from texelflow.kernels.unary import Sqrt
from texelflow_conformance import cases, run_case
from weak_backends import in_glsl, weak
from worst_accuracy import degraded, rewritten

X = np.linspace(2.1, 9, 400, dtype=np.float32)
JUNK = 12345


def ulps(actual, expected):
    return (actual - expected) / np.spacing(np.abs(expected).astype(np.float32))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("y = a + b / c;", "y = a + D(b, c);"),
        ("y = a * -b.x / f(c / d)[0].y * e / g;", "y = D(D(a * -b.x, f(D(c, d))[0].y) * e, g);"),
        ("return a / -b;", "return D(a, -b);"),
        ("if (a) (b) / c; else ~d % e;", "if (a) D((b), c); else worst_remainder(~d, e);"),
        ("y[i].x /= a + 1e-3 / b;", "y[i].x = D(y[i].x, a + D(1e-3, b));"),
        ("#define F(x) x / 2.\ny / z", "#define F(x) D(x, 2.) D(y, z)"),
        ("#if A / B\nT t[A / 4]; // a / b", "#if A / B T t[A / 4];"),
        ("ivec2(sqrt(a), 1)", "ivec2(worst_for_int(worst_sqrt(a)), 1)"),
    ],
)
def test_the_rewriting_keeps_to_precedence(code, expected):
    assert "".join(rewritten(code).split()) == "".join(
        expected.replace("D(", "worst_divide(").split()
    )


def test_a_built_in_with_no_model_is_refused():
    with pytest.raises(ValueError, match="no model of the built-in tanh"):
        degraded("float f(float x) { return tanh(x); }", "up")


@pytest.mark.parametrize(
    ("formula", "reference", "error"),
    [
        ("b / a", np.reciprocal, 2),
        ("sqrt(a)", np.sqrt, 4),
        ("inversesqrt(a)", lambda x: x**-0.5, 2),
        ("exp(a)", np.exp, 14),
        ("exp2(a)", np.exp2, 14),
        ("log(a)", np.log, 3),
        ("log2(a)", np.log2, 3),
        ("pow(a, 1.5 * b)", lambda x: x**1.5, 12),
    ],
)
def test_functions_err_in_both_directions(formula, reference, error):
    true = reference(X.astype(float))
    own, up, down, mixed = (
        ulps(in_glsl(backend, f"return {formula};", X, 1.0), true)
        for backend in ("webgl", *(weak(errors=way) for way in ("up", "down", "mixed")))
    )
    assert 0.8 * error < (up - own).mean() < 1.5 * error
    assert 0.8 * error < (own - down).mean() < 1.5 * error
    assert min((mixed > own).mean(), (mixed < own).mean()) > 0.25


def test_a_bare_division_fails():
    a, b = np.float32([3e38, 167936, 6]), np.float32([3e38, 41, 3])
    assert_array_equal(in_glsl(weak(errors="down"), "return floor(a / b);", a, b), [0, 4095, 1])


@pytest.mark.parametrize(
    ("formula", "a", "b", "up", "down"),
    [
        ("round(a)", 2.5, 0, 3, 2),
        ("min(a, b)", np.nan, 1, 1, np.nan),
        ("max(a, b)", 1, np.nan, np.nan, 1),
        ("clamp(a, a, b)", 2, 1, JUNK, JUNK),
        ("sqrt(a)", -1, 0, JUNK, JUNK),
        ("floor(a)", np.nan, 0, JUNK, JUNK),
        ("vec4(ivec4(a))", 3e9, 0, JUNK, JUNK),
        ("vec4(uvec4(a))", -1, 0, JUNK, JUNK),
        ("vec4(ivec4(a) % ivec4(b))", -7, 3, JUNK, JUNK),
    ],
)
def test_what_glsl_leaves_open_goes_wrong(formula, a, b, up, down):
    body, ways = f"return {formula};", ("up", "down")
    assert_array_equal(
        [in_glsl(weak(errors=way), body, float(a), float(b)) for way in ways], [up, down]
    )


def clipped(x):
    for n in range(1, 31):
        x = tx.clip(x + n, -n - 0.5, n + 0.25)
    return x


@pytest.mark.parametrize(
    ("lax", "limit", "work"),
    [
        ({"largest_tile": 8}, "4 draw buffers", lambda x: x @ x),
        ({"max_side": 2048}, "1024 texture side", lambda x: tx.tile(x, (300, 300))),
        ({"samplers": 30}, "16 samplers", lambda x: tx.jit(tx.add_n)([x + i for i in range(20)])),
        ({"passed": 30}, "15 varying", lambda x: tx.jit(clipped)(x)),
    ],
)
def test_a_schedule_past_a_limit_is_refused(lax, limit, work, monkeypatch):
    backend = load_backend(weak(minimum=True))
    with tx.backend(backend.name):
        monkeypatch.setattr(backend, "_target", backend._target._replace(**lax))
        with pytest.raises(RuntimeError, match=f"past the minimum limit of {limit}"):
            work(tx.ones((9, 9)))


@pytest.mark.parametrize(
    ("base", "limit"),
    [
        ("webgl", "uniform vectors"),
        ("webgl", "texture layers"),
        ("gl-compute", "compute uniform vectors"),
        ("gl-compute", "invocations in a work group"),
        ("gl-compute", "work groups along an axis"),
    ],
)
def test_limits_that_no_schedule_reaches_are_measured_too(base, limit, monkeypatch):
    monkeypatch.setitem(weak_gpu.MINIMUM, limit, 0)
    with tx.backend(weak(base, minimum=True)), pytest.raises(RuntimeError, match=limit):
        tx.ones(3)


@pytest.mark.parametrize("tile", [1, 2])  # The whole suite runs with 4, 8 and 16.
@pytest.mark.parametrize("kernel", ["BatchMatMul", "Conv2D*", "Depthwise*", "Cumsum", "TopK"])
def test_tiled_kernels_keep_to_small_tiles(kernel, tile):
    names = fnmatch.filter(KERNELS, kernel)
    examples = {case.id for case in cases(names, quick=True)}
    values = [case for case in cases(names) if case.check == "values"]
    # For the sake of CI's time, the tiles take turns at the points of the spaces.
    chosen = [case for n, case in enumerate(values) if case.id in examples or n % 2 == tile % 2]
    results = [run_case(case, weak(tile=tile)) for case in chosen]
    assert results and [f"{r.case_id}: {r.message}" for r in results if not r.ok] == []


def test_a_gpus_own_shaders_can_be_run():
    with tx.backend(weak(gpu="discrete")):
        [described] = tx.explain(tx.negative, X).passes
        assert_array_equal(tx.negative(X), -X)
    assert "#define SAMPLED 0" in described.source


def test_both_modes_reach_the_commands_worker_process(tmp_path, webgl):
    squares = np.float32([4, 9, 25])
    saved = [
        SavedCase.of(
            Sqrt(),
            [squares],
            id="root",
            outputs=[np.sqrt(squares)],
            tolerance=Tolerance(rtol=0, atol=0),
        ),
        SavedCase.of(
            Fill((2100, 2100), True, "bool"), [], id="large", outputs=[np.ones((2100, 2100), bool)]
        ),
    ]
    write_cases(file := tmp_path / "cases.jsonl", saved)

    def failed(flag):
        command = [sys.executable, ROOT / "scripts/weak_gpu.py", flag, "conformance", "-b", "webgl"]
        done = subprocess.run([*command, "--cases", file], capture_output=True, text=True)
        assert done.stdout.endswith("1 passed, 1 failed\n"), done.stderr
        return re.findall(r"FAILED webgl (\w+)", done.stdout)

    assert (failed("--worst-accuracy"), failed("--minimum-limits")) == (["root"], ["large"])
