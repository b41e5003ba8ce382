"""The ops that are built from convolutions and pools, and their gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    ("pad", "widths"),
    [("valid", 0), ("same", 1), (2, 2), ([(2, 0)], (2, 0)), ([(0, 0), (0, 3), (0, 0)], (0, 3))],
)
def test_conv1d_correlates(pad, widths):
    x, w = normal(7), normal(3)
    y = tx.conv1d(x[None, :, None], w[:, None, None], 2, pad)
    assert_allclose(y.numpy()[0, :, 0], np.correlate(np.pad(x, widths), w)[::2], atol=1e-6)


@pytest.mark.parametrize("bias_shape", [(4,), (6, 4)])
def test_conv1d_with_channels_first_and_a_bias(bias_shape):
    x, w, bias = normal(2, 8, 3), normal(3, 3, 4), normal(*bias_shape)
    want = np.maximum(tx.conv1d(x, w).numpy() + bias, 0)
    assert_allclose(tx.conv1d(x, w, bias=bias, activation="relu"), want, atol=1e-5)
    y = tx.conv1d(x.swapaxes(1, 2), w, data_format="NCW", bias=bias.T, activation="relu")
    assert_allclose(y, want.swapaxes(1, 2), atol=1e-5)


def test_transposed_convolutions_stamp_the_filter():
    x, w = normal(2, 3), normal(2, 2)
    y = tx.conv2d_transpose(x[None, ..., None], w[..., None, None], (1, 4, 6, 1), 2)
    assert_allclose(y.numpy()[0, ..., 0], np.kron(x, w), atol=1e-6)
    x, w = normal(2, 1, 3), normal(2, 2, 2)
    y = tx.conv3d_transpose(x[None, ..., None], w[..., None, None], (1, 4, 2, 6, 1), 2)
    assert_allclose(y.numpy()[0, ..., 0], np.kron(x, w), atol=1e-6)


def test_separable_conv2d_is_a_factored_conv2d():
    x, depthwise, pointwise = normal(2, 6, 7, 3), normal(3, 2, 3, 2), normal(1, 1, 6, 4)
    whole = np.einsum("hwcm,cmo->hwco", depthwise, pointwise.reshape(3, 2, 4))
    y = tx.separable_conv2d(x, depthwise, pointwise, 2, "same", bias=normal(4))
    assert_allclose(y, tx.conv2d(x, whole, 2, "same", bias=normal(4)), atol=1e-5)


def test_bias_add_follows_the_channel_axis():
    x, bias = normal(2, 3, 3, 3), normal(3)
    assert_array_equal(tx.bias_add(x, bias), x + bias)
    assert_array_equal(tx.bias_add(x, bias, "NCHW"), x + bias[:, None, None])


def test_pools_and_dilation_of_a_small_image():
    x = np.array([[1, 9, 2], [4, 4, 8], [7, 0, 3]], np.float32)[None, ..., None]
    assert tx.pool(x, 2, "max", dilations=2).numpy().item() == 7
    assert tx.pool(x, 2, "avg", dilations=2).numpy().item() == 3.25
    values, positions = tx.max_pool_with_argmax(x, 2, 1)
    assert values.numpy().ravel().tolist() == [9, 9, 7, 8]
    assert positions.numpy().ravel().tolist() == [1, 1, 6, 5]
    assert tx.dilation2d(x, [[[0], [-9]], [[0], [1]]]).numpy().ravel().tolist() == [5, 9, 7, 4]


def test_local_response_normalization_takes_one_image():
    y = tx.local_response_normalization([[[3.0, 4.0, 0.0]]], 1, bias=0)
    assert_allclose(y, [[[0.6, 0.8, 0]]], rtol=1e-6)


def test_a_dilated_max_pool_sends_its_gradient_to_the_first_maximum():
    dx = tx.grad(lambda x: tx.sum(tx.pool(x, (1, 2), "max", dilations=2)))(tx.ones((1, 1, 3, 1)))
    assert dx.numpy().ravel().tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tx.conv1d(normal(4, 2), normal(1, 2, 2)), "rank-3"),
        (lambda: tx.bias_add(normal(2, 3), normal(1)), "each channel"),
        (lambda: tx.separable_conv2d(*[normal(2, 2, 2, 2)] * 3), "pointwise"),
        (lambda: tx.conv2d_transpose(*[normal(2, 2, 2, 2)] * 2, (2, 5, 5, 2)), r"\[2, 4, 4, 2\]"),
        (lambda: tx.pool(normal(1, 2, 2, 1), 2, "min"), "pooling_type"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


IMAGE, VOLUME, FILTER = (2, 5, 6, 3), (1, 3, 4, 5, 2), (2, 3, 3, 2)
FUNCTIONS = {
    "conv2d": (lambda x, w: tx.conv2d(x, w, 2, 1, dim_rounding_mode="ceil"), IMAGE, FILTER),
    "channels first": (lambda x, w: tx.conv2d(x, w, data_format="NCHW"), (2, 3, 5, 6), FILTER),
    "conv3d": (lambda x, w: tx.conv3d(x, w, 1, "same", dilations=2), VOLUME, (2, 2, 2, 2, 3)),
    "depthwise": (lambda x, w: tx.depthwise_conv2d(x, w, 2, "same"), IMAGE, FILTER),
    "transpose": (lambda x, w: tx.conv2d_transpose(x, w, IMAGE, 2), (2, 2, 2, 2), FILTER),
    "max_pool": (lambda x: tx.max_pool(x, 3, 2, "same"), IMAGE),
    "max_pool3d": (lambda x: tx.max_pool3d(x, 2, 1), VOLUME),
    "argmax": (lambda x: tx.max_pool_with_argmax(x, 2)[0], IMAGE),
    "avg_pool": (lambda x: tx.avg_pool(x, 3, 2, "same"), IMAGE),
    "avg_pool3d": (lambda x: tx.avg_pool3d(x, 2, 1, 1), VOLUME),
    "dilated max": (lambda x: tx.pool(x, 2, "max", "same", dilations=2), IMAGE),
    "dilated avg": (lambda x: tx.pool(x, 2, "avg", "same", dilations=2), IMAGE),
    # The filter's values all fit between two of the image's, so their sums never tie.
    "dilation2d": (lambda x, w: tx.dilation2d(x, w / 32, 1, "same"), IMAGE, (2, 3, 3)),
    "lrn": (lambda x: tx.local_response_normalization(x, 1), IMAGE),
    "bilinear": (lambda x: tx.resize_bilinear(x, (7, 4), half_pixel_centers=True), IMAGE),
    "nearest": (lambda x: tx.resize_nearest_neighbor(x, (7, 4)), IMAGE),
}


@pytest.mark.parametrize(
    ("forward", "backward", "shapes"),
    [
        ("conv2d", "conv2d_backprop_filter", [IMAGE, FILTER]),
        ("conv3d", "conv3d_backprop_filter", [VOLUME, (2, 2, 2, 2, 3)]),
        ("depthwise_conv2d", "depthwise_conv2d_backprop_filter", [IMAGE, FILTER]),
    ],
)
def test_filter_gradients_as_ops(forward, backward, shapes):
    x, w = (normal(*shape) for shape in shapes)
    y, pullback = tx.vjp(lambda w: getattr(tx, forward)(x, w, 2, "same"), w)
    assert_array_equal(getattr(tx, backward)(x, y, w.shape, 2, "same"), pullback(y)[0])


W, STRUCTURE = normal(*FILTER), normal(2, 3, 3)
GRADIENT_OPS = [
    (tx.elu, lambda x, y: tx.elu_grad(y, y)),
    (lambda x: tx.depthwise_conv2d(x, W), lambda x, y: tx.depthwise_conv2d_transpose(y, W, IMAGE)),
    (lambda x: tx.max_pool(x, 2), lambda x, y: tx.max_pool_grad(x, y, y, 2)),
    (lambda x: tx.avg_pool(x, 2), lambda x, y: tx.avg_pool_grad(x, y, 2)),
    (lambda x: tx.max_pool3d(x[None], 2), lambda x, y: tx.max_pool3d_grad(x[None], y, y, 2)[0]),
    (lambda x: tx.avg_pool3d(x[None], 2), lambda x, y: tx.avg_pool3d_grad(x[None], y, 2)[0]),
    (lambda x: tx.resize_bilinear(x, (3, 8)), lambda x, y: tx.resize_bilinear_grad(x, y)),
    (
        lambda x: tx.resize_nearest_neighbor(x, (3, 8)),
        lambda x, y: tx.resize_nearest_neighbor_grad(x, y),
    ),
    (tx.local_response_normalization, lambda x, y: tx.local_response_normalization_grad(x, y, y)),
    (
        lambda x: tx.dilation2d(x, STRUCTURE),
        lambda x, y: tx.dilation2d_backprop_input(x, STRUCTURE, y),
    ),
]


@pytest.mark.parametrize(("forward", "backward"), GRADIENT_OPS)
def test_input_gradients_as_ops(forward, backward):
    y, pullback = tx.vjp(forward, normal(*IMAGE))
    assert_array_equal(backward(normal(*IMAGE), y), pullback(y)[0])


def test_the_filter_gradient_of_dilation_counts_wins():
    x = np.array([1, 3, 2, 1], np.float32).reshape(1, 1, 4, 1)
    dw = tx.dilation2d_backprop_filter(x, tx.zeros((1, 2, 1)), tx.ones((1, 1, 3, 1)))
    assert dw.numpy().ravel().tolist() == [2, 1]


def test_a_cell_in_thousands_of_windows_gets_a_share_of_each(backend):
    dx = tx.avg_pool_grad(tx.ones((1, 1, 1, 1)), tx.ones((1, 70, 70, 1)), 70, 1, pad=69)
    assert dx.numpy().item() == 70 * 70


@pytest.mark.parametrize("name", FUNCTIONS)
def test_first_and_second_derivatives_match_differences(name):
    function, *shapes = FUNCTIONS[name]
    # Distinct values, further apart than a step, so that no maximum changes hands.
    inputs = [normal(*s).argsort(None).reshape(s).astype(np.float32) / 64 for s in shapes]
    directions, step = [np.sign(normal(*shape, seed=1)) for shape in shapes], 2.0**-10

    def loss(*xs):
        return tx.sum(function(*xs) ** 2)

    def gradients(f, xs):
        return tx.vjp(f, *xs)[1](tx.tensor(1.0))

    def slope(*xs):
        return sum(tx.sum(g * d) for g, d in zip(gradients(loss, xs), directions, strict=True))

    ahead, behind = (
        [x + sign * step * d for x, d in zip(inputs, directions, strict=True)] for sign in (1, -1)
    )
    squares = [function(*xs).numpy().astype(float) ** 2 for xs in (ahead, behind)]
    assert_allclose(slope(*inputs), np.sum(squares[0] - squares[1]) / (2 * step), rtol=5e-3)
    firsts = zip(gradients(loss, ahead), gradients(loss, behind), strict=True)
    for second, (a, b) in zip(gradients(slope, inputs), firsts, strict=True):
        want = (a - b).numpy() / (2 * step)
        assert_allclose(second, want, atol=5e-3 * abs(want).max())


@pytest.mark.parametrize(
    "op",
    [
        lambda x, w: tx.conv2d(x, w[..., None]),
        lambda x, w: tx.conv2d(x, w[..., None], bias=[1.0], activation="relu"),
        lambda x, w: tx.depthwise_conv2d(x, w[..., None]),
        tx.dilation2d,
        lambda x, w: tx.max_pool(x, w.shape[:2]),
        lambda x, w: tx.avg_pool(x, w.shape[:2]),
        lambda x, w: tx.max_pool_with_argmax(x, w.shape[:2])[0],
        lambda x, w: tx.pool(x, w.shape[:2], "avg", dilations=(1, 2)),
        lambda x, w: tx.avg_pool3d(x[None], (1, *w.shape[:2]))[0],
    ],
)
@pytest.mark.parametrize("width", [3, 6])
def test_a_window_longer_than_the_image_gives_nothing_and_zero_gradients(op, width, backend):
    x, w = tx.ones((1, 1, 2, 3)), tx.ones((1, width, 3))
    y, pullback = tx.vjp(op, x, w)
    assert y.numpy().shape[:3] == (1, 1, 0)
    for gradient, given in zip(pullback(y), (x, w), strict=True):
        assert_array_equal(gradient, np.zeros(given.shape, np.float32), strict=True)
