"""A user's GLSL under ANGLE, in the `browser` backend and in an export."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from playwright.sync_api import Error

import texelflow as tx
from conftest import ROOT, started
from pages import chromium, page, pretending, site  # noqa: F401
from shader_kernels import CALLS, MISTAKES, Counting
from texelflow.extend import apply
from texelflow_conformance import check_shader_kernel

mistakes = pytest.mark.parametrize(("k", "pattern"), MISTAKES, ids=["ShaderKernel", "Elementwise"])


@pytest.fixture
def browser():
    with tx.backend(started("browser").name):
        yield


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].name)
def test_right_kernels_agree_with_their_twins(browser, call):
    check_shader_kernel(call[0], ["browser"], *call[1:])


@mistakes
def test_a_compile_error_shows_the_users_line(browser, k, pattern):
    with pytest.raises(RuntimeError, match=f"rejected a shader:\n{pattern}"):
        apply(k, [1.0]).numpy()


def test_a_long_loop_gives_its_result_or_an_error(browser):
    assert apply(Counting(), [2, 9999]).tolist() == [2, 9999]
    try:
        assert apply(Counting(), [2, 99_999]).tolist() == [2, 99_999]
    except RuntimeError as error:
        assert "65,535" in str(error)


@pytest.fixture
def exported(page, site, tmp_path):
    """Exports a function, and gives one that runs it in a page."""

    def exported(function, *examples, before=""):
        tx.export(function, *examples, to=tmp_path / "m")
        assert str(ROOT) not in (tmp_path / "m" / "model.js").read_text()
        page.goto(site)
        page.evaluate(f"() => {{ {before} }}")
        page.evaluate("async () => { window.model = await (await import('./m/model.js')).load() }")
        return lambda *inputs: page.evaluate(
            "async (x) => (await model.predict(x)).map(y => [...y.data])",
            [np.ravel(x * 1).tolist() for x in inputs],
        )

    return exported


@pytest.mark.parametrize("renderer", ["llvmpipe", "ANGLE (NVIDIA GeForce RTX 3060)"])
def test_an_export_runs_the_glsl(exported, renderer):
    def function(*inputs):
        remaining = iter(inputs)
        return [apply(k, *(next(remaining) for _ in k.inputs)) * 2 for k, *_ in CALLS]

    inputs = [x for _, *given in CALLS for x in given]
    predict = exported(function, *map(np.zeros_like, inputs), before=pretending(renderer))
    for got, want in zip(predict(*inputs), function(*inputs), strict=True):
        assert_allclose(got, want.numpy().ravel(), 1e-4, 1e-4)


def test_an_export_gives_a_long_loops_result_or_an_error(exported):
    predict = exported(lambda x: apply(Counting(), x) + 1, np.array([1, 2]))
    try:
        assert predict(np.array([2, 99_999])) == [[3, 100_000]]
    except Error as error:
        assert "65,535" in str(error)
    assert predict(np.array([2, 9999])) == [[3, 10_000]]


@mistakes
def test_an_export_that_does_not_compile_shows_the_users_line(exported, k, pattern):
    with pytest.raises(Error, match=f"rejected a shader:\n{pattern}"):
        exported(lambda x: apply(k, x), np.ones(3))
