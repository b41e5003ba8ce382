"""Functions that are built from real ops, against NumPy."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import texelflow as tx
from conftest import on_cpu_and_webgl

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")

ANALYTIC = [
    *("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh"),
    *("tanh", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"),
]
SIZES = [1e-25, 1e-6, 0.3, 0.8, 1, 1.001, 2.5, 30, 88.9]
SPECIAL = [0.0, -0.0, 0.5, -2.0, np.inf, -np.inf, np.nan]


def grid(values, dtype):
    pairs = itertools.product(values, repeat=2)
    return np.array(list(itertools.starmap(complex, pairs))).astype(dtype)


def exact(x):
    with tx.all_dtypes():
        return tx.tensor(x)


def reference(name, z):
    z = z.astype(np.complex128)
    if name == "log1p":  # NumPy's loses small numbers.
        shifted = z.copy()
        shifted.real += 1
        return np.where(abs(z) < 1e-4, z - z**2 / 2 + z**3 / 3 - z**4 / 4, np.log(shifted))
    return getattr(np, name)(z)


def assert_accurate(name, dtype, tolerance):
    huge = [1e12, 3e38] if name.startswith(("log", "arc", "sqrt")) else []
    z = grid([sign * size for size in [0.0, *SIZES, *huge] for sign in (1, -1)], dtype)
    got, want = getattr(tx, name)(exact(z)).numpy(), reference(name, z)
    assert got.dtype == dtype
    fits = np.isfinite(want.astype(dtype))
    error = abs(got - want)[fits] / np.maximum(abs(want[fits]), 1e-30)
    assert error.max() < tolerance, z[fits][error.argmax()]


@on_cpu_and_webgl
@pytest.mark.parametrize("name", ANALYTIC)
def test_complex_functions_are_accurate_on_both_sides_of_their_cuts(backend, name):
    assert_accurate(name, np.complex64, 3e-6)


@pytest.mark.parametrize("name", ANALYTIC)
def test_complex128_has_its_own_precision(name):
    assert_accurate(name, np.complex128, 2e-12 if name == "log1p" else 1e-14)


@on_cpu_and_webgl
@pytest.mark.parametrize("name", sorted({*ANALYTIC} - {"expm1", "log1p"}))
def test_complex_special_cases(backend, name):
    z = grid(SPECIAL, np.complex64)
    if name in ("tanh", "tan"):  # C libraries differ on whether the zero stays.
        z = z[np.isfinite(z) | ((z.real if name == "tanh" else z.imag) != 0)]
    got, want = getattr(tx, name)(z).numpy(), getattr(np, name)(z)
    # Beside NaN, and from an infinite angle, C leaves signs open.
    signed = ~np.isnan(z) & ~np.isnan(want) & (np.isfinite(z) | name.startswith(("a", "l", "sq")))
    for part in (np.real, np.imag):
        np.testing.assert_allclose(abs(part(got)), abs(part(want)), rtol=1e-5)
        assert (np.signbit(part(got)) == np.signbit(part(want)))[signed].all()


@pytest.mark.parametrize("name", [*ANALYTIC, "reciprocal", "sign", "rsqrt"])
def test_complex_gradients_of_two_orders(name):
    z = np.array([0.3 + 0.4j, -1.5 + 0.2j, 2 - 3j, 0.5, 0.5j])
    z += name == "arccosh"  # Off its cut.

    def loss(z):
        return (getattr(tx, name)(z) * (2 - 1j)).real.sum()

    def slope(z):
        return (tx.grad(loss)(z) * (1 + 3j)).real.sum()

    for f in (loss, slope):
        steps = 1e-6 * np.eye(len(z))
        want = [
            sum(d * float(f(exact(z + d * h)) - f(exact(z - d * h))) / 2e-6 for d in (1, 1j))
            for h in steps
        ]
        np.testing.assert_allclose(tx.grad(f)(exact(z)), want, rtol=1e-5, atol=1e-6)


@on_cpu_and_webgl
def test_other_complex_functions(backend):
    z = np.array([[1 + 2j, -0.5j, 0], [2.5 - 3.5j, -4, 1e-3 + 1j]], np.complex64)
    x = tx.tensor(z)
    assert (x**2).numpy()[0, 0] == -3 + 4j
    for power in (0, 3, 0.5, 1 + 1j, z[::-1] + 5):
        np.testing.assert_allclose(x**power, z**power, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(2**x, 2**z, rtol=1e-5)
    np.testing.assert_allclose((x + 1) ** -2, (z + 1) ** -2, rtol=1e-5)
    np.testing.assert_allclose(tx.sign(x), z / np.where(z == 0, 1, abs(z)), rtol=1e-6)
    np.testing.assert_array_equal(tx.round(x), np.round(z))
    for axis in (None, 0, 1, ()):
        np.testing.assert_allclose((x + 1).prod(axis), (z + 1).prod(axis), rtol=1e-5)
    assert tx.prod(x[:0], 0, keepdims=True).tolist() == [[1, 1, 1]]
    np.testing.assert_allclose(x.cumprod(1), z.cumprod(1), rtol=1e-5)
    np.testing.assert_allclose(tx.jit(tx.exp)(x), np.exp(z), rtol=1e-5)
    special = grid(SPECIAL, np.complex64)
    for name in ("isnan", "isinf", "isfinite", "nan_to_num"):
        np.testing.assert_array_equal(getattr(tx, name)(special), getattr(np, name)(special))


def floats(backend):
    return [np.float16, np.float32, *[np.float64] * (backend == "cpu")]


@on_cpu_and_webgl
@pytest.mark.parametrize("name", ["copysign", "hypot", "logaddexp", "nextafter", "isclose"])
def test_functions_of_two_floats(backend, name):
    for dtype in floats(backend):
        top = np.finfo(dtype).max
        values = np.array([*SPECIAL, 1, 1.000001, -3, 100, top, -top], dtype)
        a, b = values[:, None], values
        got, want = getattr(tx, name)(exact(a), exact(b)).numpy(), getattr(np, name)(a, b)
        assert got.dtype == want.dtype
        if name == "nextafter" and backend != "cpu" and dtype == np.float32:
            got, want = got[2:], want[2:]  # The neighbours of 0 are subnormal.
        rounds = name in ("hypot", "logaddexp")
        np.testing.assert_allclose(
            got, want, rtol=rounds * 4 * np.finfo(dtype).eps, atol=rounds * 1e-37
        )


@on_cpu_and_webgl
def test_nextafter_of_every_float16_and_around_powers_of_two(backend):
    halves = np.arange(2**16).astype(np.uint16).view(np.float16)
    powers = np.ldexp(np.float32(1), np.arange(-149 if backend == "cpu" else -124, 128))
    singles = np.concatenate([powers, np.nextafter(powers, 0), powers * np.float32(-1.3)])
    for x, goal in itertools.product((halves, singles), (np.inf, -np.inf)):
        np.testing.assert_array_equal(
            tx.nextafter(exact(x), goal), np.nextafter(x, x.dtype.type(goal))
        )


@on_cpu_and_webgl
@pytest.mark.parametrize("name", ["trunc", "signbit", "log2", "log10", "nan_to_num"])
def test_functions_of_one_float(backend, name):
    for dtype in floats(backend):
        x = np.array([*SPECIAL, 1.001, -1.7, 1.42, 3.2, 1e-3, np.finfo(dtype).max], dtype)
        got, want = getattr(tx, name)(exact(x)).numpy(), getattr(np, name)(x)
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got, want, rtol=4 * np.finfo(dtype).eps)


@on_cpu_and_webgl
def test_logarithms_of_powers_are_whole(backend):
    assert tx.log2(2.0 ** np.arange(-126, 128)).tolist() == list(range(-126, 128))
    assert tx.log10(10.0 ** np.arange(-37, 38)).tolist() == list(range(-37, 38))


def test_gradients_where_a_formula_changes():
    assert tx.grad(lambda x: tx.logaddexp(x, 1.0))(1.0).item() == 0.5
    assert tx.grad(lambda x: tx.logaddexp(x, -np.inf))(1.0).item() == 1
    assert tx.grad(tx.log2)(8.0).item() == pytest.approx(1 / (8 * np.log(2)))
    assert tx.grad(lambda x: tx.hypot(x, 4.0))(3.0).item() == pytest.approx(0.6)


def test_isclose_subtracts_integers_exactly():
    assert tx.isclose([2**30 + 1, 2**31 - 1, 5], [2**30, -(2**31), 6], 0, 0.5).tolist() == [0] * 3
    assert tx.allclose([np.nan, 1], [np.nan, 1], equal_nan=True)


def test_a_star_import_leaves_builtins_and_constants_alone():
    code = "e = 1; from texelflow import *; assert bool is type(True) and e == 1"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert tx.zeros(1, tx.bool).dtype == tx.bool and tx.ones(2)[tx.newaxis].shape == (1, 2)


@on_cpu_and_webgl
def test_expm1_keeps_the_sign_of_zero(backend):
    assert np.signbit(tx.expm1([-0.0, 0.0]).numpy()).tolist() == [True, False]


@on_cpu_and_webgl
@pytest.mark.parametrize("exponents", [(), (1,), (3, 1), (3, 5000)])
def test_a_power_of_a_half_is_no_square_root(backend, exponents):
    y = tx.power(np.resize([-np.inf, -0.0, 4], (3, 5000)), np.full(exponents, 0.5)).numpy()
    np.testing.assert_allclose(y, np.resize([np.inf, 0, 2], (3, 5000)), rtol=1e-6)
    assert not np.signbit(y).any()


@pytest.mark.parametrize("name", ["expm1", "sinh", "tanh", "arcsinh", "sin", "arctan", "erf"])
def test_odd_functions_are_right_at_the_end_of_a_sum(webgl, name):
    x = np.float32([[-2, -2], [1, 2], [0.1, 0.1], [-0.1, -0.1], [-1, -0.5]])
    f = tx.jit(lambda x: getattr(tx, name)(x.sum(1, keepdims=True)))
    got = f(x).numpy()
    with tx.backend("cpu"):
        np.testing.assert_allclose(got, f(x), rtol=1e-5)
