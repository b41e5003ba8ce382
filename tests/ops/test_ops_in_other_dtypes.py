"""What the conformance cases of the further dtypes do not show: ops, mixtures and replays."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from conftest import started
from faulty_backends import Faulty, registered
from texelflow.extend import BackendError, load_backend


def exactly(value, dtype):
    with tx.all_dtypes():
        return tx.tensor(value, dtype)


@pytest.fixture(params=["cpu", "webgl"])
def anywhere(request):
    with tx.backend(started(request.param).name):
        yield


@pytest.fixture
def on_cpu():
    with tx.backend("cpu"):
        yield


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
@pytest.mark.parametrize("pick", [tx.gather, lambda x, i: x[i]], ids=["gather", "getitem"])
def test_a_replay_checks_indices_of_any_dtype(anywhere, pick, dtype):
    replay, x = tx.jit(pick), tx.arange(300) * 2
    assert replay(x[:5], exactly([1, 4], dtype)).tolist() == [2, 8]
    with pytest.raises(IndexError, match="outside an axis of length 5"):
        replay(x[:5], exactly([1, np.iinfo(dtype).max], dtype))
    assert replay(x, exactly([127, 0], dtype)).tolist() == [254, 0]


def test_a_float16_gradient_is_worked_out_in_float32(anywhere):
    x = exactly(np.ones(70000), "float16")  # The count is past the largest float16.
    assert_array_equal(tx.grad(lambda x: x.mean() * 1000)(x).numpy(), np.float16(1000 / 70000))
    assert tx.grad(tx.mean)(x).dtype == np.float16


def test_a_window_of_padding_alone_gives_the_lowest_of_a_short_integer(anywhere):
    y = tx.max_pool(exactly(np.full((1, 1, 1, 1), 5), "int8"), 1, pad=1)
    assert y.dtype == np.int8 and y.numpy()[0, 1, :, 0].tolist() == [-128, 5, -128]


def test_floats_of_two_dtypes_are_promoted(anywhere):
    half, single = exactly(np.ones((1, 2, 2, 1)), "float16"), tx.ones((1, 1, 1, 1))
    assert tx.conv2d(half, single).dtype == np.float32
    assert tx.conv2d(half, [[[[2]]]], bias=[0.5]).dtype == np.float16
    assert tx.sample_pixels(half, [0.5], [0.5]).dtype == np.float16
    assert tx.matmul(half, half, transpose_b=True, bias=tx.ones(2)).dtype == np.float32


def test_host_values_keep_their_digits_beside_a_float64(on_cpu):
    x = exactly(np.ones((1, 1, 1, 1)), "float64")
    for tenth in ([[[[0.1]]]], np.full((1, 1, 1, 1), 0.1)):
        assert tx.conv2d(x, tenth, bias=[0.2]).item() == 0.1 + 0.2
        assert tx.conv1d(x[0], tenth[0]).item() == 0.1
        assert tx.separable_conv2d(x, tenth, tenth).item() == 0.1 * 0.1
    assert tx.sample_pixels(x, [0.1], [0.0]).item() == 0.9


def test_erf_and_the_gated_activations_are_accurate_in_float64(on_cpu):
    values = np.concatenate([np.linspace(-7, 7, 20001), np.geomspace(1e-300, 1, 300)])
    got = tx.erf(exactly(values, "float64")).numpy()
    assert_allclose(got, list(map(math.erf, values)), rtol=5e-16)
    assert_allclose(tx.silu(exactly(-300, "float64")).item(), -300 * math.exp(-300), rtol=1e-14)
    assert tx.silu(exactly(-np.inf, "float64")).item() == 0


def test_a_jitted_chain_of_float64_equals_the_eager_one(on_cpu):
    def chain(x):
        return tx.where(x * 0.1 > 0, tx.exp(x * 0.1) + x, tx.relu(-x) / 3)

    x = exactly(np.linspace(-3, 3, 70000), "float64")
    assert_array_equal(tx.jit(chain)(x).numpy(), chain(x).numpy(), strict=True)


def test_a_sparse_shape_may_pass_int32():
    with tx.all_dtypes():
        moved, shape = tx.sparse_reshape([[2**20, 1]], [2**21, 2**21], [2**42])
    assert (moved.tolist(), shape.tolist()) == ([[2**41 + 1]], [2**42])


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_random_floats(on_cpu, dtype):
    draws = [tx.random_uniform, tx.random_normal, tx.truncated_normal]
    draws.append(lambda shape, **options: tx.random_gamma(shape, 2.5, **options))
    for draw in draws:
        with tx.all_dtypes():
            got = draw(20000, seed=1, dtype=dtype).numpy()
        assert got.dtype == dtype
        assert np.isclose(got, draw(20000, seed=1).numpy(), 1e-3, 1e-3).mean() > 0.999
        assert dtype == "float16" or (got != got.astype(np.float32)).mean() > 0.99
        assert draw is not tx.random_uniform or got.max() < 1


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("uint8", 0, 256), ("int64", -(2**62), 2**61), ("uint64", 0, 2**64), ("uint32", 5, 2**32)],
)
def test_random_integers(anywhere, dtype, low, high):
    with tx.all_dtypes():
        got = tx.random_uniform_int(4000, low, high, seed=3, dtype=dtype).numpy()
        with pytest.raises(ValueError, match=f"need {dtype} minval"):
            tx.random_uniform_int(1, low, 2**64 + 1, dtype=dtype)
    assert got.dtype == dtype and low <= int(got.min()) and int(got.max()) < high
    quarters = np.bincount([(n - low) * 4 // (high - low) for n in got.tolist()])
    assert np.abs([*quarters - 1000, np.count_nonzero(got % 2) - 2000]).max() < 150


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"int64"}, "need uint64 to go with int64"),
        ({"float64"}, "need complex128, float16, .* to go with float64"),
        ({"int128"}, "must be names .* not 'int128'"),
    ],
)
def test_dtypes_that_core_cannot_complete_are_refused_at_the_start(more, cause):
    backend = Faulty()
    backend.dtypes = {*backend.dtypes, *more}
    with pytest.raises(BackendError, match=cause):
        load_backend(registered(backend))
