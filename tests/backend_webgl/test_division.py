"""Division and what builds on it, on the driver itself and where `/` errs as far as it may."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from conftest import started
from texelflow.extend import Spec, apply, load_backend, route_of
from texelflow.kernels.resize import ResizeBilinear, ResizeNearestNeighbor
from weak_backends import in_glsl, weak

RANDOM = np.random.default_rng(0)
TINY, HUGE = np.finfo(np.float32).tiny, np.finfo(np.float32).max


@pytest.fixture(params=[None, "up", "down"], autouse=True)
def erring(request, _on_cpu_by_default):
    with tx.backend(weak(errors=request.param) if request.param else started("webgl").name):
        yield tx.get_backend()


def any_normal(count):
    bits = RANDOM.integers(0x00800000, 0x7F800000, count, np.int32)
    return bits.view(np.float32) * RANDOM.choice(np.float32([-1, 1]), count)


def divided(a, b):
    with np.errstate(all="ignore"):
        return flushed(a / b)


def flushed(x):
    return np.where(np.abs(x) <= TINY, np.copysign(np.float32(0), x), x)


def test_quotients_are_rounded_correctly():
    a, b = any_normal(200_000), any_normal(200_000)
    assert_array_equal(flushed(tx.divide(a, b).numpy()), divided(a, b))


def test_quotients_that_are_nearly_ties_are_rounded_correctly():
    b = [2 * int(n) + 1 for n in RANDOM.integers(2**22, 2**23, 2000)] * 2
    a = [side * pow(2**25, -1, n) % n for side, n in zip([1] * 2000 + [-1] * 2000, b, strict=True)]
    a, b = np.float32(a), np.float32(b)  # Each a * 2^25 is 1 off a multiple of b.
    assert_array_equal(tx.divide(a, b), a / b)


def test_quotients_at_the_ends_of_the_range():
    ends = np.float32(
        [0, TINY, 3 * TINY, 0.5, 0.75, 1, 2, 3, 2.0**126, 2.0**127, 3e38, HUGE, np.inf]
    )
    x = np.concatenate([ends, -ends, np.float32([np.nan])])
    actual, expected = flushed(tx.divide(x[:, None], x).numpy()), divided(x[:, None], x)
    assert_array_equal(actual, expected)
    assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))
    assert_array_equal(flushed(tx.reciprocal(x).numpy()), divided(1, x))


def test_exact_quotients_are_exact():
    b = RANDOM.integers(1, 2 ** RANDOM.integers(1, 24, 50_000))
    q = RANDOM.integers(-(2**24 // b), 2**24 // b)
    a, b = np.float32([167936, *q * b]), np.float32([41, *b])
    assert_array_equal(tx.divide(a, b), [4096, *q])
    assert_array_equal(tx.mod(a, b), 0)
    for near in (a - 1, a, a + 1):
        assert_array_equal(tx.run_kernel("FloorDiv", {"a": near, "b": b}), near.astype(float) // b)


def test_angles_of_the_largest_numbers():
    y, x = np.float32([[3e38, 1e38, -2e38, 1e30], [2e38, 3e38, -3e38, HUGE]])
    assert_allclose(tx.arctan2(y, x), np.arctan2(y, x), 1e-6)


def test_the_average_of_equal_numbers_is_that_number():
    x = np.broadcast_to(np.arange(256, dtype=np.float32), (1, 7, 7, 256))
    assert_array_equal(tx.mean(x, (0, 1, 2)), x[0, 0, 0])
    pooling = {"filter_size": 3, "strides": 1, "pad": "same"}
    assert_array_equal(tx.run_kernel("AvgPool", {"x": x}, pooling), x)


def test_tanh_and_sigmoid_reach_1_and_never_pass_it():
    x = np.linspace(0, 30, 20_000, dtype=np.float32)
    for y in (tx.tanh(x).numpy(), tx.sigmoid(x).numpy()):
        assert y.max() == y[-1] == 1


def test_index_quotients_hold_over_their_whole_range(erring):
    d = RANDOM.integers(1, 2 ** RANDOM.integers(1, 31, 100_000), endpoint=True)
    multiples = RANDOM.integers(-(2**30), 2**30, d.size) // d * d
    n = (multiples + RANDOM.integers(-1, 2, d.size)).clip(-(2**30), 2**30)
    lanes = (f"quotient(floatBitsToInt(a.{i}), floatBitsToInt(b.{i}))" for i in "xyzw")
    body = f"return intBitsToFloat(ivec4({', '.join(lanes)}));"
    q = in_glsl(erring, body, *(x.astype(np.int32).view(np.float32) for x in (n, d)))
    assert_array_equal(q.view(np.int32), n // d)


def test_resizing_blends_with_exact_shares():
    x = tx.tensor(16 * np.arange(21, dtype=np.float32).reshape(1, 3, 7, 1))
    resize = ResizeBilinear((12, 28), half_pixel_centers=True)
    actual = apply(resize, x).numpy()
    with tx.backend("cpu"):
        assert_array_equal(actual, apply(resize, x))


def test_resizing_a_very_long_row_finds_the_right_pixels():
    old = 2**23 - 1
    x = tx.arange(old).reshape(1, 1, old, 1)
    for new in (1, 2, 3):
        resize = ResizeNearestNeighbor((1, new), half_pixel_centers=True)
        assert_array_equal(apply(resize, x).numpy().ravel(), resize.sources(old, new)[0])


def test_resizing_past_the_shaders_range_is_decomposed(erring):
    images = Spec((1, 1, 2**24 + 1, 1), "float32")
    assert route_of(load_backend(erring), ResizeBilinear((1, 2)), [images]) == "decomposed"
