"""Threads, processes, signals and other people's GL contexts."""

import gc
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx

on_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def script(code):
    """What a program on webgl prints. It must end cleanly, and soon."""
    source = "import numpy as np, texelflow as tx\ntx.set_backend('webgl')\n" + textwrap.dedent(
        code
    )
    result = subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_eight_threads_share_tensors_and_a_trace_across_backends(webgl):
    weights = tx.tensor(np.arange(12.0).reshape(3, 4) / 10)
    shared, handed_on = tx.jit(lambda x: tx.tanh(x @ weights)), []

    def work(number):
        with tx.backend(("cpu", "webgl", "webgl-unpacked")[number % 3]):
            for turn in range(40):
                x = np.full((5, 3), number / 8 - turn / 40)
                handed_on.append(y := shared(x))
                gradient = tx.grad(lambda x: tx.sum(x * x))(x)
                handed_on.pop(0)  # Often another thread's tensor, which then dies here.
                assert_allclose(y.numpy(), np.tanh(x @ weights.numpy()), atol=1e-5)
                assert_allclose(gradient.numpy(), 2 * x, rtol=1e-6)

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(8))) == [None] * 8


def test_tensors_and_pending_work_at_exit(webgl):
    assert (
        script("x = tx.ones((300, 300))\nkept = [x @ x for _ in range(20)]\nprint('end')")
        == "end\n"
    )


@on_posix
def test_ctrl_c_in_mid_kernel_leaves_the_backend_usable(webgl):
    printed = script("""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        x = tx.ones((200, 200))
        for delay in (0.001, 0.02, 0.05, 0.11):
            try:
                threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
                for _ in range(3000):
                    (x @ x).numpy()
            except KeyboardInterrupt:
                print((x @ x).numpy().min())
    """)
    assert printed.split() == ["200.0"] * 4


@on_posix
def test_a_forked_child_is_told_to_spawn_and_keeps_cpu(webgl):
    printed = script("""
        import os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        x = tx.ones(3) + 1
        if os.fork() == 0:
            for use in (x.numpy, lambda: x + 1, lambda: tx.exp([1.0])):
                try:
                    use()
                except RuntimeError as error:
                    print("spawn" in str(error))
            with tx.backend("cpu"):
                print(tx.add(1, 2).item())
            sys.exit()
        os.wait()
        print(x.tolist())
    """)
    assert printed == "True\nTrue\nTrue\n3\n[2.0, 2.0, 2.0]\n"


@pytest.mark.skipif(sys.platform != "linux", reason="opens an EGL context")
@pytest.mark.parametrize("ours_first", [True, False])
def test_a_users_own_context_keeps_working(webgl, ours_first):
    code = f"""
        import moderngl, texelflow as tx
        if {ours_first}:
            tx.set_backend("webgl")
        libraries = dict(libgl="libEGL.so.1", libegl="libEGL.so.1")
        theirs = moderngl.create_standalone_context(backend="egl", **libraries)
        texture = theirs.texture((1, 1), 4, b"abcd")
        tx.set_backend("webgl")
        print((tx.ones(2) + 1).tolist(), texture.read(), moderngl.get_context() is theirs)
    """
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True
    )
    assert result.stdout == "[2.0, 2.0] b'abcd' True\n"


def test_100_000_ops_over_changing_shapes_leave_memory_flat(webgl):
    def churn(first, count):
        for turn in range(first, first + count):
            x = tx.tensor(np.ones((turn % 97 + 1, turn // 97 % 89 + 1), np.float32))
            for _ in range(20):
                x = -x
        assert x.numpy().all()
        del x
        gc.collect()
        return sys.getallocatedblocks(), tx.memory()["webgl"]

    # The first round has enough new shapes to fill every cache.
    (objects, device), (later_objects, later_device) = churn(0, 4200), churn(4200, 800)
    assert later_objects < objects + 800
    assert later_device["bytes_in_use"] == device["bytes_in_use"]
    assert later_device["bytes_pooled"] < device["bytes_pooled"] + 2**20
    assert later_device["programs"] == device["programs"]
