"""Every dtype against NumPy: native on cpu, and built from the basic ones elsewhere."""

import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import texelflow as tx
from conftest import ROOT, started
from texelflow.extend import register_backend

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
EXACT = [*INTEGERS, "float16"]


@pytest.fixture(params=["cpu", "webgl", "forty kernels"], autouse=True)
def _everywhere(request, monkeypatch):
    if request.param not in tx.list_backends():
        monkeypatch.syspath_prepend(ROOT / "examples" / "backend_float64")
        register_backend(request.param, __import__("texelflow_float64").Float64Backend)
    with tx.backend(started(request.param).name), tx.all_dtypes(), np.errstate(all="ignore"):
        yield


def values(dtype, count=40, seed=0):
    """The ends of the range, the neighbours of powers of two, and some of every magnitude."""
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        edges = [0, -0.0, 1, -1, 0.5, 2.5, 65504, 6e-8, 6.1e-5, np.inf, -np.inf, np.nan]
        sizes = np.exp(random.uniform(-12, 11, count)) * random.choice([-1, 1], count)
        return np.concatenate([edges, sizes]).astype(dtype)
    edges = [
        sign * (2**bit + step) % 2**64
        for bit in (0, 7, 15, 31, 32, 63)
        for step in (-1, 0)
        for sign in (1, -1)
    ]
    spread = random.integers(-(2**63), 2**63, count) >> random.integers(0, 64, count)
    return np.concatenate([np.array(edges, np.uint64).astype(dtype), spread.astype(dtype)])


def same(got, want):
    assert isinstance(got, tx.Tensor) and got.dtype == got.numpy().dtype == want.dtype
    assert_array_equal(got.numpy(), want, strict=True)


def computed(x):
    """As a backend's own result, of which the host knows nothing."""
    return tx.where(True, tx.tensor(x), tx.tensor(x))


@pytest.mark.parametrize("dtype", EXACT)
def test_elementwise_ops_give_numpys_bits(dtype):
    a, b = values(dtype)[:, None], values(dtype, seed=1)
    names = "add subtract multiply equal not_equal less less_equal greater maximum minimum"
    integers = " floor_divide mod bitwise_and bitwise_or bitwise_xor left_shift right_shift"
    x, y = computed(a), computed(b)
    for name in (names + (integers if dtype in INTEGERS else " divide")).split():
        same(getattr(tx, name)(x, y), getattr(np, name)(a, b))
    for name in ["negative", "abs", "sign", "square", "invert" if dtype in INTEGERS else "floor"]:
        same(getattr(tx, name)(x), getattr(np, name)(a))
    same(tx.clip(x, 3, 100), a.clip(3, 100))


@pytest.mark.parametrize("dtype", ["int64", "uint64", "uint32"])
@pytest.mark.parametrize("divisors", [[1], [7, 2, 1], [2**15, 2**15 - 1], [2**24 - 1, 3], [2**24]])
def test_division_by_small_constants(dtype, divisors):
    a, b = values(dtype)[:, None], np.array(divisors, dtype)
    for function in (operator.floordiv, operator.mod):
        same(function(computed(a), b), function(a, b))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_shifts_and_powers(dtype):
    a, counts = values(dtype, 8)[:, None], np.arange(67).astype(dtype)
    for function in (operator.lshift, operator.rshift, operator.pow):
        same(function(computed(a), tx.tensor(counts)), function(a, counts))


def test_a_64_bit_power_that_the_host_does_not_know():
    a, b = np.array([3, -1, 2, -1, 5]), np.array([2**40 + 1, 2**62 + 1, -1, -3, 0])
    want = [pow(3, 2**40 + 1, 2**64), 2**64 - 1, 0, 2**64 - 1, 1]
    same(computed(a) ** computed(b), np.array(want, np.uint64).astype(np.int64))


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_division_is_exact_beside_every_multiple(dtype):
    divisors = values(dtype, 300)
    a = (
        (divisors * values(dtype, 300, 2) >> 3)[:, None]
        // np.where(divisors, divisors, 1)[:, None]
        * divisors[:, None]
    )
    a = a + np.array([-1, 0, 1]).astype(dtype)
    same(computed(a) // computed(divisors[:, None]), a // divisors[:, None])


@pytest.mark.parametrize("source", [*EXACT, "float32", "bool"])
def test_casts_wrap_round_saturate_and_round_once(source):
    x = values("int8").astype(bool) if source == "bool" else values(source, 300)
    if source == "float32":
        ties = np.concatenate([np.arange(2040, 2056), np.arange(9) * 2.0**-25, [65519.99, 65520]])
        x = np.concatenate([x, x * 2.0**45, ties, -ties, 2.0 ** np.array([31, 32, 63, 64])]).astype(
            source
        )
    if source in ("int64", "uint64"):  # Ties of float32, and their neighbours.
        ties = [
            ((2**24 + odd) << shift) + step
            for odd in (1, 3)
            for shift in range(38)
            for step in (-1, 0, 1)
        ]
        x = np.concatenate([x, np.array(ties, source)])
    for target in [*EXACT, "float32", "bool"]:
        want = x.astype(target)
        if x.dtype.kind == "f" and target in INTEGERS:
            low, high = np.iinfo(target).min, np.iinfo(target).max
            want = np.array(
                [0 if v != v else int(min(max(v, low), high)) for v in x.tolist()], target
            )
        same(computed(x).astype(target), want)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_reductions_scans_and_products(dtype):
    a = values(dtype, 66).reshape(9, 10)
    x, total = computed(a), np.result_type(dtype, "uint32" if dtype[0] == "u" else "int32")
    for axis in (0, 1):
        same(tx.sum(x, axis), a.sum(axis, total))
        same(tx.cumsum(x, axis), a.cumsum(axis, total))
        same(tx.prod(x | 1, axis), (a | 1).prod(axis, total))
        same(tx.cumprod(x | 1, axis), (a | 1).cumprod(axis, total))
        same(tx.max(x, axis), a.max(axis))
        same(tx.min(x, axis), a.min(axis))
        assert_array_equal(tx.argmax(x, axis), a.argmax(axis))
    same(x @ x.T, a @ a.T)


@pytest.mark.parametrize("dtype", EXACT)
def test_moving_sorting_and_indexing(dtype):
    a = np.resize(values(dtype), (6, 11))
    x, edge = computed(a), 7 if dtype == "float16" else np.iinfo(dtype).max - 1
    same(
        tx.concatenate([x.T, x.T])[::-2, 1:].reshape(-1),
        np.concatenate([a.T, a.T])[::-2, 1:].ravel(),
    )
    same(tx.pad(x, 1, constant_values=edge), np.pad(a, 1, constant_values=a.dtype.type(edge)))
    same(tx.full(3, edge, dtype), np.full(3, edge, dtype))
    same(tx.arange(edge - 4, edge, 1, dtype), np.array(range(edge - 4, edge), dtype))
    same(tx.sort(x), np.sort(a))
    assert_array_equal(tx.argsort(x), np.argsort(a, kind="stable"))
    assert_array_equal(tx.searchsorted(tx.sort(x[0]), x[1]), np.searchsorted(np.sort(a[0]), a[1]))
    if dtype in INTEGERS:
        same(x[computed(np.array([5, 0], dtype))], a[[5, 0]])


def test_an_index_past_int32_does_not_wrap_into_range():
    with pytest.raises(IndexError):
        tx.gather(tx.ones(3), np.array([2**32 + 1]))
    assert tx.gather(tx.ones(3), computed(np.array([2**32 + 1, 1]))).tolist() == [0, 1]


@pytest.mark.parametrize("dtype", ["int64", "uint8", "float16"])
def test_jit_takes_them_as_inputs_constants_and_state(dtype):
    a, total = values(dtype), tx.Variable(np.zeros(3, dtype))

    def function(x):
        total.assign(total + 3)
        return tx.where(x > 5, x * x + a, x - 1), x, tx.tensor(a)

    jitted = tx.jit(function)
    for b in (a, a[::-1]):
        for got, want in zip(jitted(b), (np.where(b > 5, b * b + a, b - 1), b, a), strict=True):
            same(got, want)
    same(total.value, np.full(3, 6, dtype))


def test_gradients_have_their_inputs_dtype():
    x = np.array([1.5, -2], np.float16)
    loss = lambda x: tx.sum((x * x).astype("float32") * 0.5) + tx.sum(x)  # noqa: E731
    for gradient in (tx.grad(loss), tx.jit(tx.grad(loss)), tx.grad(lambda x: tx.jit(loss)(x))):
        same(gradient(x), x + 1)


def test_float64_exists_only_where_it_is_declared():
    x = tx.tensor(np.array([1 + 2.0**-40]))
    same(x.astype("float32"), np.ones(1, np.float32))
    if tx.get_backend() == "cpu":
        same(x * x - 1, x.numpy() ** 2 - 1)
        same((x + 1j) * 2, (x.numpy() + 1j) * 2)
    else:
        with pytest.raises(TypeError, match="has no float64; use the backend 'cpu'"):
            x + x


def test_promotion():
    def result(a, b):
        return (tx.ones(1, a) + (tx.ones(1, b) if isinstance(b, str) else b)).dtype

    pairs = [("int8", "uint8"), ("uint32", "int8"), ("int64", "float16"), ("float16", "float32")]
    pairs += [("int8", 1), ("float16", 1.5), ("uint8", 1.5), ("int64", 2**40), ("bool", "uint16")]
    wanted = "int16 int64 float16 float32 int8 float16 float32 int64 uint16"
    assert [result(*pair).name for pair in pairs] == wanted.split()
    with pytest.raises(TypeError, match="no integer dtype holds int8 and uint64"):
        result("uint64", "int8")
    with pytest.raises(ValueError, match="300 does not fit in int8"):
        result("int8", 300)


def test_a_pickle_keeps_its_dtype():
    same(pickle.loads(pickle.dumps(computed(values("uint64")))), values("uint64"))
