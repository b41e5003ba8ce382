"""Numbers, lists and arrays that meet a tensor of a further dtype lose nothing on the way."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import texelflow as tx


def kept(values, dtype):
    with tx.all_dtypes():
        return tx.tensor(values, dtype)


def within(function, *args):
    with tx.all_dtypes():
        return function(*args)


F, H = kept([0.1, 0.7], "float64"), kept([1], "float16")
L, U, BYTES = kept([2**40 + 1], "int64"), kept([2**64 - 1], "uint64"), kept([200, 3], "uint8")

CASES = [
    (lambda: tx.cast(0.1, F.dtype), np.float64(0.1)),
    (lambda: tx.cast(np.float64([0.1]), F.dtype), np.float64([0.1])),
    (lambda: tx.cast([2**40], L.dtype), np.int64([2**40])),
    (lambda: tx.cast(1 + 2**-11 + 2**-30, H.dtype), np.float16(1 + 2**-10)),
    (lambda: tx.cast([300], BYTES.dtype), np.uint8([44])),
    (lambda: tx.tensor([[F[0], 1], [0.3, 0.2]]), np.float64([[0.1, 1], [0.3, 0.2]])),
    (lambda: tx.tensor([U[0], 1]), np.uint64([2**64 - 1, 1])),
    (lambda: tx.tensor([tx.tensor(1.0), 0.1], F.dtype), np.float64([1, 0.1])),
    (lambda: tx.tensor([np.uint64(2**64 - 1), 1], U.dtype), np.uint64([2**64 - 1, 1])),
    (lambda: within(tx.tensor, [np.uint64(2**64 - 1), 1]), np.uint64([2**64 - 1, 1])),
    (lambda: within(tx.tensor, [1.5, np.float64(0.1)]), np.float64([1.5, 0.1])),
    (lambda: within(tx.tensor, range(2**40, 2**40 + 1)), np.int64([2**40])),
    (lambda: within(tx.add, 2**63, 1), np.uint64(2**63 + 1)),
    (lambda: tx.divide_no_nan(F, 1e-60), np.float64([0.1, 0.7]) / 1e-60),
    (lambda: F / 10**25, np.float64([0.1, 0.7]) / 1e25),
    (lambda: tx.tensor(10**25, "float32"), np.float32(1e25)),
    (lambda: U - np.uint8(1), np.uint64([2**64 - 2])),
    (lambda: tx.linspace(F[0], F[1], 3), np.linspace(0.1, 0.7, 3)),
    (lambda: tx.arange(F[0], F[1]), np.float64([0.1])),
    (lambda: tx.arange(L[0], L[0] + 1), np.int64([2**40 + 1])),
    (lambda: tx.stack(tx.unravel_index(L, (2**21, 2**21))), np.int32([[2**19], [1]])),
    (lambda: tx.clip(BYTES, -5, 100), np.uint8([100, 3])),
    (lambda: tx.clip(BYTES, 5, 300), np.uint8([200, 5])),
    (lambda: tx.round(BYTES, -3), np.uint8([0, 0])),
    (lambda: tx.round(F, 400), np.float64([0.1, 0.7])),
    (lambda: tx.jit(tx.add)(F, np.float64([0.1, 0.3])), np.float64([0.2, 0.7 + 0.3])),
    (lambda: tx.jit(tx.add)(L, np.int64(2**40)), np.int64([2**41 + 1])),
]


@pytest.mark.parametrize(("compute", "want"), CASES)
def test_no_value_goes_by_way_of_a_shorter_dtype(compute, want):
    with tx.backend("cpu"):
        assert_array_equal(compute().numpy(), want, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "uint64"])
def test_integers_compare_with_any_python_integer(dtype):
    ends = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    x = kept(ends, dtype)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        compare = getattr(operator, name)
        for n in (ends[0] - 1, *ends, ends[1] + 1, 2**70):
            assert compare(x, n).tolist() == [compare(end, n) for end in ends]
    assert tx.less(ends[0] - 1, x).tolist() == [True, True]


def test_a_refusal_names_a_remedy_that_works():
    with pytest.raises(ValueError, match="all_dtypes"):
        tx.tensor(np.int64([2**40]))
    with pytest.raises(ValueError, match="does not fit in uint8"):
        tx.clip(BYTES, 300, 400)
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    with tx.all_dtypes(), pytest.raises(TypeError, match="bfloat16, which they widen"):
        H.astype(bfloat16)


@pytest.mark.parametrize(
    "op",
    [
        lambda x: (x * 2048) // x[::-1],
        lambda x: tx.qr(x)[0],
        lambda x: tx.cross(x[:, :3], x[::-1, :3]),
        lambda x: tx.moving_average(x, x[::-1], 0.9, 3),
        lambda x: tx.crop_and_resize(x[None, ..., None], [[0.1, 0.1, 0.9, 0.9]], [0], (3, 3)),
        lambda x: tx.transform_images(x[..., None], [1, 0.1, 0, 0, 1, 0.3, 0, 0], "bilinear"),
    ],
)
def test_float16_is_rounded_once_and_its_settings_not_at_all(op):
    x = kept(np.random.default_rng(0).normal(size=(8, 8)), "float16")
    with tx.backend("cpu"), np.errstate(over="ignore"):
        want = op(x.astype("float32")).numpy().astype("float16")
        assert_array_equal(op(x).numpy(), want, strict=True)


def test_no_dtype_is_no_request_for_float64(monkeypatch, recwarn):
    monkeypatch.setattr("texelflow._base.dtypes._warned_of", set())
    assert tx.random_normal(1, dtype=None).dtype == np.float32
    assert not recwarn
