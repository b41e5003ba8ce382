import numpy as np

import texelflow as tx
from texelflow.extend import Backend
from wrapped import altered_cpu

X = np.ones((40, 40), np.float32)


def block(x):
    return tx.softmax(tx.relu(x @ X.T + 0.5).T, 0).T


def test_it_shows_each_stage(webgl):
    shown = tx.explain(tx.jit(block), X)
    assert [each.name for each in shown.passes] == ["BatchMatMul+Add+Relu", "Softmax", "Softmax"]
    assert all("void main" in each.source for each in shown.passes)
    called, lowered, passes = str(shown).split("\n\n")
    assert "v1: float32[40,40] = Add(v0, 0.5)" in called and "Softmax(v3, dim=0)" in called
    assert "Transpose" in called and "Transpose" not in lowered and "dim=0" not in lowered
    assert "BatchMatMul+Add+Relu" in passes


def test_it_counts_the_passes_that_run(gpu):
    before = gpu.counters()["passes"]
    count = len(tx.explain(block, X).passes)
    assert gpu.counters()["passes"] == before
    tx.jit(block)(X)
    assert gpu.counters()["passes"] == before + count


def test_it_changes_nothing_and_names_layers_as_text():
    total = tx.Variable(0.0)
    model = tx.Sequential([tx.Input((40,)), tx.layers.Dense(2, name="last\x1b[2J")])
    tx.set_seed(0)
    expected = tx.random_uniform([]).item()
    tx.set_seed(0)
    text = str(tx.explain(lambda x: total.assign(model(x).sum() + tx.random_uniform([])), X))
    assert (total.item(), tx.random_uniform([]).item()) == (0, expected)
    assert "last\\x1b[2J" in text and "\x1b" not in text
    tx.set_seed(None)


def test_a_backend_that_compiles_to_a_plain_function_has_one_pass():
    def compile(self, graph):
        return lambda inputs: Backend.compile(self, graph)(inputs)

    with tx.backend(altered_cpu(compile=compile)), tx.profile(fused=True) as profile:
        assert [p.name for p in tx.explain(lambda x: -tx.exp(x), X).passes] == ["Exp+Neg"]
        tx.jit(lambda x: -tx.exp(x))(X)
    assert list(profile.kernels) == ["Exp+Neg -> float32[40,40]"]


def test_a_fused_profile_has_the_passes_and_the_eager_kernels(backend):
    fast, x = tx.jit(block), tx.tensor(X)
    with tx.profile(fused=True) as profile:
        results = [tx.abs(fast(x)) for _ in range(2)]
    np.testing.assert_allclose(results[1], 1 / 40, 1e-5)
    names = [f"{p.name} -> {p.outputs[0]}" for p in tx.explain(block, x).passes]
    assert list(profile.kernels) == [*names, "Abs"] and any("+Relu" in name for name in names)
    costs = {(c.calls, c.passes, c.seconds > 0) for c in profile.kernels.values()}
    assert costs == {(2, 0 if backend == "cpu" else 2, True)}
