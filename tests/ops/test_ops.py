"""Ops that do more than call one kernel, against NumPy. Conformance checks the kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx

X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)

AS_IN_NUMPY = [
    lambda m: m.argmax(X),
    lambda m: m.argmin(X, -2, keepdims=True),
    lambda m: m.max(X > 0, 1),
    lambda m: m.all(X.round(), (0, 2)),
    lambda m: m.matmul(X, X[0, 0]),
    lambda m: m.matmul(X[0, :, 0], X),
    lambda m: m.matmul(X[0, 0], X[1, 1]),
    lambda m: m.clip(X, None, X[0]),
    lambda m: m.clip(np.arange(5), 0.5, 3),
    lambda m: m.where(X.round(), X, 0),
    lambda m: m.expand_dims(X, (0, -1)),
    lambda m: m.squeeze(X[:1, :1]),
    lambda m: m.moveaxis(X, 0, -1),
    lambda m: m.tile(X, (2, 1, 1, 2)),
    lambda m: m.tile(X, 2),
    lambda m: m.pad(X, 1, constant_values=2),
    lambda m: m.pad(X, (1, 0), "symmetric"),
    lambda m: m.split(X, [1, -1], 2)[1],
    lambda m: m.split(X, 2)[1],
    lambda m: m.stack([X, X > 0], -1),
    lambda m: m.flip(X),
    lambda m: m.take(X, [-1, 5]),
    lambda m: m.take(X, [[2], [-3]], 1),
    lambda m: m.arange(5, 2),
    lambda m: m.arange(1, 2, 0.25),
    lambda m: m.linspace(0, 1, 4, endpoint=False),
    lambda m: m.eye(3, 4, 1),
    lambda m: m.full((2,), 7),
    lambda m: m.ones_like(X, "int32"),
    lambda m: m.invert(np.arange(-2, 3)),
    lambda m: m.logical_xor(X.round(), 1),
    lambda m: m.conj(X * 1j) / (X + 1j),
    lambda m: m.abs(X * (3 + 4j)),
    lambda m: m.divide([1 + 2j, 3e38j], np.array([np.inf, 3e38 + 3e38j])),
    lambda m: m.divide(np.arange(3, dtype=np.int32), 2**32),
    lambda m: m.sign([np.nan, -2, 0]),
    lambda m: m.moveaxis(X, (0, -1), (-1, 1)),
    lambda m: m.concatenate([X, X[0]], None),
    lambda m: m.full((3, 2), [1, 2], "float32"),
    lambda m: m.eye(2, M=3),
]


@pytest.mark.parametrize("call", AS_IN_NUMPY, ids=range(len(AS_IN_NUMPY)))
def test_op_is_numpys(call):
    got, want = call(tx).numpy(), np.asarray(call(np))
    assert (got.shape, got.dtype.kind) == (want.shape, want.dtype.kind)
    assert_allclose(got, want, rtol=1e-5)


def test_fused_arguments_equal_separate_ops():
    x, w, bias = X[None], X.reshape(2, 1, 4, 3), X[0, :, 0]
    plain = tx.conv2d(x, w, pad="same") + bias
    for activation, alpha in (("leakyrelu", 0.1), ("prelu", bias)):
        fused = tx.conv2d(x, w, pad="same", bias=bias, activation=activation, alpha=alpha)
        assert_allclose(fused.numpy(), tx.prelu(plain, alpha).numpy())


def test_pools_stride_by_their_window_and_resize_takes_one_image():
    assert tx.max_pool(np.ones((1, 6, 4, 3)), 2).shape == (1, 3, 2, 3)
    assert tx.resize_bilinear(X, (5, 6)).shape == (5, 6, 4)


def test_ensure_shape_checks_the_rank_and_each_given_length():
    x = tx.ones((2, 3))
    assert tx.ensure_shape(x, [None, 3]) is x
    for shape in ([2, 2], [None], [2, 3, None]):
        with pytest.raises(ValueError, match="does not have the shape"):
            tx.ensure_shape(x, shape)


def test_elu_grad_takes_the_result_first():
    assert_allclose(tx.elu_grad([-0.25, 2], 4), [3, 4])


def test_an_empty_list_serves_as_indices():
    assert tx.gather(X, []).shape == (0, 3, 4) and tx.one_hot([], 2).shape == (0, 2)
    assert tx.bincount([], minlength=1).tolist() == [0]
    assert tx.scatter_nd([], [], 1).tolist() == tx.unsorted_segment_sum([], [], 1).tolist() == [0]


def test_a_bias_and_slopes_may_be_integers():
    assert tx.matmul([[1.0]], [[2.0]], bias=[-3], activation="prelu", alpha=[2]).item() == -2


def test_linspace_leaves_its_arguments_alone():
    stop = np.array(1.0)
    assert tx.linspace(0, stop, 2, endpoint=False).tolist() == [0, 0.5] and stop == 1


@pytest.mark.parametrize(
    "op",
    [
        lambda t: tx.random_normal(3, t),
        lambda t: tx.truncated_normal(3, 0, t),
        lambda t: tx.random_uniform(3, 0, t),
        lambda t: tx.random_gamma(3, t),
        lambda t: tx.dropout(X, t),
        lambda t: tx.linspace(0, t),
        lambda t: tx.arange(t, 3),
        lambda t: tx.pad(X, 1, constant_values=t),
        lambda t: tx.l2_normalize(X, epsilon=t),
    ],
)
def test_a_tensor_that_is_taken_as_a_number_does_not_lose_its_gradient_in_silence(op):
    for t in (0.5, tx.Variable(0.5)):
        with pytest.raises(tx.MissingGradientError, match="plain number"):
            tx.grad(lambda t: tx.sum(op(t)))(t)
    assert tx.grad(lambda t: tx.sum(op(tx.stop_gradient(t))))(0.5).item() == 0


@pytest.mark.parametrize(
    ("function", "at", "slope"),
    [
        (lambda t: tx.sum(tx.full(3, t)), 2.0, 3),
        (tx.prod, [1e-30, 1e-20, 1e10], [1e-10, 1e-20, 0]),
        (tx.max, [1, np.nan], [0, 1]),
        (lambda t: tx.arctan2(t, 1e-25), 1e-25, 5e24),
        (lambda t: tx.gelu(t, approximate=True), 1e20, 1),
    ],
)
def test_gradients_at_awkward_values(backend, function, at, slope):
    assert_allclose(tx.grad(function)(np.float32(at)), slope, rtol=1e-5, atol=1e-37)


def test_divide_no_nan_has_a_finite_gradient_at_zero():
    assert tx.grad(lambda b: tx.sum(tx.divide_no_nan(2.0, b)))(0.0).item() == 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: tx.add(X, np.ones(5)),
            ValueError,
            r"Add\(float32\[2,3,4\], float32\[5\]\).*broadcast",
        ),
        (lambda: tx.sum(X, 0.5), ValueError, "Sum: axis must be"),
        (lambda: tx.conv2d(X[None], X[None], pad="full"), ValueError, "pad must be.*'same'"),
        (lambda: tx.max_pool(X[None], 1, pad=[(1, 0)] * 4), ValueError, "only spatial axes"),
        (lambda: tx.gather(X, [2]), IndexError, "index 2 at .* length 2"),
        (lambda: tx.pad([1], 1, constant_values=2**31), ValueError, "does not fit in int32"),
        (lambda: tx.pad(X, 1, constant_values=(1, 2)), TypeError, "one real number"),
        (lambda: tx.eye(-1), ValueError, "negative length"),
        (lambda: tx.moveaxis(X, (0, 1), 0), ValueError, "as many places"),
        (lambda: tx.concatenate([]), ValueError, "at least one"),
        (lambda: tx.run_kernel("Conv", {}), ValueError, "unknown kernel"),
        (lambda: tx.run_kernel("Abs", {"y": X}), TypeError, r"takes the inputs \['x'\]"),
        (lambda: tx.run_kernel("Abs", {"x": X}, {"axis": 0}), TypeError, "takes the attributes"),
        (lambda: tx.run_kernel("Tile", {"x": X}), TypeError, "needs the attribute 'reps'"),
    ],
)
def test_errors_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("size", [(70, 45), (13, 9), (3, 90)])
def test_resizing_keeps_a_nan_among_its_own_neighbours(backend, size):
    ramp = np.add.outer(np.arange(40.0), 100 * np.arange(30.0))
    images = np.repeat(ramp[None, :, :, None], 8, 3)
    ends = [np.linspace(0, old - 1, new) for old, new in zip((40, 30), size, strict=True)]
    expected = np.add.outer(ends[0], 100 * ends[1])
    assert_allclose(tx.resize_bilinear(images, size, align_corners=True)[0, ..., 5], expected, 1e-5)
    images[0, 0, 0, 5] = expected[np.ix_(ends[0] < 1, ends[1] < 1)] = np.nan
    assert_allclose(tx.resize_bilinear(images, size, align_corners=True)[0, ..., 5], expected, 1e-5)
