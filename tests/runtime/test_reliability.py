"""Threads, processes, signals and other people's GL contexts."""

import contextvars
import gc
import itertools
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from conftest import GPU_BACKENDS, started
from texelflow._runtime.context import CONTEXT

on_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork")
with_egl = pytest.mark.skipif(sys.platform != "linux", reason="opens an EGL context")


def python(code):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def script(code):
    """What a program on webgl prints. It must end cleanly, and soon."""
    start = "import numpy as np, texelflow as tx\ntx.set_backend('webgl')\n"
    result = python(start + textwrap.dedent(code))
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_programs_own_random_numbers_are_left_alone(webgl):
    printed = script("""
        import random
        random.seed(0), np.random.seed(0)
        from texelflow_conformance import cases, run_case
        model = tx.Sequential([tx.Input((3,)), tx.layers.Dropout(0.5), tx.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(tx.random_normal((8, 3)), np.ones((8, 1)), verbose=0)
        tx.compare(tx.exp, 1.0, backends=["cpu", "webgl"]).assert_ok()
        assert all(run_case(case, "cpu").ok for case in cases(["Abs"]))
        print(random.random() == random.Random(0).random())
        print(np.random.rand() == np.random.RandomState(0).rand())
    """)
    assert printed.split() == ["True", "True"]


def test_eight_threads_share_tensors_and_a_trace_across_backends(webgl):
    names = [started(name).name for name in ("cpu", *GPU_BACKENDS)]
    weights = tx.tensor(np.arange(12.0).reshape(3, 4) / 10)
    shared, handed_on = tx.jit(lambda x: tx.tanh(x @ weights)), []

    def work(number):
        with tx.backend(names[number % 4]):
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


def test_late_work_ends_and_never_hangs(webgl):
    printed = script("""
        import atexit, os, threading
        def large():
            with tx.backend("cpu"):
                y = tx.depthwise_conv2d(tx.ones((1, 200, 200, 64)), tx.ones((3, 3, 64, 1)))
                print(y.max().item(), flush=True)
        class Last:
            tensor = tx.ones(1) + 1
            def __del__(self, write=os.write):
                try:
                    self.tensor.tolist()
                except RuntimeError:
                    write(1, b"refused")
        last = Last()
        atexit.register(large)
        threading.Thread(target=lambda: (threading.main_thread().join(), large())).start()
    """)
    assert printed.split() == ["9.0", "9.0", "refused"]


@pytest.mark.parametrize("wrap", [tx.grad, tx.jit])
def test_ctrl_c_at_any_line_leaves_no_tape_or_trace_behind(wrap, no_collector):
    def interrupted_at(step):
        steps = itertools.count()

        def interrupt(frame, event, argument):
            # Python ignores what is raised while it closes a generator.
            if frame.f_code.co_name != "<genexpr>" and next(steps) == step:
                raise KeyboardInterrupt
            return interrupt

        function, x = wrap(lambda x: tx.sum(tx.mean(x, 0))), tx.tensor([[1.0]])
        sys.settrace(interrupt)
        try:
            function(x)
        except KeyboardInterrupt:
            assert (CONTEXT.get().hooks, CONTEXT.get().recorder) == ((), None)
            return True
        finally:
            sys.settrace(None)
        return False

    # Raised inside an `except`, it leaves that exception in the thread, for later tests to inherit.
    with ThreadPoolExecutor(1) as thread:
        steps = itertools.takewhile(interrupted_at, itertools.count())
        assert len(thread.submit(contextvars.copy_context().run, list, steps).result()) > 100


def test_ctrl_c_in_mid_kernel_leaves_the_backend_usable(webgl):
    printed = script("""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        x = tx.ones((200, 200))
        for delay in (0.001, 0.02, 0.05, 0.11):
            try:
                threading.Timer(delay, signal.raise_signal, (signal.SIGINT,)).start()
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
                tx.memory(), tx.clear_caches()
                print(tx.add(1, 2).item())
            sys.exit()
        os.wait()
        print(x.tolist())
    """)
    assert printed == "True\nTrue\nTrue\n3\n[2.0, 2.0, 2.0]\n"


@on_posix
def test_a_child_forked_during_a_trace_can_trace(webgl):
    printed = script("""
        import os, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        tx.set_backend("cpu")
        tracing, go_on = threading.Event(), threading.Event()
        fast = tx.jit(lambda x, wait: (wait and (tracing.set(), go_on.wait()), x + 1)[1])
        threading.Thread(target=fast, args=(np.ones(()), True)).start()
        tracing.wait()
        if os.fork() == 0:
            print(fast(np.ones(()), False).item(), flush=True)
            os._exit(0)
        os.wait(), go_on.set()
    """)
    assert printed == "2.0\n"


@with_egl
@pytest.mark.parametrize("parent_has_gl", [True, False])
def test_a_child_is_told_to_spawn_only_if_its_parent_had_a_context(webgl, parent_has_gl):
    code = f"""
        import os, moderngl
        def own_context():
            libraries = dict(libgl="libEGL.so.1", libegl="libEGL.so.1")
            return moderngl.create_standalone_context(backend="egl", **libraries)
        theirs = {parent_has_gl} and own_context()
        if os.fork() == 0:
            theirs = theirs or own_context()
            import texelflow as tx
            try:
                tx.set_backend("webgl")
                print(tx.add(1, 2).item(), flush=True)
            except tx.BackendError as error:
                print("spawn" in str(error), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code).stdout == ("True\n" if parent_has_gl else "3\n")


@with_egl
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
    assert python(code).stdout == "[2.0, 2.0] b'abcd' True\n"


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
