"""The short cuts that the cpu backend takes only for large arrays."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow_cpu._threads import in_parallel

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("other", [(), (70,), (60, 1), (60, 70)])
def test_selecting_by_bits_keeps_every_value(dtype, other):
    pool = [np.nan, -np.inf, -0.0, 1e-42, 3] if dtype == np.float32 else [-(2**31), -1, 2**31 - 1]
    yes, no = (RANDOM.choice(np.array(pool, dtype), shape) for shape in ((70, 60), other))
    condition = RANDOM.random((60, 70)) < 0.5
    chosen = tx.where(condition, tx.transpose(yes), no).numpy()
    assert chosen.tobytes() == np.where(condition, yes.T, no).tobytes()


@pytest.mark.parametrize(("stride", "gap"), [(1, 1), (2, 1), (3, 1), (1, 3), (2, 3), (4, 2)])
def test_a_depthwise_filter_joins_its_blocks_and_phases(stride, gap):
    x, filter = RANDOM.integers(-4, 5, (2, 150, 61, 48)), RANDOM.integers(-4, 5, (3, 4, 48, 1))
    pad = [(0, 0), (7, 1), (2, 9), (0, 0)]
    size = (2 * gap + 1, 3 * gap + 1)
    seen = np.lib.stride_tricks.sliding_window_view(np.pad(x, pad), size, (1, 2))
    expected = np.einsum(
        "nyxcij,ijc->nyxc", seen[:, ::stride, ::stride, :, ::gap, ::gap], filter[..., 0]
    )
    attributes = {"strides": stride, "dilations": gap, "pad": pad}
    inputs = {"x": x * 1.0, "filter": filter * 1.0}
    assert_array_equal(tx.run_kernel("DepthwiseConv2dNative", inputs, attributes), expected)


def test_activations_without_expm1_and_log1p_stay_accurate_near_zero():
    x = np.float32(np.geomspace(1e-30, 80, 5000))
    assert_allclose(tx.elu(-x), np.expm1(-x.astype(float)), rtol=1e-6)
    for sign in (-1, 1):
        assert_allclose(tx.softplus(sign * x), np.logaddexp(0, sign * x.astype(float)), rtol=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_a_chain_that_works_in_place_overwrites_nothing_that_is_still_needed(seed):
    steps = [tx.add, tx.multiply, tx.prelu, tx.maximum, lambda a, b: tx.where(a > b, a, -b)]

    def function(x):
        random = np.random.default_rng(seed)
        values = [x @ x, x @ x.T, x, x[0]]  # The products are spare, and the others are not.
        for step in random.choice(steps, 8):
            values.append(step(*(values[i] for i in random.integers(len(values), size=2))))
        return [values[i] for i in random.integers(len(values), size=3)]

    x = tx.tensor(RANDOM.integers(-2, 3, (40, 40)) * 1.0)
    expected = [y.numpy() for y in function(x)]
    for actual, wanted in zip(tx.jit(function)(x), expected, strict=True):
        assert_array_equal(actual, wanted)


def test_an_error_in_a_piece_of_parallel_work_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda n: 1 / n, range(50, -1, -1), work=2**40)


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("size", [(1, 9), (37, 40), (74, 3), (75, 20), (11, 31), (400, 33), (5, 5)])
def test_an_image_resizes_in_many_blocks_just_as_in_one(size, corners):
    x = RANDOM.normal(size=(3, 37, 20, 520)).astype(np.float32)
    options = {"align_corners": corners, "half_pixel_centers": not corners}
    whole = tx.resize_bilinear(x, size, **options).numpy()
    assert_array_equal(whole[..., -1:], tx.resize_bilinear(x[..., -1:], size, **options))


@pytest.mark.parametrize("axes", [(0,), (0, 1), (1,), (1, 2), (0, 2), (0, 1, 2)])
def test_a_long_sum_does_not_drift(axes):
    for shape in ((100_003, 2, 3), (2, 100_003, 3)):
        x = np.full(shape, 0.1, np.float32) * np.float32([1, 2, 3])
        expected = x.sum(axes, np.float64, keepdims=True)
        assert_allclose(tx.sum(x, axes, keepdims=True), expected, rtol=3e-6)


def test_a_long_chain_holds_only_its_live_blocks():
    def wander(x):
        for step in range(300):
            x = tx.where(x > step, tx.sigmoid(x), x + 1)
        return x

    x, fast = tx.zeros(2**16), tx.jit(wander)
    fast(x)
    tracemalloc.start()
    try:
        fast(x)
        assert tracemalloc.get_traced_memory()[1] < 16 * x.size * 4
    finally:
        tracemalloc.stop()
