import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow.extend import DECOMPOSITIONS, intercept
from texelflow_conformance import cases, run_case

TIED = np.array([[2, np.nan, -1, 2, 0], [5, 5, -np.inf, np.nan, 5]], np.float32)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("axis", [0, -1, None])
def test_sorts_and_scans_match_numpy(backend, axis):
    assert_array_equal(tx.sort(TIED, axis), np.sort(TIED, axis))
    assert_array_equal(tx.argsort(TIED, axis), np.argsort(TIED, axis, kind="stable"))
    assert_array_equal(tx.cumsum(TIED, axis), np.cumsum(TIED, axis))
    assert_array_equal(tx.cumprod(TIED, axis), np.cumprod(TIED, axis))


def test_descending_sort_keeps_ties_in_order():
    assert tx.argsort(TIED, descending=True).tolist() == [[1, 0, 3, 4, 2], [3, 0, 1, 4, 2]]
    assert tx.sort([False, True], descending=True).numpy().dtype == bool


def test_a_vector_is_searched_for_values_of_any_shape():
    assert tx.searchsorted([1, 2, 2, 4], 2, "right").tolist() == 3
    assert tx.lower_bound([1, 2, 2, 4], [[2.0], [2.5]]).tolist() == [[1], [3]]
    assert tx.upper_bound([[1, 2], [2, 4]], [[2], [2]]).tolist() == [[2], [1]]


def test_bincount_sizes_itself_as_numpy_does():
    assert tx.bincount([1, 3, 1]).tolist() == [0, 2, 0, 1]
    assert tx.bincount([1, 1], [0.5, 2], minlength=3).tolist() == [0, 2.5, 0]
    assert tx.jit(lambda x: tx.bincount(x, size=2))(tx.tensor([1, 3, 1])).tolist() == [0, 2]
    assert tx.dense_bincount([[0, 0], [1, 2]], size=2).tolist() == [[2, 0], [0, 1]]
    with pytest.raises(ValueError, match="non-negative"):
        tx.bincount([-3])


def test_sparse_to_dense_defaults_to_the_zero_of_its_values():
    assert tx.sparse_to_dense([1], [7], 2).tolist() == [0, 7]
    assert tx.sparse_to_dense([1], "a", 2).tolist() == [b"", b"a"]


def test_classification_helpers(backend):
    assert tx.in_top_k([[3, 3, 3], [1, 0, 2]], [2, 0], 2).tolist() == [False, True]
    assert tx.confusion_matrix([0, 1, 1, 1], [0, 0, 1, 1], 2).tolist() == [[1, 0], [1, 2]]
    assert tx.confusion_matrix([0, 0], [1, 1], 2, [0.5, 1]).tolist() == [[0, 1.5], [0, 0]]
    with pytest.raises(IndexError):
        tx.in_top_k([[1, 2]], [2])
    with pytest.raises(IndexError):
        tx.confusion_matrix([0], [2], 2)


def test_cumprod_survives_a_stretch_that_overflows_alone(backend):
    x = np.array([1, 1, 1, 1e-30, 1e30, 1e30, 1e-30, 1e-30, 1e-30, 1e30], np.float32)
    assert_allclose(tx.cumprod(x), np.cumprod(x, dtype=np.float64).astype(np.float32), rtol=1e-6)
    gradient = tx.grad(lambda x: tx.cumprod(x).sum())(np.array([0.5, 0, 2, 3], np.float32))
    assert gradient.tolist() == [1, 4.5, 0, 0]
    assert not np.isnan(tx.grad(lambda x: tx.cumprod(x).sum())(tx.arange(99.0))).any()


@pytest.mark.parametrize("name", ["Cumprod", "SearchSorted", "UpperBound", "TensorScatterUpdate"])
def test_decomposition_conforms_where_cpu_has_its_own_kernel(name):
    decomposed = []

    def decompose(kernel, inputs, proceed):
        if kernel.name != name:
            return proceed()
        decomposed.append(kernel)
        specs = [x.spec for x in inputs]
        rewrite = DECOMPOSITIONS.find(kernel, specs)
        # Those are replaced before any decomposition.
        plain = all(spec.kind != "complex" and spec.dtype != "float16" for spec in specs)
        return (rewrite(kernel, *inputs),) if plain else proceed()

    valid = [case for case in cases([name]) if case.check == "values"]
    with intercept(decompose):
        results = [(case, run_case(case, "cpu")) for case in valid]
    assert [f"{case}: {result.message}" for case, result in results if not result.ok] == []
    assert len(decomposed) == len(valid)


WITH_ZEROS = np.array([[2, 0, 3, 0, -1], [0, 1, 2, -2, 0.5], [1, 2, -1, 0.5, 1]], np.float32)
DISTINCT = np.random.default_rng(0).permutation(24).reshape(2, 3, 4).astype(np.float32) / 8
DIFFERENTIABLE = {
    "gather": (lambda x: tx.gather(x, [[2, 0], [2, 2]], 1), DISTINCT),
    "gather of one": (lambda x: tx.gather(x, 3, -1), DISTINCT),
    "batched gather": (lambda x: tx.gather(x, [[3, 3], [0, 1]], 2, 1), DISTINCT),
    "stray gather": (lambda x: tx.gather(x, tx.abs([[3], [1]]), 1, 1), DISTINCT),
    "gather_nd": (lambda x: tx.gather_nd(x, [[1, 2], [1, 2], [0, 0]]), DISTINCT),
    "cumsum": (lambda x: tx.cumsum(x, 1, exclusive=True), DISTINCT),
    "cumprod": (lambda x: tx.cumprod(x, 1), WITH_ZEROS),
    "cumprod back": (lambda x: tx.cumprod(x, 0, exclusive=True, reverse=True), WITH_ZEROS),
    "cumprod of one": (lambda x: tx.cumprod(x, 1, exclusive=True) + x, WITH_ZEROS[:, :1]),
    "topk": (lambda x: tx.topk(x, 2)[0], DISTINCT),
    "sort": (lambda x: tx.sort(x, 1), DISTINCT),
    "scatter_nd": (lambda x: tx.scatter_nd([[1, 0], [1, 0]], x, (2, 2, 3, 4)), DISTINCT),
    "update": (lambda x: tx.tensor_scatter_update(x, [1, 0, 1], 2 * x), WITH_ZEROS),
    "sparse_to_dense": (lambda x: tx.sparse_to_dense([4, 1], x[:2], 5, x[2]), WITH_ZEROS[2]),
    "segment_sum": (lambda x: tx.unsorted_segment_sum(x, [[0, -1, 2], [2, 2, 0]], 3), DISTINCT),
    "bincount": (lambda x: tx.bincount([0, 2, 9, 2, 1], x, size=3), WITH_ZEROS[2]),
    "dense_bincount": (lambda x: tx.dense_bincount([[0, 1, 2, 1, 1]] * 3, x, size=2), WITH_ZEROS),
}


def differences(f, x, step=2.0**-7):
    nudges = np.eye(x.size, dtype=np.float32).reshape(-1, *x.shape) * step
    return np.reshape([float(f(x + d) - f(x - d)) / (2 * step) for d in nudges], x.shape)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_first_and_second_derivatives_match_differences(name):
    function, x = DIFFERENTIABLE[name]

    def loss(x):
        y = function(x)
        return ((y + y * y / 4) * normal(*y.shape)).sum()

    def slope(x):
        return (tx.grad(loss)(x) * normal(*x.shape)).sum()

    for f in (loss, slope):
        assert_allclose(tx.grad(f)(x), differences(f, x), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_traced_gradients_on_the_gpu_match_cpu(webgl, name):
    function, x = DIFFERENTIABLE[name]
    gradient = tx.grad(lambda x: tx.square(function(x)).sum())
    with tx.backend("cpu"):
        expected = gradient(x).numpy()
    assert_allclose(tx.jit(gradient)(x), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tx.scatter_nd([[0, 2]], x, (2, 2)),
        lambda x: tx.gather_nd(x.reshape(1, 1), [[0, 1]]),
        lambda x: tx.bincount([-1], x, size=2),
    ],
)
def test_bad_indices_raise_under_grad_too(function):
    with pytest.raises((IndexError, ValueError)):
        tx.grad(lambda x: function(x).sum())(np.ones(1, np.float32))


@pytest.mark.parametrize(
    ("function", "shape", "most"),
    [
        (lambda x: tx.cumsum(x, 1), (256, 2048), 11),
        (lambda x: tx.cumsum(x, 0), (2048, 256), 11),
        (lambda x: tx.topk(x, 5), (8, 1000), 9),
        (lambda x: tx.unsorted_segment_sum(x, np.arange(4096) % 50, 50), (4096, 8), 12),
    ],
)
def test_passes_are_few(gpu, function, shape, most):
    before = gpu.counters()
    function(normal(*shape))
    after = gpu.counters()
    assert after["passes"] - before["passes"] <= most
    assert after["downloads"] == before["downloads"]


def test_new_sizes_compile_nothing(gpu):
    def work(length):
        x = normal(length, length)
        tx.cumsum(x, 0), tx.cumsum(x, 1), tx.topk(x, length // 9)
        tx.unsorted_segment_sum(x, np.arange(length) // 3, length)

    work(150)
    before = gpu.counters()["compiles"]
    work(201)
    assert gpu.counters()["compiles"] == before
