"""Each rewrite keeps the values of seeded random programs, and removes what it is there for."""

from collections import Counter
from functools import partial

import numpy as np
import pytest

import random_programs as steps
import texelflow as tx
from conftest import on_cpu_and_webgl
from random_programs import seeded_programs
from texelflow._runtime.context import active_backend, run_in_context
from texelflow._transforms.trace import Trace
from texelflow.extend import Backend, KernelTable, Spec, apply, register_backend
from texelflow.kernels import reduce, shape, unary
from texelflow_cpu import CpuBackend
from wrapped import altered_cpu


def traced(function, *shapes):
    trace = Trace(active_backend())
    inputs = [trace.argument(Spec(s, "float32")) for s in shapes]
    return trace, [run_in_context(lambda: function(*inputs), backend=trace.backend, recorder=trace)]


def kernels(function, *shapes):
    """How often the backend is to run each kernel."""
    trace, outputs = traced(function, *shapes)
    return Counter(node.call.kernel.name for node in trace.graph(outputs).nodes)


def along_axis(p, i, x):
    if not (x.ndim and x.size):
        return i
    axis = p.random.randrange(-x.ndim, x.ndim)
    functions = [
        partial(tx.cumsum, axis=axis, reverse=p.random.random() < 0.5),
        partial(tx.argmax, axis=axis),
        partial(tx.flip, axis=axis),
        partial(tx.tile, reps=[p.random.randint(1, 2) for _ in x.shape]),
        lambda x: tx.split(x, x.shape[axis], axis)[-1],
        lambda x: tx.softmax(x, axis) >= tx.softmax(x, axis).max(axis, keepdims=True),
        lambda x: tx.any(x > 0, axis),
        lambda x: x[(slice(None),) * (axis % x.ndim) + (-1, None)],
    ]
    return p.add(partial(tx.cast, dtype=x.dtype), p.add(p.random.choice(functions), i))


def squeeze(p, i, x):
    lengths = [n for n in x.shape if n != 1]
    for _ in range(p.random.randint(0, 2)):
        lengths.insert(p.random.randint(0, len(lengths)), 1)
    return p.add(partial(tx.reshape, shape=lengths), i)


def image(p, i, x):
    i = p.add(partial(tx.reshape, shape=(-1, *(1, 1, 1, *x.shape)[-3:])), i)
    return p.add(partial(tx.cast, dtype="float32"), i)


def turned_pool(p, i, x):
    if not x.size:
        return i
    i = p.add(partial(tx.transpose, axes=(0, 2, 1, 3)), image(p, i, x))
    size, strides = ([p.random.randint(1, 3) for _ in range(2)] for _ in range(2))
    return p.add(partial(tx.max_pool, filter_size=size, strides=strides, pad="same"), i)


def channels_first(p, i, x):
    if not x.size:
        return i
    i, window = image(p, i, x), {"pad": "same", "data_format": "NCHW"}
    if p.random.random() < 0.3:
        return p.add(partial(tx.max_pool, filter_size=2, strides=1, **window), i)
    weights = p.new([2, 3, p.values[i].shape[1], p.random.choice([1, 3])], np.float32, -1, 2, False)
    return p.add(partial(tx.conv2d, **window), i, weights)


PASSED_THROUGH = [steps.unary, steps.binary, steps.pad, steps.concatenate, steps.sliced]
PASSED_THROUGH += [steps.reduce, along_axis, squeeze, turned_pool]
CHAINS = {
    **{step.__name__: [steps.transpose, step, steps.transpose] for step in PASSED_THROUGH},
    "transposes": [steps.transpose] * 3,
    "reshapes": [steps.reshape] * 3,
    "product": [steps.transpose, steps.matmul],
    "padded convolution": [steps.sliding],
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_rewrite_keeps_the_values(name):
    for program in seeded_programs(60, name):
        program.check_under_jit(program.grow(CHAINS[name])[-1:])


@on_cpu_and_webgl
def test_rewrites_together_keep_the_values(backend):
    choices = [*PASSED_THROUGH, *[steps.transpose, channels_first] * 3, steps.matmul]
    for program in seeded_programs(200 if backend == "cpu" else 6, "together"):
        results = program.grow(program.random.choices(choices, k=6))
        program.check_under_jit([results[-1], program.random.choice(results)])


@pytest.mark.parametrize(
    "middle",
    [
        lambda y: y,
        lambda y: tx.where(y > 0, y, tx.exp(y) * np.ones((4, 1, 1))),
        lambda y: tx.pad(y, [(0, 0), (0, 0), (1, 2), (0, 1)], constant_values=1),
        lambda y: tx.pad(y, [(0, 0), (0, 0), (1, 2), (0, 1)], mode="reflect"),
        lambda y: tx.concatenate([y[:, 2:], tx.relu(y)[:, :2]], 1),
        lambda y: tx.concatenate(tx.split(y, 2, 1)[::-1], 1),
        lambda y: tx.avg_pool(y, 2, data_format="NCHW") * 2,
        lambda y: y * tx.sigmoid(tx.mean(y, (2, 3), keepdims=True)),
        lambda y: y * tx.max(y, (2, 3)).reshape(2, 4, 1, 1),
        lambda y: tx.softmax(y, 1),
        lambda y: tx.relu(y.sum(2))[:, :, None],
    ],
)
def test_a_channels_first_network_changes_layout_only_at_its_ends(webgl, middle):
    def network(x):
        for _ in range(3):
            x = tx.conv2d(middle(x) if x.shape[1] == 4 else x, weights(x), **layout)
        return x

    def weights(x):
        return np.ones((3, 3, x.shape[1], 4))

    layout = {"pad": "same", "data_format": "NCHW"}
    trace, outputs = traced(network, (2, 3, 8, 10))
    moving = [
        node
        for node in trace.graph(outputs).nodes
        if isinstance(kernel := node.call.kernel, shape.Transpose)
        and (long := [a for a in kernel.perm if node.call.inputs[0].shape[a] > 1]) != sorted(long)
    ]
    assert len(moving) == 2


def test_the_gradient_of_such_a_network_does_too():
    def loss(x, w):
        for _ in range(4):
            x = tx.relu(tx.conv2d(x, w, pad="same", data_format="NCHW") + 1)
        return tx.sum(x * x)

    assert kernels(tx.grad(loss), (2, 3, 8, 10), (3, 3, 3, 3))["Transpose"] == 2


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x.T.T + 1, {"Add": 1}),
        (lambda x: tx.exp(x.T).T, {"Exp": 1}),
        (lambda x: x.T.sum(0, keepdims=True).T, {"Sum": 1}),
        (lambda x: x.reshape(2, 12).reshape(4, 6) * 2, {"Multiply": 1}),
        (lambda x: x @ x.T, {"BatchMatMul": 1}),
        (lambda x: tx.exp(x.T), {"Transpose": 1, "Exp": 1}),
    ],
)
def test_what_is_left_to_run(function, expected):
    assert kernels(function, (4, 6)) == expected


def test_a_kernel_is_recorded_as_called_and_decomposed_last():
    trace, outputs = traced(lambda x: tx.softmax(x.T, 0).T, (4, 6))
    lowered = [node.call.kernel.name for node in trace.graph(outputs).nodes]
    called = [node.call.kernel.name for node in trace.live_nodes(outputs)]
    assert called == ["Transpose", "Softmax", "Transpose"]
    assert lowered == ["Max", "Sub", "Exp", "Sum", "RealDiv"]


def test_what_ignores_values_is_a_constant_while_tracing():
    assert tx.jit(lambda x: x + tx.ones_like(x).numpy().sum())(np.zeros(2)).tolist() == [2, 2]


def test_a_rewrite_asks_no_new_kernel_of_a_backend():
    table = KernelTable()
    table.register(shape.Transpose)(lambda k, x: x.T)
    table.register(reduce.Sum, when=lambda k, x: not k.keep_dims)(lambda k, x: x.sum(k.axis))
    methods = {"kernels": table, "compile": Backend.compile}
    register_backend("two-kernels", type("Partial", (CpuBackend,), methods))
    with tx.backend("two-kernels"):
        assert tx.jit(lambda x: x.T.sum(0))(np.float32([[1, 2], [4, 8]])).tolist() == [3, 12]


def test_a_users_subclass_of_a_kernel_is_not_rewritten_as_its_base():
    class DoubledReshape(shape.Reshape, abstract=True):
        pass

    CpuBackend.kernels.register(DoubledReshape)(lambda k, x: 2 * x.reshape(k.shape))
    twice = tx.jit(lambda x: apply(DoubledReshape((2,)), apply(DoubledReshape((2,)), x)))
    assert twice(np.ones(2)).tolist() == [4, 4]


def test_a_kernel_registered_late_serves_shapes_already_used():
    table = KernelTable()
    table._entries = {kind: list(found) for kind, found in CpuBackend.kernels._entries.items()}
    with tx.backend(altered_cpu(kernels=table)):
        x, fast = tx.tensor([4.0]), tx.jit(tx.sqrt)
        assert (tx.sqrt(x).item(), fast(x).item()) == (2, 2)
        table.register(unary.Sqrt)(lambda k, x: x * 10)
        assert (tx.sqrt(x).item(), fast(x).item()) == (40, 40)
