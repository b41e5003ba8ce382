import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from conftest import on_cpu_and_webgl


def normal(*shape):
    return np.asarray(np.random.default_rng(shape).normal(size=shape), np.float32)


def check_gradient(f, reference, x):
    step = np.random.default_rng(9).normal(size=x.shape) * 1e-6
    want = (reference(x + step) - reference(x - step)) / 2
    assert np.vdot(tx.grad(f)(tx.tensor(x)).numpy(), step) == pytest.approx(want, rel=1e-3)


def test_random_einsum_equations_match_numpy():
    random = np.random.default_rng(0)
    for _ in range(300):
        lengths = dict(zip("abcde", random.integers(1, 4, 5), strict=True))
        terms = ["".join(random.choice(list(lengths), n)) for n in random.integers(0, 5, 4)]
        terms = terms[: random.integers(1, 5)]
        letters = random.permutation(sorted(set("".join(terms))))
        equation = ",".join(terms) + "->" + "".join(letters[: random.integers(0, 4)])
        operands = [random.integers(-3, 4, [lengths[c] for c in term]) for term in terms]
        want = np.einsum(equation, *operands).astype(np.int32)
        assert_array_equal(tx.einsum(equation, *operands).numpy(), want, equation, strict=True)


def test_einsum_gradient(backend):
    w = normal(3, 2)
    check_gradient(
        lambda x: tx.einsum("iij,jk,ilj->", x, w, x),
        lambda x: np.einsum("iij,jk,ilj->", x, w, x),
        normal(4, 4, 3),
    )


def test_dot_and_outer(backend):
    for a, b in [
        ((), (3,)),
        ((3,), (3,)),
        ((2, 4, 3), (3,)),
        ((2, 3), (3, 4)),
        ((2, 3), (4, 3, 5)),
    ]:
        a, b = normal(*a), normal(*b)
        assert_allclose(tx.dot(a, b).numpy(), np.dot(a, b), atol=1e-5, strict=True)
        assert_allclose(tx.outer(a, b).numpy(), np.outer(a, b), atol=1e-6, strict=True)


@pytest.mark.parametrize("name", ["diag", "tril", "triu"])
def test_diagonals_and_triangles(name, backend):
    for x in (normal(3), normal(3, 5), normal(5, 2) > 0, np.full((2, 2), np.nan, np.float32)):
        for k in (-6, -1, 0, 2, 6):
            assert_array_equal(
                getattr(tx, name)(x, k).numpy(), getattr(np, name)(x, k), strict=True
            )


def test_band_part_and_tensor_diag_have_gradients():
    x = tx.ones((3, 3))
    assert_array_equal(tx.grad(lambda x: tx.band_part(x, -1, 0).sum())(x), np.tri(3))
    assert_array_equal(tx.grad(lambda x: tx.tensor_diag(x).sum())(x), x)


@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr_matches_numpy(mode, backend):
    matrices = [normal(1, 1), normal(5, 3), normal(2, 3, 5), np.eye(3), np.zeros((3, 2))]
    for x in [*matrices, np.triu(normal(3, 3)), normal(0, 3), normal(3, 0)]:
        for got, want in zip(tx.qr(x, mode), np.linalg.qr(x, mode), strict=True):
            assert got.shape == want.shape
            assert_allclose(got, want, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-25, 1, 1e30])
def test_qr_of_an_ill_conditioned_matrix(scale, backend):
    hilbert = scale / (np.arange(1, 11) + np.arange(10)[:, None])
    q, r = (y.numpy() for y in tx.qr(hilbert))
    assert_allclose(q.T @ q, np.eye(10), atol=2e-6)
    assert_allclose(q @ r, hilbert, atol=2e-6 * scale)


def classical_gram_schmidt(x):
    rows = []
    for v in x:
        v = v - sum(row * (row @ v) for row in rows)
        rows.append(v / np.linalg.norm(v))
    return np.array(rows)


@pytest.mark.parametrize("x", [normal(3, 4), np.eye(3, 4, dtype=np.float32)])
def test_gram_schmidt(x, backend):
    assert_allclose(tx.gram_schmidt(list(tx.tensor(x))), classical_gram_schmidt(x), atol=1e-5)
    w = normal(4, 3).T
    check_gradient(
        lambda x: (tx.gram_schmidt(x) * w).sum(), lambda x: (classical_gram_schmidt(x) * w).sum(), x
    )


def test_norms_match_numpy(backend):
    x = normal(3, 4, 5)
    x[0, 0], x[1] = 0, 0
    vectors = [(ord, 1) for ord in (None, 0, 0.5, 1, 2, 3, -1, np.inf, -np.inf)]
    matrices = [(ord, (2, 1)) for ord in (None, "fro", 1, -1, 2, np.inf, -np.inf)]
    for ord, axis in [(None, None), *vectors, *matrices]:
        for data, keepdims in ((x, False), (x + 1j * x[..., ::-1] ** 2, True)):
            with np.errstate(divide="ignore"):
                want = np.linalg.norm(data, ord, axis, keepdims)
            got = tx.norm(data, ord, axis, keepdims=keepdims).numpy()
            assert_allclose(got, want, rtol=1e-5, strict=True)


def test_norm_at_the_edges(backend):
    rows = [[3e30, 4e30], [3e-30, 4e-30], [0, 0], [np.inf, 1], [np.nan, 1]]
    assert_allclose(tx.norm(rows, axis=1), [5e30, 5e-30, 0, np.inf, np.nan], rtol=1e-6)
    assert tx.norm(tx.zeros(0)).item() == 0
    assert_array_equal(tx.grad(tx.norm)(tx.zeros(3)), np.zeros(3))
    assert_allclose(tx.norm(np.diag([1, 0.9999, 0.99999]) * 1e30, 2), 1e30, rtol=1e-6)
    assert_allclose(tx.l2_normalize(rows[:3], 1), [[0.6, 0.8], [3e-24, 4e-24], [0, 0]], rtol=1e-6)


@pytest.mark.parametrize("ord", [None, 1, 2])
def test_norm_gradient(ord):
    check_gradient(lambda x: tx.norm(x, ord), lambda x: np.linalg.norm(x, ord), normal(4, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tx.norm(normal(2, 2), 3), "a matrix's ord"),
        (lambda: tx.norm(normal(2), "fro"), "does not apply"),
        (lambda: tx.norm(normal(2, 2, 2), 1), "does not apply"),
        (lambda: tx.qr(normal(2)), "takes matrices"),
        (lambda: tx.qr(normal(2, 2), "raw"), "mode"),
        (lambda: tx.gram_schmidt(normal(3, 2)), "more vectors"),
        (lambda: tx.diag(normal(2, 2, 2)), "tensor_diag"),
        (lambda: tx.dot(normal(2), normal(3)), "inner lengths"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@on_cpu_and_webgl
@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: m.tensordot(x, x.T, 1),
        lambda m, x: m.tensordot(x, x[0]),
        lambda m, x: m.tensordot(x[0], x[1], 0),
        lambda m, x: m.tensordot(x, x, ([2, 0], [-1, 0])),
        lambda m, x: m.tensordot(x, x, (1, 1)),
        lambda m, x: m.tensordot(x[:0], x[:0], (0, 0)),
        lambda m, x: m.diagonal(x, -1, 2, 1),
        lambda m, x: m.diagonal(x, 7),
        lambda m, x: m.trace(x, 1),
        lambda m, x: m.vecdot(x * (1 + 2j), x[0] + 1j, axis=-2),
        lambda m, x: m.cross(x, x[:1] * x[1:], axis=1),
    ],
)
def test_contractions_and_diagonals(backend, call):
    x = normal(2, 3, 4)
    got, want = call(tx, tx.tensor(x)), call(np, x)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    np.testing.assert_allclose(got.numpy(), want, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tx.tensordot(normal(2, 3), normal(3, 2)), "differ"),
        (lambda: tx.tensordot(normal(2), normal(2)), "do not share 2"),
        (lambda: tx.vecdot(normal(1), normal(3)), "lengths 1 and 3"),
        (lambda: tx.cross(normal(2), normal(2)), "length 3"),
    ],
)
def test_contractions_of_axes_that_differ(call, message):
    with pytest.raises(ValueError, match=message):
        call()
