"""Other Targets, bands, the length of the queue, and a lost context."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import texelflow as tx
from conftest import started
from pretended_gpu import on_a_gpu
from texelflow._runtime.context import changed_context
from texelflow.extend import register_backend
from texelflow_conformance import cases, run_case
from texelflow_webgl._ir.hardware import Hardware
from texelflow_webgl._targets import usual_target

RANDOM = np.random.default_rng(0)


def whole(*shape):
    return RANDOM.integers(-9, 9, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "hardware"),
    [("webgl", Hardware("amd", "discrete")), ("gl-compute", Hardware("intel", "integrated"))],
)
def test_the_targets_of_gpus_conform(name, hardware):
    backend = started(name)
    variant = backend.variant(usual_target(backend._limits, hardware, 460)._asdict())
    register_backend(f"{name}-as-{hardware.vendor}", lambda: variant)
    kernels = ["BatchMatMul", "Conv2D", "DepthwiseConv2dNative", "Sum", "Max", "PadV2", "Sub"]
    results = [
        run_case(case, f"{name}-as-{hardware.vendor}") for case in cases(kernels, quick=True)
    ]
    assert len(results) > 200 and [r.case_id for r in results if not r.ok] == []


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("most_work", [2**13, 2**17, 2**21])
def test_bands_give_the_result_of_one_draw(gpu, most_work, narrow):
    a, b, before = whole(150, 70), whole(70, 201), gpu.counters()["passes"]
    with changed_context(backend=gpu.variant({"most_work": most_work, "narrow": narrow})):
        assert_array_equal(tx.jit(lambda a, b: tx.relu(a @ b) + 1)(a, b), np.maximum(a @ b, 0) + 1)
    assert gpu.counters()["passes"] - before > (most_work < 2**21)


def test_many_short_draws_are_flushed_before_they_add_up(webgl, monkeypatch):
    pacer, loads = webgl._device._pacer, [0]
    admit, flush = pacer.admit, pacer.flush
    webgl.synchronize()

    def admitted(load):
        admit(load)
        loads[-1] += load

    monkeypatch.setattr(pacer, "admit", admitted)
    monkeypatch.setattr(pacer, "flush", lambda: (flush(), loads.append(0)))
    with changed_context(backend=webgl.variant({"most_work": 2**14})):
        x = tx.tensor(whole(16, 16))
        for _ in range(100):
            x = -x
        x.numpy()
    assert 5 < len(loads) < 50 and max(loads) <= 1


def test_a_barrier_comes_between_a_draw_and_a_dispatch(webgl, monkeypatch):
    compute, device, events = started("gl-compute"), webgl._device, []
    x = tx.tensor(whole(4))
    (-x).numpy()
    monkeypatch.setattr(device._gl, "memory_barrier", lambda: events.append("barrier"))
    monkeypatch.setattr(device._direct, "MemoryBarrier", lambda bits: events.append("barrier"))
    monkeypatch.setattr(device._pacer, "admit", lambda load: events.append("work"))
    tx.clear_caches()
    with tx.backend(compute.name):
        (-(x * x)).numpy()
    tx.clear_caches()  # Recorded draws hold what was patched.
    assert events == ["barrier", "work", "barrier", "work", "barrier"]


# Each pass of the queue announces itself, and lasts 50 ms.
LONG_QUEUE = """
import atexit, time
from texelflow_webgl._gl import commands
from texelflow_webgl._gl.pacer import Pacer
{before}
commands._LIGHT = 0
tx.set_backend("webgl")
step = tx.jit(lambda x: [x := x @ x for _ in range({count})][-1])
x = tx.eye(4)
step(x).numpy()
admit = Pacer.admit
load_backend("webgl")._device._era = object()
Pacer.admit = lambda *arguments: (admit(*arguments), print("pass"), time.sleep(0.05))
y = step(x)
"""


def test_exit_leaves_the_queue_undone(webgl, tmp_path):
    done = on_a_gpu(LONG_QUEUE.format(before="", count=200), tmp_path)
    assert (done.returncode, done.stderr) == (0, "") and done.stdout.count("pass") < 100


def test_a_later_exit_handler_still_gets_its_values(webgl, tmp_path):
    handler = "atexit.register(lambda: print(y.numpy().trace()))"
    done = on_a_gpu(LONG_QUEUE.format(before=handler, count=9), tmp_path)
    assert done.stdout.split() == ["pass"] * 9 + ["4.0"]


def test_a_caller_never_runs_far_ahead_of_the_device(webgl, monkeypatch):
    device, drawn, ahead = webgl._device, [], []
    draw = device._draw
    monkeypatch.setattr(device, "_draw", lambda *arguments: (draw(*arguments), drawn.append(1)))
    with changed_context(backend=webgl.variant({"most_work": 2**14})):
        x = tx.eye(64)
        webgl.synchronize()
        drawn.clear()
        for count in range(1, 20):
            x = x @ x
            ahead.append(count - len(drawn))
        webgl.synchronize()
    assert max(ahead) == 1


_UNBOUND = """
import ctypes
egl = ctypes.CDLL("libEGL.so.1")
egl.eglGetCurrentDisplay.restype = ctypes.c_void_p
display = ctypes.c_void_p(d.thread.call(egl.eglGetCurrentDisplay))
d.thread.call(lambda: egl.eglMakeCurrent(display, None, None, None))
"""


@pytest.mark.parametrize(
    "loss",
    [
        "d._canary._reset_status = iter([0x8253] + [0] * 99).__next__",
        "d.thread.call(lambda: d._canary._texture.write(bytes(8)))",
        pytest.param(_UNBOUND, marks=pytest.mark.skipif(sys.platform != "linux", reason="EGL")),
    ],
    ids=["reported once", "memory wiped", "calls do nothing"],
)
def test_a_lost_context_gives_errors_and_never_values(webgl, tmp_path, loss):
    code = f"""
x = tx.ones(3) + 1
x.numpy()
x, d = x + 1, load_backend("webgl")._device
{loss}
for attempt in (lambda: x, lambda: x + 1, lambda: tx.ones((99, 99)), lambda: tx.tan(x)):
    try:
        print(attempt().numpy())
    except RuntimeError as error:
        print(error)
tx.set_backend("cpu")
print(tx.ones(1).item())
"""
    *errors, last = on_a_gpu(code, tmp_path).stdout.splitlines()
    assert ["lost its OpenGL context" in line for line in errors] == [True] * 4 and last == "1.0"
