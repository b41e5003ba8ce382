"""The short cuts that the cpu backend takes only for large arrays."""

import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow.extend import KERNELS, Trait, apply_many
from texelflow_conformance import cases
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
@pytest.mark.parametrize("channels", [1, 48, 200])
def test_a_depthwise_filter_joins_its_blocks_and_phases(stride, gap, channels):
    x = RANDOM.integers(-4, 5, (2, 150, 61, channels))
    filter = RANDOM.integers(-4, 5, (3, 4, channels, 1))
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


@pytest.mark.parametrize("name", [n for n, k in KERNELS.items() if Trait.ELEMENTWISE in k.traits])
def test_a_kernel_that_ends_a_chain_stores_its_result(name):
    example = next(case.example for case in cases([name]) if case.check == "values")
    first, *others = (tx.tensor(np.resize(x, 10_000)) for x in example.inputs)

    def function(x):
        return apply_many(example.kernel, tx.where(np.ones(10_000, bool), x, first), *others)

    # The replay comes first, so that no freed array holds the right values by chance.
    for replayed, eager in zip(tx.jit(function)(first), function(first), strict=True):
        assert_array_equal(replayed, eager)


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


def test_rounding_to_float16_agrees_with_numpy_around_every_tie():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32).view(np.int32)
    steps = [0, 1, -1, 0x0FFF, 0x1000, 0x1001, 0x3000, 1 << 22, 1 << 27]
    x = (halves[:, None] + np.int32(steps)).view(np.float32)
    x = np.concatenate([x.ravel(), np.float32(np.arange(-4096, 4096) * 2.0**-26)])
    with tx.all_dtypes(), np.errstate(all="ignore"):
        y = tx.jit(lambda x: x.T.astype("float16").T.astype("float32"))(x).numpy()
        wanted = x.astype(np.float16).astype(np.float32)
    assert_array_equal(y, wanted)
    assert_array_equal(np.signbit(y)[y == 0], np.signbit(wanted)[y == 0])


def test_erf_is_within_two_units_in_the_last_place():
    x = np.float32([*RANDOM.uniform(-7, 7, 50_000), *10 ** RANDOM.uniform(-30, 0, 50_000)])
    wanted = np.array(list(map(math.erf, x.tolist())))
    assert (np.abs(tx.erf(x).numpy() - wanted) <= 2 * np.spacing(np.float32(abs(wanted)))).all()


@pytest.mark.parametrize("odd", [1, np.inf, np.nan])
def test_a_long_running_sum_is_rounded_once_and_spreads_nothing_backwards(odd):
    x = RANDOM.integers(-(2**23), 2**23, (21, 1003)).astype(np.float32)
    x[20, 500] = odd
    assert_array_equal(tx.cumsum(x, -1), x.cumsum(-1, np.float64).astype(np.float32))


@pytest.mark.parametrize("convolve", [tx.conv2d, tx.depthwise_conv2d])
def test_a_chain_follows_a_convolution_block_by_block(convolve):
    x = RANDOM.integers(-4, 5, (2, 190, 61, 24)).astype(np.float32)
    filter = RANDOM.integers(-4, 5, (3, 3, 24, 24 if convolve is tx.conv2d else 1))

    def block(x):
        x = x + 1  # The chain must not overwrite it, since the convolution is still reading it.
        y = convolve(x, np.float32(filter), pad="same")
        return tx.relu(y + np.arange(24.0)) * x, tx.square(y)

    assert len(tx.explain(block, x).passes) == 2
    assert_array_equal(tx.jit(block)(x), block(tx.tensor(x)))


@pytest.mark.parametrize("reduce", [tx.sum, tx.max])
def test_a_chain_feeds_a_reduction_without_storing_its_terms(reduce):
    x = RANDOM.integers(-4, 5, (7, 3001, 100)).astype(np.float32)

    def total(x):
        return reduce(tx.square(x - np.arange(100.0)), -1)

    [only] = tx.explain(total, x).passes
    assert [spec.shape for spec in only.outputs] == [(7, 3001)]
    assert_array_equal(tx.jit(total)(x), total(tx.tensor(x)))


@pytest.mark.parametrize("shape", [(700, 500), (1, 9, 300, 131), (3, 2000)])
def test_a_stencil_is_one_chain_over_its_slices(shape):
    x, row = (RANDOM.integers(-4, 5, s).astype(np.float32) for s in (shape, shape[-1] - 2))

    def stencil(x):
        x = x * 2  # A chain must not overwrite it while slices still read it.
        y = (x[..., 1:-1, 2:] + x[..., 1:-1, :-2] - x[..., 2:, 1:-1]) * row + x[..., :-2, -2:0:-1]
        return y, y[..., 1:] + 1

    chains = [each.name for each in tx.explain(stencil, x).passes if "+" in each.name]
    assert chains == ["Add+Sub+Multiply+Add"]
    for actual, wanted in zip(tx.jit(stencil)(x), stencil(x), strict=True):
        assert_array_equal(actual, wanted)


@pytest.mark.parametrize("slope", [-3, 0, 1, 2, np.inf])
def test_a_large_prelu_is_right_for_every_slope(slope):
    x = RANDOM.choice(np.float32([np.nan, np.inf, -np.inf, 0, 2, -2]), (300, 100))
    alpha = np.float32([slope, *RANDOM.uniform(-1, 1, 99)])
    with np.errstate(all="ignore"):
        assert_array_equal(tx.prelu(x, alpha), np.where(x > 0, x, x * alpha))


@pytest.mark.parametrize(("dtype", "error"), [("float32", 3e-6), ("float64", 1e-14)])
def test_a_global_average_does_not_drift(dtype, error):
    with tx.all_dtypes():
        assert_allclose(tx.avg_pool(np.full((1, 900, 900, 2), 0.1, dtype), 900), 0.1, error)


def test_a_lone_window_on_padding_is_no_global_average():
    pad = [(0, 0), (2, 0), (2, 0), (0, 0)]
    assert tx.avg_pool(np.ones((1, 1, 1, 2)), 2, strides=5, pad=pad).tolist() == [[[[0, 0]]]]
