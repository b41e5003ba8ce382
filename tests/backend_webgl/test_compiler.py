"""Fusion, shader writing and storage, with no device."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import texelflow as tx
from texelflow._runtime.context import run_in_context
from texelflow._transforms.trace import Trace
from texelflow.extend import Backend, Spec
from texelflow_webgl._compiler.lowering import Lowered
from texelflow_webgl._compiler.storage import assign_slots
from texelflow_webgl._ir.hardware import Hardware
from texelflow_webgl._ir.layout import Format, Layout, three_axes
from texelflow_webgl._ir.target import Target
from texelflow_webgl._ir.values import webgl
from texelflow_webgl._targets import usual_target

PACKED = Target(lanes=4, largest_tile=8)


class Deviceless(Backend):
    """Has the GPU's kernels, and can run none of them."""

    kernels = webgl

    def upload(self, array):
        return array

    def download(self, data, spec):
        return data


def lowered(function, *shapes, target=PACKED):
    def layout(shape):
        return Layout(*three_axes(shape), target.lanes)

    trace = Trace(Deviceless())
    inputs = [trace.argument(Spec(shape, "float32")) for shape in shapes]
    result = run_in_context(lambda: function(*inputs), backend=trace.backend, recorder=trace)
    graph = trace.graph([result])
    made = Lowered(graph, {s: layout(x.shape) for s, (x, _) in graph.constants.items()}, target)
    return made.setup, *made.schedule(*map(layout, shapes))


def passes(function, *shapes):
    described = lowered(function, *shapes)[2]
    return ["+".join(node.call.kernel.name for node in each.nodes) for each in described]


def stencil(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (stencil, 1),
        (lambda x: stencil(tx.exp(x)), 2),  # Not five times over.
        (lambda x: tx.exp(x * 2 + 1)[1:], 1),
        (lambda x: (x * 2)[:, 1:], 1),
        (lambda x: (x + 1).T, 1),
        (lambda x: tx.tanh(x * 2 + 1).T, 2),  # Not four times over.
        (lambda x: x.T * x, 1),
        (lambda x: x[::-1, ::2].sum(0), 1),
        (lambda x: tx.pad(x, 1)[2:, 4:] + 1, 1),
        (lambda x: tx.concatenate([x[1:], x[:1]]), 1),
        (lambda x: tx.exp(tx.exp(x).reshape(4, 64)), 1),
        (lambda x: x.reshape(32, 8) + x.T.reshape(32, 8), 1),
        (lambda x: x.reshape(16, 2, 8).transpose(1, 0, 2) * 2, 1),
        (lambda x: tx.relu((x @ x).reshape(2, 8, 16) + x[0]), 2),
        (lambda x: tx.relu((x @ x).reshape(2, 8, 16) * x.reshape(2, 8, 16)), 1),
        (lambda x: x @ x + x[::-1], 1),
        (lambda x: tx.relu((x @ x).reshape(16, 4, 4)), 2),
        (lambda x: (d := x - x.mean(1, keepdims=True)) / (d * d).sum(1, keepdims=True), 3),
        (lambda x: (e := tx.exp(x + 1)) / e.sum(1, keepdims=True), 3),  # Two maps are stored.
        (lambda x: x[1:] @ x, 2),  # A product reads each element many times.
    ],
)
def test_how_many_passes(function, count):
    assert len(passes(function, (16, 16))) == count


def test_a_map_goes_to_the_end_of_its_pass_rather_than_into_a_view():
    assert passes(lambda x: tx.relu(x @ x)[1:], (16, 16)) == ["BatchMatMul+Relu", "StridedSlice"]


def test_no_shader_takes_more_samplers_than_gl_guarantees():
    def total(*terms):
        return sum(x.reshape(4, 8) + tx.exp(x).reshape(4, 8) for x in terms)

    schedule = lowered(total, *[(8, 4)] * 40)[1]
    assert 8 < max(len(draw.shader.samplers) for draw in schedule.draws) <= 15


def test_work_on_constants_alone_is_in_the_setup():
    weights = np.ones((3, 3, 6, 2))
    setup, schedule, _ = lowered(lambda x: tx.depthwise_conv2d(x, weights), (1, 9, 9, 6))
    assert len(setup.draws) == 1
    assert schedule.inputs[1:] == tuple(y.layout for y in setup.outputs)


def test_a_schedule_is_plain_data_and_the_same_each_time():
    def network(x, w):
        return tx.softmax(tx.conv2d(tx.pad(x, 1)[1:], w).reshape(-1, 5))

    def is_plain(item):
        if isinstance(item, tuple):
            return all(map(is_plain, item))
        return item is None or type(item) in (int, float, bool, str, bytes)

    first, second = (lowered(network, (1, 9, 9, 3), (3, 3, 5, 5))[1] for _ in range(2))
    assert first.draws and is_plain(first)
    assert pickle.loads(pickle.dumps(first)) == second


@pytest.mark.parametrize(
    ("target", "layers", "words"),
    [
        (PACKED, 8, "layout(location = 7) out vec4"),
        (Target(4, 4), 4, "layout(location = 3) out vec4"),
        (Target(1, 1), 1, "layout(location = 0) out float"),
        (Target(4, 16, compute=True), 16, "imageStore"),
    ],
)
def test_the_target_decides_the_tile_and_the_kind_of_shader(target, layers, words):
    schedule = lowered(tx.matmul, (64, 8), (8, 8), target=target)[1]
    [draw], [format] = schedule.draws, schedule.formats
    assert format.layers == layers and words in draw.shader.source
    assert (draw.shader.vertex is None) == target.compute


def test_the_target_bounds_a_texture():
    with pytest.raises(MemoryError, match="does not fit"):
        lowered(tx.exp, (4096, 4096))
    assert lowered(tx.exp, (4096, 4096), target=PACKED._replace(max_side=4096))[1].draws


def test_a_sum_has_fewer_parts_where_a_texture_would_not_hold_them():
    def pulled_back(dy):
        return tx.run_kernel("AvgPoolGrad", {"dy": dy, "input": dy}, window)

    def largest(target):
        schedule = lowered(pulled_back, (1, 128, 128, 16), target=target)[1]
        return max(x.nbytes for x in schedule.formats)

    window = {"filter_size": 31, "strides": 1, "pad": "same"}
    assert largest(PACKED) <= 16 * 1024**2 < largest(PACKED._replace(max_side=4096))


def test_a_pools_own_runs_stay_short_however_large_its_result():
    def pooled(x):
        return tx.avg_pool(x, (192, 1), 1, "valid")

    assert len(passes(pooled, (1, 447, 66, 64))) == len(passes(pooled, (1, 200, 2, 4))) == 2


def test_other_sizes_change_only_the_arguments():
    [small], [large] = (lowered(stencil, (n, n + 4))[1].draws for n in (8, 20))
    assert small.shader == large.shader and small.arguments != large.arguments


def test_storage_is_reused_once_dead_but_never_an_inputs_or_a_results():
    format = Format(4, 3, 1, 4, False)
    work = [("a", ["x"]), ("b", ["a"]), ("c", ["b"]), ("d", ["c", "b"]), ("e", ["d"])]
    slots, new = assign_slots(["x"], work, dict.fromkeys("xabcde", format), {"c", "e"})
    assert slots == {"x": 0, "a": 1, "b": 2, "c": 1, "d": 3, "e": 2}
    assert new == [format] * 3


def test_compiling_opens_no_device():
    code = (
        "import threading, test_compiler as t; t.lowered(t.stencil, (9, 9));"
        "assert threading.active_count() == 1"
    )
    subprocess.run([sys.executable, "-c", code], cwd=__file__.rpartition("test_")[0], check=True)


def on(vendor, kind, compute=False):
    style = Target(4, 16 if compute else 8, compute, max_side=16384)
    return usual_target(style, Hardware(vendor, kind), 460)


@pytest.mark.parametrize("compute", [False, True])
@pytest.mark.parametrize("kind", ["discrete", "integrated", "software"])
@pytest.mark.parametrize(
    ("function", "shapes", "flop"),
    [
        (tx.matmul, [(6000, 6000)] * 2, 2 * 6000**3),
        (tx.matmul, [(4, 16000), (16000, 60000)], 2 * 4 * 16000 * 60000),
        (tx.conv2d, [(8, 258, 258, 256), (3, 3, 256, 256)], 2 * 8 * 256**4 * 9),
    ],
)
def test_bands_cover_a_long_draw_once_and_each_is_short(function, shapes, flop, kind, compute):
    draws = lowered(function, *shapes, target=on("amd", kind, compute))[1].draws
    assert flop / sum(len(draw.bands) for draw in draws) < (4e10 if kind == "discrete" else 1e10)
    for draw in draws:
        covered = np.zeros(draw.extent[::-1], np.int8)
        for left, top, width, height in draw.bands:
            covered[top : top + height, left : left + width] += 1
        assert (covered == 1).all() and draw.load <= 1
        assert sum(width * height for *_, width, height in draw.bands) == covered.size


def test_no_dispatch_has_more_groups_than_gl_guarantees():
    [draw] = lowered(tx.negative, (8192, 8192), target=on("amd", "discrete", True))[1].draws
    assert max(width for _, _, width, _ in draw.bands) == 65535


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (tx.matmul, [(1, 4096), (4096, 4096)]),
        (tx.matmul, [(4096, 4096), (4096, 1)]),
        (tx.matmul, [(256, 256)] * 2),
        (tx.conv2d, [(1, 16, 16, 256), (3, 3, 256, 128)]),
        (lambda x: x.sum(0), [(2048, 1024)]),
        (lambda x: x.max(1), [(512, 8192)]),
    ],
)
def test_long_loops_are_cut_to_fill_a_discrete_gpu(function, shapes):
    def fragments(kind):
        return np.prod(lowered(function, *shapes, target=on("amd", kind))[1].draws[0].extent)

    assert fragments("discrete") >= max(16384, 2 * fragments("software"))


def test_intel_and_old_gpus_get_smaller_tiles():
    assert [on(vendor, "discrete", True).largest_tile for vendor in ("intel", "amd")] == [4, 8]
    assert usual_target(PACKED, Hardware("nvidia", "discrete"), 330).largest_tile == 4


def test_softmax_along_short_rows_takes_two_passes():
    assert passes(tx.softmax, (9, 300)) == ["Softmax"] * 2


def test_activations_that_clip_share_a_program():
    def sources(function):
        return [draw.shader for draw in lowered(function, (16, 16))[1].draws]

    plain = sources(lambda x: tx.relu(x @ x))
    assert sources(lambda x: tx.relu6(x @ x)) == plain
    assert sources(lambda x: tx.maximum(tx.minimum(tx.relu(x @ x), 6.0), -1.0)) == plain
