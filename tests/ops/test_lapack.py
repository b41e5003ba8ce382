import numpy as np
import pytest

import texelflow as tx
from conftest import on_cpu_and_webgl

RANDOM = np.random.default_rng(0)


def normal(dtype, *shape):
    parts = RANDOM.normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]).astype(dtype)


def exactly(x):
    with tx.all_dtypes():
        return tx.tensor(x)


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def positive_definite(dtype, *shape):
    x = normal(dtype, *shape)
    return x @ adjoint(x) + np.eye(shape[-1], dtype=dtype)


def assert_close(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    bound = 200 * np.finfo(want.dtype).eps * np.abs(want).max(initial=0)
    np.testing.assert_allclose(got.numpy(), want, rtol=0, atol=bound)


CALLS = {
    "cholesky": lambda f, x: f(x),
    "upper": lambda f, x: f(x, upper=True),
    "solve": lambda f, x: f(x, x[0, 0]),
    "inv": lambda f, x: f(x),
    "det": lambda f, x: f(x),
    "slogdet": lambda f, x: f(x).logabsdet,
    "svd": lambda f, x: f(x[..., :2], full_matrices=False).S,
    "svdvals": lambda f, x: f(x),
    "eigh": lambda f, x: f(x).eigenvalues,
    "eigvalsh": lambda f, x: f(x),
    "pinv": lambda f, x: f(x[..., :2]),
    "qr": lambda f, x: f(x[..., :2])[1],
    "matrix_power": lambda f, x: f(x, 5) + f(x, 0) + f(x, -2),
    "norm": lambda f, x: f(x, 2, (1, 2)) + f(x, -2, (2, 0), keepdims=True) + f(x, "nuc", (1, 2))[0],
}


def check(name, dtype):
    x, op = positive_definite(dtype, 3, 3, 3), "cholesky" if name == "upper" else name
    assert_close(CALLS[name](getattr(tx, op), exactly(x)), CALLS[name](getattr(np.linalg, op), x))


@on_cpu_and_webgl
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("name", CALLS)
def test_as_in_numpy(backend, name, dtype):
    check(name, dtype)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", CALLS)
def test_doubles_keep_their_precision(name, dtype):
    check(name, dtype)


def test_integers_give_float32_and_float16_stays():
    assert_close(tx.inv([[2, 0], [0, 4]]), np.diag(np.float32([0.5, 0.25])))
    assert_close(tx.det(exactly(np.float16([[2, 1], [1, 2]]))), np.float16(3))
    assert_close(tx.norm(exactly(np.ones(90000, "float16"))), np.float16(300))


def test_eigenvalues_are_complex_even_where_all_are_real():
    assert_close(tx.eigvals([[2.0, 0], [0, 3]]), np.complex64([2, 3]))
    assert sorted(tx.eigvals([[0.0, -1], [1, 0]]).numpy().imag) == [-1, 1]


def test_rank_and_pseudo_inverse_drop_small_singular_values():
    x = np.diag(np.float32([4, 0.5, 0]))
    assert tx.matrix_rank(x).item() == 2
    assert tx.matrix_rank([x, x], rtol=[0.1, 0.2]).tolist() == [2, 1]
    assert_close(tx.pinv(x), np.diag(np.float32([0.25, 2, 0])))
    assert_close(tx.pinv(x, rtol=0.2), np.diag(np.float32([0.25, 0, 0])))


DIFFERENTIABLE = {
    "solve": lambda m, x: m.solve(x, x[0, :, :2] * x[1, :, 1:]),
    "solve-broadcast": lambda m, x: m.solve(x[0], x * x),
    "inv": lambda m, x: m.inv(x),
    "cholesky": lambda m, x: m.cholesky(x),
    "upper": lambda m, x: m.cholesky(x, upper=True),
    "det": lambda m, x: m.det(x),
    "slogdet": lambda m, x: m.slogdet(x).sign + m.slogdet(x).logabsdet,
    "svdvals": lambda m, x: m.svdvals(x[..., :2]),
    "eigvalsh": lambda m, x: m.eigvalsh(x),
}


@on_cpu_and_webgl
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_match_differences(backend, name, dtype):
    f, x = DIFFERENTIABLE[name], positive_definite(dtype, 2, 3, 3) + normal(dtype, 2, 3, 3) / 10
    weights = normal(dtype, *f(np.linalg, x).shape)
    got = tx.grad(lambda x: tx.real(f(tx, x) * weights).sum())(tx.tensor(x)).numpy()
    want = np.zeros(x.shape, complex)
    for at in np.ndindex(x.shape):
        for unit in (1, 1j) if "complex" in dtype else (1,):
            step = np.zeros(x.shape, type(unit * 1.0))
            step[at] = unit * 1e-6
            change = f(np.linalg, x + step) - f(np.linalg, x - step)
            want[at] += unit * (change * weights).real.sum() / 2e-6
    np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max())


def test_second_derivative():
    slope = tx.grad(lambda x: tx.inv(x.reshape(1, 1)).sum())
    assert tx.grad(slope)(tx.tensor(2.0)).item() == 2 / 2**3


def test_what_the_host_cannot_do_is_refused():
    with pytest.raises(tx.TracingError, match="outside jit"):
        tx.jit(tx.inv)(tx.eye(2))
    with pytest.raises(tx.MissingGradientError, match="Svd"):
        tx.grad(lambda x: tx.svd(x).U.sum())(tx.eye(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tx.inv(tx.ones((2, 2))), "Singular"),
        (lambda: tx.cholesky(-tx.eye(2)), "not positive definite"),
        (lambda: tx.svd([[np.nan]]), "NaN"),
        (lambda: tx.det(tx.ones((2, 3))), "square"),
        (lambda: tx.matrix_power(tx.ones((2, 3)), 2), "square"),
        (lambda: tx.solve(tx.eye(2), tx.ones(3)), "2 equations have 3"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
