"""The short cuts by which shaders find texels, on both sides of where each applies."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import texelflow as tx
from texelflow._runtime.context import changed_context
from texelflow_webgl._ir.layout import Layout

RANDOM = np.random.default_rng(0)


def whole(*shape):
    return RANDOM.integers(-9, 9, shape).astype(np.float32)


def tiled(x):
    return tx.matmul(x, np.eye(x.shape[-1], dtype=np.float32))


@pytest.mark.parametrize("rows", range(1, 40))
def test_padding_is_zero_whatever_the_texture_held_before(gpu, rows):
    """Some of these fill a texture to its last position."""
    layout = Layout(1, rows, 4, gpu._target.lanes)
    format = layout.format("float32", gpu._target)
    for _ in range(2):
        tx.full((format.width * format.height - 1, format.lanes), np.nan).numpy()
    x = whole(1, 1, rows, 4)
    y = tx.conv2d(x, np.ones((1, 3, 4, 1), np.float32), pad="same")
    assert_array_equal(y.numpy().ravel(), np.convolve(x.sum(-1).ravel(), [1, 1, 1])[1:-1])


@pytest.mark.parametrize("transposed", [False, True])
def test_a_right_factor_may_be_tiled_without_gaps(gpu, transposed):
    a, b = whole(3, 10, 13), whole(3, 13, 13)
    y = tx.matmul(a, tiled(b), transpose_b=transposed)
    assert_array_equal(y, a @ (b.mT if transposed else b))


def test_a_picture_and_a_filter_may_be_tiled(gpu):
    x, filter = whole(2, 9, 21, 3), whole(3, 3, 3, 7)
    with tx.backend("cpu"):
        wanted = tx.conv2d(x, filter, 2, "same")
    assert_array_equal(tx.conv2d(tiled(x), tiled(filter), 2, "same"), wanted)


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("rows", [2**20 // 3 - 1, 2**20 - 1, 2**20 + 77])
def test_positions_are_exact_up_to_and_past_the_reach_of_floats(webgl, rows, narrow):
    x = np.arange(rows * 9, dtype=np.int32).reshape(rows, 9)
    with changed_context(backend=webgl.variant({"narrow": narrow})):
        assert_array_equal(tx.flip(x, 0) + x[0], x[::-1] + x[0])


@pytest.mark.parametrize("inner", [(), (5,), (2, 3)])
@pytest.mark.parametrize("segments", [1, 37, 3000])
def test_segment_sums_of_many_entries(gpu, segments, inner):
    x, ids = whole(9001, *inner), RANDOM.integers(-2, segments + 2, 9001)
    wanted = np.zeros((segments + 4, *inner))
    np.add.at(wanted, ids, x)
    on_device = tx.tensor(ids) + 0  # Then ids out of range are left out, and not refused.
    assert_array_equal(tx.unsorted_segment_sum(x, on_device, segments), wanted[:segments])


@pytest.mark.parametrize("count", [5000, 2048, 1500])
def test_long_runs_merge_stably(gpu, count):
    x = whole(2, 5000)
    assert_array_equal(tx.topk(x, count)[1], np.argsort(-x, kind="stable")[:, :count])
