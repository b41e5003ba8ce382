import array

import numpy as np
import pytest

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow import array_api as xp

X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
STANDARD = {*xp.__array_namespace_info__().dtypes(device="cpu")}


def test_tensors_and_variables_name_the_namespace():
    assert tx.ones(1).__array_namespace__() is xp is tx.array_api
    assert tx.Variable(1.0).__array_namespace__(api_version="2023.12") is xp
    with pytest.raises(ValueError, match="2025"):
        tx.ones(1).__array_namespace__(api_version="1999.12")


@pytest.mark.parametrize("name", sorted(STANDARD | {"float16"}))
def test_dtypes_are_kept(name):
    x = xp.asarray(np.ones(2, name))
    for dtype in (getattr(xp, name), name, np.dtype(name)):
        made = [
            *(f(2, dtype=dtype) for f in (xp.zeros, xp.ones, xp.empty, xp.eye)),
            *(f(x) for f in (xp.zeros_like, xp.ones_like, xp.from_dlpack, xp.unique_values)),
            xp.asarray([1], dtype=dtype),
            xp.full(2, True, dtype=dtype),
            xp.astype(xp.ones(2), dtype),
            xp.sum(x, dtype=dtype),
            xp.cumulative_prod(x, dtype=dtype, include_initial=True),
        ]
        assert {y.dtype.name for y in made} == {name}


def test_values_are_not_rounded_on_the_way_in():
    assert xp.asarray([0.1], dtype=xp.float64).item() == 0.1
    assert xp.asarray(array.array("d", [0.1])).item() == 0.1
    assert xp.full(1, 2**63 + 1, dtype=xp.uint64).item() == 2**63 + 1
    assert xp.linspace(0, 0.2, 3, dtype=xp.float64).tolist() == [0, 0.1, 0.2]
    assert xp.fft.rfftfreq(10, dtype=xp.float64).tolist()[1] == 0.1
    assert [xp.asarray(v).dtype for v in (1, 2**40, 1.0)] == [xp.int32, xp.int64, xp.float32]


def test_a_copy_that_cannot_be_avoided_is_refused():
    x = xp.ones(2)
    assert xp.asarray(x, copy=False) is x is xp.astype(x, xp.float32, copy=False)
    assert xp.asarray(x, copy=True) is not x
    with pytest.raises(ValueError, match="copy"):
        xp.asarray(x, dtype=xp.int8, copy=False)
    with pytest.raises(ValueError, match="copy"):
        xp.asarray(np.ones(2), copy=False)


def test_functions_about_dtypes():
    assert xp.result_type(xp.uint8, xp.ones(1, dtype=xp.int8), 1) == xp.int16
    assert xp.result_type(xp.float64, 1j) == xp.complex128
    assert xp.can_cast(xp.uint8, xp.int16) and not xp.can_cast(xp.uint8, xp.int8)
    assert xp.isdtype(xp.uint8, ("bool", "integral")) and not xp.isdtype(xp.bool, "numeric")
    assert xp.finfo(xp.complex64)[:2] == (32, 2**-23) and xp.iinfo(xp.int8)[:3] == (8, 127, -128)
    with pytest.raises(ValueError, match="real floating"):
        xp.isdtype(xp.float32, "float")


@on_cpu_and_webgl
@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: m.std(x, axis=(0, 2), correction=1),
        lambda m, x: m.count_nonzero(x > 0, axis=1),
        lambda m, x: m.cumulative_sum(x, axis=1, include_initial=True),
        lambda m, x: m.diff(x, axis=1, n=2, prepend=x),
        lambda m, x: m.clip(x, min=x[0]),
        lambda m, x: m.broadcast_arrays(x[0, 0], x[..., :1])[0],
        lambda m, x: m.searchsorted(x[0, 0], x, sorter=m.argsort(x[0, 0])),
        lambda m, x: m.isin(m.round(x), m.round(x[0, 0])),
        lambda m, x: m.isin(x * 1j, x[0] * 1j, invert=True),
        lambda m, x: m.unique_inverse(m.round(x)).inverse_indices,
        lambda m, x: m.linalg.vector_norm(x, axis=(2, 0), ord=3, keepdims=True),
        lambda m, x: m.linalg.matrix_norm(x, ord=1),
        lambda m, x: m.linalg.trace(x, offset=1),
        lambda m, x: m.linalg.qr(x).R,
        lambda m, x: m.fft.irfftn(m.fft.rfftn(x, axes=(1, 2)), axes=(1, 2)),
    ],
)
def test_as_in_numpy(backend, call):
    got, want = call(xp, xp.asarray(X)), call(np, X)
    assert got.shape == want.shape
    np.testing.assert_allclose(got.numpy(), want, atol=1e-5)


def test_each_nan_is_a_value_of_its_own():
    values, first, inverse, counts = xp.unique_all(xp.asarray([[xp.nan, 2], [2, xp.nan]]))
    np.testing.assert_array_equal(values, [2, np.nan, np.nan])
    assert (first.tolist(), inverse.tolist()) == ([1, 0, 3], [[1, 0], [0, 2]])
    assert counts.tolist() == [2, 1, 1]


@on_cpu_and_webgl
def test_under_jit_and_grad(backend):
    def f(x):
        return xp.sum(xp.asarray(x, device=x.device) ** 2 * xp.ones(3, device=x.device))

    assert tx.jit(tx.grad(f))(xp.arange(3.0)).tolist() == [0, 2, 4]


@on_cpu_and_webgl
@pytest.mark.parametrize("name", ["floor_divide", "remainder"])
def test_a_zero_quotient_or_remainder_has_numpys_sign(backend, name):
    a, b = np.float32([[0], [-0.0], [1], [-1], [4], [-4]]), np.float32([2, -2, np.inf, -np.inf])
    got = getattr(xp, name)(xp.asarray(a), xp.asarray(b)).numpy()
    assert got.tobytes() == getattr(np, name)(a, b).tobytes()


def test_edges_of_creation():
    assert xp.eye(2, k=-(2**70)).tolist() == [[0, 0], [0, 0]]
    assert xp.linspace(0, 2j, 2, endpoint=False).tolist() == [0, 1j]
    assert xp.linspace(0.1, 7, 9, endpoint=False).tolist() == xp.linspace(0.1, 7, 10).tolist()[:9]
    with pytest.raises(TypeError, match="cannot hold"):
        xp.linspace(0, 1j, 2, dtype=xp.float32)
