"""Equal terms all round one way. Real models have them wherever an image or a channel is flat."""

import numpy as np
import pytest

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow.kernels.binary import AddN
from texelflow.kernels.conv_backprop import DepthwiseConv2dNativeBackpropFilter
from texelflow.kernels.morphology import Dilation2DBackpropFilter
from texelflow.kernels.pool import AvgPool
from texelflow.kernels.pool_backprop import AvgPoolGrad, MaxPoolGrad
from texelflow.kernels.reduce import Mean, Sum
from texelflow.kernels.resize_backprop import ResizeBilinearGrad, ResizeNearestNeighborGrad
from texelflow.kernels.scan import Cumsum
from texelflow_conformance import Case, run_case
from texelflow_conformance._entry import Example

LEVELS = np.random.default_rng(0).uniform(1, 2, 600).astype(np.float32)


def flat(*shape, channels=48):
    """Each channel has a level of its own."""
    return np.broadcast_to(LEVELS[:channels], (*shape, channels))


def ones(*shape, channels=48):
    return np.ones((*shape, channels), np.float32)


def assert_accurate(backend, *examples):
    for example in examples:
        result = run_case(Case("flat", example), backend)
        assert result.ok, f"{example.kernel}: {result.message}"


@on_cpu_and_webgl
@pytest.mark.parametrize("count", [64, 128, 196, 1024, 2000])
def test_a_sum_of_equal_terms_keeps_its_accuracy(backend, count):
    x = flat(count, channels=len(LEVELS))
    assert_accurate(
        backend,
        Example(Sum(axis=0), x),
        Example(Sum(axis=1), x.T),
        Example(Sum(axis=(0, 2)), x.reshape(-1, 2, len(LEVELS)).swapaxes(1, 2)),
        Example(Cumsum(axis=0), x),
        Example(AvgPool(filter_size=(count, 1)), x[None, :, None]),
    )


@on_cpu_and_webgl
@pytest.mark.parametrize("shape", [(112, 112), (128, 128), (120, 1, 120)])
def test_so_does_a_mean_over_several_axes(backend, shape):
    assert_accurate(backend, Example(Mean(axis=tuple(range(len(shape)))), flat(*shape)))


@on_cpu_and_webgl
def test_so_does_a_sum_of_many_tensors(backend):
    assert_accurate(backend, Example(AddN(), *[flat()] * 150))


@on_cpu_and_webgl
@pytest.mark.parametrize("pixels", [(3149, 2, 1), (2, 96, 96), (1, 1, 9000), (1, 9000, 1)])
@pytest.mark.parametrize("channels", [1, 48])
def test_so_does_a_filters_gradient_for_each_channel(backend, pixels, channels):
    dy, x = flat(*pixels, channels=channels), ones(*pixels, channels=channels)
    depthwise = DepthwiseConv2dNativeBackpropFilter(filter_shape=(3, 3, channels, 1), pad="same")
    dilation = Dilation2DBackpropFilter(strides=1, pad="valid")
    assert_accurate(backend, Example(depthwise, x, dy), Example(dilation, x, x[:1, :1, 0], dy))


@on_cpu_and_webgl
@pytest.mark.parametrize("side", [7, 8, 13, 24])
def test_so_does_the_gradient_of_overlapping_pools(backend, side):
    x, dy = ones(1, 2 * side - 1, 2 * side - 1), flat(1, side, side)
    x[:, side - 1, side - 1] = 2  # It wins every window.
    assert_accurate(
        backend,
        Example(AvgPoolGrad(filter_size=side, strides=1), dy, x),
        Example(MaxPoolGrad(filter_size=side, strides=1), dy, x, 2 * ones(1, side, side)),
    )


@on_cpu_and_webgl
@pytest.mark.parametrize("kind", [ResizeBilinearGrad, ResizeNearestNeighborGrad])
@pytest.mark.parametrize("side", [33, 64, 129])
def test_so_does_the_gradient_of_one_pixel_enlarged(backend, kind, side):
    dy = flat(1, side, side, channels=200)
    assert_accurate(backend, Example(kind(size=(side, side)), dy, dy[:, :1, :1]))


COUNT = 2**17
PRODUCTS = {
    "matmul": lambda a, b: tx.matmul(a.reshape(1, -1), b),
    "batched": lambda a, b: tx.matmul(a.reshape(1, 1, -1), b[None]),
    "pointwise": lambda a, b: tx.conv2d(a.reshape(1, 1, 1, -1), b[None, None]),
    "conv": lambda a, b: tx.conv2d(a.reshape(1, 2, 1, -1), b.reshape(2, 1, -1, 3)),
    "depthwise": lambda a, b: tx.depthwise_conv2d(
        tx.stack([a] * 3, -1).reshape(1, 256, -1, 3), b.reshape(256, -1, 3, 1)
    ),
    "input's gradient": lambda a, b: tx.grad(lambda x: tx.sum(tx.conv2d(x, b.T[None, None]) * a))(
        tx.ones((1, 1, 1, 3))
    ),
    "filter's gradient": lambda a, b: tx.grad(
        lambda w: tx.sum(tx.conv2d(a.reshape(1, 256, -1, 1), w) * b.reshape(1, 256, -1, 3))
    )(tx.ones((1, 1, 1, 3))),
}


@on_cpu_and_webgl
@pytest.mark.parametrize("name", PRODUCTS)
def test_a_long_product_drifts_no_further_than_4096_terms_can(backend, name):
    y = PRODUCTS[name](tx.ones(COUNT), tx.tensor(flat(COUNT, channels=3)))
    np.testing.assert_allclose(y.numpy().ravel(), LEVELS[:3] * COUNT, rtol=4096 / 8 * 2.0**-23)
