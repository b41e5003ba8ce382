"""What the GPU backends promise beyond right kernels. Work is counted, never timed."""

import contextlib
import gc
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow.extend import KERNELS, Trait
from texelflow_shaders import _linker
from texelflow_webgl._kernels.unary import _function_name
from texelflow_webgl._running import pool as _pool
from texelflow_webgl._running import programs

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return tx.tensor(RANDOM.normal(size=shape))


@contextlib.contextmanager
def counted(backend):
    before, done = backend.counters(), {}
    yield done
    done.update({kind: count - before[kind] for kind, count in backend.counters().items()})


def test_even_a_scalar_runs_a_shader(gpu):
    with counted(gpu) as done:
        tx.exp(tx.tensor(np.float32(1)))
    assert (done["passes"], done["downloads"]) == (1, 0)


def test_new_shapes_and_attributes_compile_nothing(gpu):
    def work(n):
        x = tx.conv2d(floats(2, n, n + 3, n), floats(3, 3, n, n + 1), pad="same")
        return tx.sum(tx.leaky_relu(x, n / 10) @ floats(n + 1, 7), 1)

    work(5), work(6)  # Compute shaders have a second size of tile.
    with counted(gpu) as done:
        for n in (7, 9, 14):
            work(n)
    assert done["compiles"] == 0


def test_a_replay_uploads_only_its_input_and_allocates_nothing(gpu):
    filter, bias = floats(3, 3, 8, 1), floats(8)
    layer = tx.jit(lambda x: tx.relu(tx.depthwise_conv2d(x, filter, pad="same") + bias) * 0.5 + x)
    layer(floats(1, 9, 9, 8)).numpy()
    with counted(gpu) as done:
        layer(floats(1, 9, 9, 8)).numpy()
    assert done == {"passes": 1, "compiles": 0, "allocations": 0, "uploads": 1, "downloads": 1}


def test_elementwise_work_joins_reductions(gpu):
    normalize = tx.jit(lambda x: x * tx.rsqrt(tx.mean(x * x, 1, keepdims=True) + 1e-5))
    with counted(gpu) as done:
        normalize(floats(6, 20))
    assert done["passes"] == 2


def test_a_fused_chain_may_have_more_inputs_than_there_are_samplers(gpu):
    terms = [RANDOM.integers(-9, 9, (3, 5)) for _ in range(70)]
    assert_array_equal(tx.jit(tx.add_n)(terms).numpy(), sum(terms))


@pytest.mark.parametrize(
    ("rows", "shape", "passes"),
    [
        (16, (4, 8, 6), 0),
        (16, (1, 32, 6), 0),
        (9, (18, 6), 0),
        (9, (3, 6, 6), 0),
        (16, (32, 2, 3), 1),
        (9, (1, 2, 9, 6), 0),
    ],
)
def test_reshaping_a_tiled_result_is_free_where_no_element_moves(webgl, rows, shape, passes):
    tiled = floats(2, rows, 3) @ floats(3, 6)
    with counted(webgl) as done:
        reshaped = tiled.reshape(shape)
    assert done["passes"] == passes
    assert_array_equal(reshaped.numpy(), tiled.numpy().reshape(shape))


@pytest.mark.parametrize("depth", [5, 1030])  # The longer sum is cut into parts.
@pytest.mark.parametrize("rows", [1, 3, 9])
def test_tiles_that_span_planes_meet_the_right_rows_of_every_operand(gpu, rows, depth):
    def block(x, mix, weights, *others):
        y = (x @ mix) @ weights  # The first product's tiles keep to their planes.
        for other in others:
            y = y * 0.5 + other
        return y, y.sum(1)

    shapes = [(5, rows, 2), (5, 2, depth), (depth, 6), (6,), (5, 1, 6), (rows, 1), (5, rows, 6)]
    arrays = [RANDOM.integers(-3, 4, shape).astype(np.float32) for shape in shapes]
    for actual, expected in zip(tx.jit(block)(*arrays), block(*arrays), strict=True):
        assert_array_equal(actual, expected)


def test_a_shader_may_have_more_arguments_than_a_vertex_shader_can_pass_on(gpu):
    def chain(x, clip):
        for n in range(1, 31):
            x = clip(x + n, n * n - 900, 900 - n)
        return x

    x = np.float32([[-900, -70, 0, 900]])
    with counted(gpu) as done:
        assert_array_equal(tx.jit(chain)(x, tx.clip), chain(x, np.clip))
    assert done["passes"] == 1


def test_the_commonest_activations_share_a_program(gpu):
    inputs = {"a": floats(9, 4), "b": floats(4, 4), "bias": floats(4)}
    tx.run_kernel("_FusedMatMul", inputs, {"activation": "relu"})
    with counted(gpu) as done:
        for activation in ("linear", "relu6"):
            tx.run_kernel("_FusedMatMul", inputs, {"activation": activation})
    assert done["compiles"] == 0


def test_every_elementwise_function_with_a_loop_is_known_to_fusion():
    looping = {
        name
        for name in _linker._library()
        if name.startswith("op_")
        and re.search(r"(for|while) \(", _linker.link(f"void main() {{ {name}(); }}"))
    }
    loops = Trait.LOOPS_ON_FLOATS | Trait.LOOPS_ON_INTEGERS
    assert looping == {_function_name(kind) for kind in KERNELS.values() if kind.traits & loops}


def test_trigonometry_and_remainders_hold_for_every_finite_float(gpu):
    x = (np.exp(RANDOM.uniform(-80, 88, 4000)) * RANDOM.choice([-1, 1], 4000)).astype(np.float32)
    for name in ("sin", "cos", "tan"):
        assert_allclose(getattr(tx, name)(x).numpy(), getattr(np, name)(x.astype(float)), rtol=1e-6)
    assert_array_equal(tx.mod(x, np.float32(0.7)).numpy(), x % np.float32(0.7))


def test_the_pool_is_bounded_and_can_be_emptied(gpu, monkeypatch):
    monkeypatch.setattr(_pool, "MAX_IDLE_TEXTURES", 5)
    in_use = tx.memory()[gpu.name]["textures_in_use"]
    kept = [tx.negative(floats(n, 64)) for n in range(1, 40)]
    assert tx.memory()[gpu.name]["textures_in_use"] > in_use
    del kept
    held = tx.memory()[gpu.name]
    assert held["textures_in_use"] <= in_use and 0 < held["textures_pooled"] <= 5
    tx.clear_caches()
    held = tx.memory()[gpu.name]
    assert (held["bytes_pooled"], held["programs"]) == (0, 0)
    assert tx.negative([1.0]).tolist() == [-1]


def test_idle_textures_are_bounded_in_bytes(webgl):
    for rows in range(3000, 7000, 500):  # 625 MiB in all, each of another format.
        tx.zeros((rows, 4096))
    assert _pool.MAX_IDLE_BYTES / 2 < tx.memory()["webgl"]["bytes_pooled"] <= _pool.MAX_IDLE_BYTES
    tx.clear_caches()


def test_programs_are_bounded_in_bytes_even_where_plans_use_them(webgl, monkeypatch):
    x, names = floats(3), ["exp", "tanh", "sin", "cos", "abs", "square"]
    tx.clear_caches()
    monkeypatch.setattr(programs, "MAX_PROGRAM_BYTES", 4 * 2**20)
    for name in names * 2:
        assert_allclose(getattr(tx, name)(x), getattr(np, name)(x.numpy()), 1e-5)
        held = tx.memory()["webgl"]
        assert 0 < held["bytes_programs"] <= 4 * 2**20 and held["programs"] < len(names)


def chain_of_three_passes(rows):
    step = tx.jit(lambda x: tx.cumsum(tx.cumsum(x, 0) + 1, 0) @ x.T)
    return step, floats(rows, 8)


def test_a_jitted_call_keeps_its_working_textures_beyond_the_pools_bound(gpu, monkeypatch):
    monkeypatch.setattr(_pool, "MAX_IDLE_BYTES", 0)
    tx.clear_caches()
    step, x = chain_of_three_passes(40)
    first = step(x).numpy()
    with counted(gpu) as done:
        for _ in range(3):
            assert_array_equal(step(x), first)
    assert done["allocations"] == 0 and tx.memory()[gpu.name]["bytes_working"] > 0
    del step
    gc.collect()
    assert tx.memory()[gpu.name]["bytes_working"] == 0


def test_only_the_latest_functions_keep_working_textures(webgl):
    tx.clear_caches()
    steps, held = [chain_of_three_passes(40) for _ in range(_pool.MAX_WORKSPACES + 2)], []
    results = []
    for step, x in steps:
        results.append(step(x))
        held.append(tx.memory()["webgl"]["textures_working"])
    assert held[-3:] == [held[0] * _pool.MAX_WORKSPACES] * 3
    tx.clear_caches()
    assert tx.memory()["webgl"]["textures_working"] == 0
    for (step, x), result in zip(steps, results, strict=True):
        assert_array_equal(step(x), result)


def test_a_tensor_too_large_raises_and_the_backend_goes_on(gpu):
    with pytest.raises(MemoryError, match=r"holds \d+"):
        tx.zeros((2**16, 2**16))
    assert tx.ones(2).tolist() == [1, 1]


def test_a_refused_allocation_empties_the_pool_and_tries_again(gpu, monkeypatch):
    tx.negative(floats(50, 50)).numpy()
    allocate, refusals = gpu._device.allocate, []

    def refusing_once(format):
        if not refusals:
            refusals.append(format)
            raise MemoryError
        return allocate(format)

    monkeypatch.setattr(gpu._device, "allocate", refusing_once)
    large = tx.ones((1237, 1001))
    assert refusals and tx.memory()[gpu.name]["textures_pooled"] == 0
    assert large.numpy().all()


def test_a_texture_that_the_driver_refuses_raises(webgl):
    from texelflow_webgl._ir.layout import Format

    with pytest.raises(MemoryError, match="refused"):
        webgl._device.allocate(Format(webgl._device.max_side * 2, 3, 1, 4, False))
    assert tx.ones(2).tolist() == [1, 1]


def test_a_failed_pass_never_yields_numbers(gpu, monkeypatch):
    x = tx.negative(tx.negative(floats(3)))
    gpu.synchronize()
    with monkeypatch.context() as patch:
        patch.setattr(gpu._device, "_draw", lambda *arguments: 1 / 0)
        lost = tx.negative(x)
        gpu.synchronize()
    for y in (lost, tx.negative(lost)):
        with pytest.raises(RuntimeError, match="GL call failed"):
            y.numpy()
    del lost, y
    assert_array_equal(tx.negative(x).numpy(), -x.numpy())


def test_elementwise_loops_do_not_use_up_the_loop_budget_of_a_reduction(gpu):
    def powers(x, exponent):
        for _ in range(20):
            x = x**exponent
        return x.sum(0)

    ones = np.ones((128, 64), np.int32)
    assert_array_equal(tx.jit(powers)(ones, ones * (2**31 - 1)), 128)


def test_quotients_of_tiny_numbers_are_not_rounded_to_whole_ones(gpu):
    a, b = np.float32([2e-38, 3.1e-37, 1.0001e-35]), np.float32([1.5e-38, 1e-37, 1e-35])
    assert_allclose(tx.divide(a, b), a / b, 1e-6)


def test_a_shader_whose_result_is_constant_runs(gpu):
    x = tx.tensor([[1, 2, 3]])
    assert (x - x).tolist() == [[0, 0, 0]]


def test_the_mean_of_a_large_window_is_as_accurate_as_a_reductions(gpu):
    x = RANDOM.uniform(1, 2, (1, 64, 64, 64)).astype(np.float32)
    assert_allclose(tx.avg_pool(x, 64).numpy()[0, 0], x.mean((1, 2), float), 6e-7)
