"""Which device is opened and how, and the threads that go with its context."""

import ctypes
import os
import subprocess
import sys
import textwrap
from collections import namedtuple

import pytest

from texelflow_webgl._gl import egl
from texelflow_webgl._gl.thread import OwnerThread

with_egl = pytest.mark.skipif(sys.platform != "linux", reason="needs EGL")
on_windows = pytest.mark.skipif(sys.platform != "win32", reason="needs window messages")

Gpu = namedtuple("Gpu", "renderer version resets", defaults=(4, True))
CARD, LAPTOP, SOFTWARE = Gpu("Radeon RX 6800"), Gpu("Intel(R) UHD Graphics"), Gpu("llvmpipe")
TOO_OLD, DENIED = Gpu("GeForce 7600", 2), Gpu(None)


class PretendedEgl:
    """Device, display and context are all the same number, from 1."""

    def __init__(self, gpus):
        self.gpus, self.started, self.contexts, self.current = gpus, [], {}, None

    def call(self, name, *arguments, gives=None):
        result = getattr(self, name)(*[getattr(x, "value", x) for x in arguments])
        if result is False:
            raise OSError(f"{name} failed")
        return result

    def eglQueryDevicesEXT(self, room, devices, count):
        count._obj.value = len(self.gpus)
        for number in range(room):
            devices[number] = number + 1

    def eglQueryDeviceStringEXT(self, device, _):
        return b"EGL_MESA_device_software" * (self.gpus[device - 1] == SOFTWARE)

    def eglGetPlatformDisplayEXT(self, platform, device, _):
        return device

    def eglInitialize(self, display, *_):
        self.started.append(display - 1)
        return self.gpus[display - 1] != DENIED

    def eglCreateContext(self, display, config, shared, attributes):
        asked = dict(zip(attributes[::2], attributes[1::2], strict=False))
        gpu, version, resets = self.gpus[display - 1], asked[0x3098], asked.get(0x31BD) == 0x31BF
        if version > gpu.version or resets > gpu.resets:
            return False
        self.contexts[display - 1] = Gpu(gpu.renderer, version, resets)
        return display

    def eglMakeCurrent(self, display, draw, read, context):
        self.current = context and context - 1

    def eglDestroyContext(self, display, context):
        del self.contexts[context - 1]

    def glGetString(self, _):
        return self.contexts[self.current].renderer.encode()

    eglBindAPI = eglChooseConfig = lambda *_: True


@pytest.fixture
def opened(monkeypatch):
    def among(*gpus, chosen=None):
        monkeypatch.setattr(egl, "Egl", lambda: PretendedEgl(gpus))
        return egl.open_egl(chosen)

    return among


def printed(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@pytest.mark.parametrize(
    ("gpus", "best", "started"),
    [
        ((LAPTOP, CARD, SOFTWARE), 1, [0, 1]),
        ((CARD, LAPTOP, CARD), 0, [0]),
        ((LAPTOP, LAPTOP, SOFTWARE), 0, [0, 1]),
        ((SOFTWARE, LAPTOP), 1, [0, 1]),
        ((DENIED, TOO_OLD, LAPTOP), 2, [0, 1, 2]),
        ((LAPTOP, DENIED), 0, [0, 1]),
        ((DENIED, SOFTWARE), 1, [0, 1]),
    ],
)
def test_the_best_device_that_works_keeps_the_only_context(gpus, best, started, opened):
    library = opened(*gpus)
    assert (library.current, list(library.contexts), library.started) == (best, [best], started)


def test_a_chosen_device_is_used_or_fails(opened):
    assert opened(CARD, SOFTWARE, chosen=1).current == 1
    assert opened(LAPTOP, CARD, chosen=0).started == [0]
    with pytest.raises(OSError, match="device 0: eglInitialize"):
        opened(DENIED, CARD, chosen=0)
    with pytest.raises(OSError, match="EGL has 2 devices"):
        opened(LAPTOP, CARD, chosen=2)


def test_where_no_device_works_each_ones_cause_is_named(opened):
    with pytest.raises(OSError, match=r"device 0: eglInitialize.*device 1: eglCreateContext"):
        opened(DENIED, TOO_OLD)


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("resets", [False, True])
def test_the_context_has_all_that_the_driver_offers(version, resets, opened):
    gpu = Gpu("GeForce", version, resets)
    assert opened(gpu).contexts == {0: gpu}


@with_egl
@pytest.mark.parametrize(("choice", "expected"), [("", "3"), ("1", "3"), ("0", "refused")])
def test_a_real_driver_is_found_behind_an_unusable_device(choice, expected, webgl):
    code = """
        import texelflow as tx
        from texelflow_webgl._gl import egl
        real = egl._devices
        egl._devices = lambda library: [egl._Handle(), *real(library)]
        try:
            with tx.backend("webgl"):
                print(tx.add(1, 2).item())
        except tx.BackendError as error:
            print("refused" * ("TEXELFLOW_GPU" in str(error)))
    """
    assert printed(code, TEXELFLOW_GPU=choice) == [expected]


@with_egl
def test_a_real_context_is_lost_on_a_reset(webgl):
    if "llvmpipe" not in webgl.describe()["device"]:
        pytest.skip("a driver need not tell of resets; llvmpipe is known to")
    code = """
        import ctypes
        from texelflow_webgl._gl.context import open_context
        context, loader = open_context()
        strategy = ctypes.c_int()
        ctypes.CFUNCTYPE(None)(loader.load("glGetIntegerv"))(0x8256, ctypes.byref(strategy))
        print(hex(strategy.value), context.error)
    """
    assert printed(code) == ["0x8252", "GL_NO_ERROR"]


def test_ctrl_c_reaches_a_caller_while_its_job_still_runs():
    code = """
        import os, signal, sys, threading, time
        from texelflow_webgl._gl.thread import OwnerThread
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        thread, interrupted = OwnerThread(), threading.Event()
        def job():
            time.sleep(0.3)
            if sys.platform == "win32":  # As a console does it: on another thread.
                signal.raise_signal(signal.SIGINT)
            else:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            print(interrupted.wait(30))
        try:
            thread.call(job)
        except KeyboardInterrupt:
            interrupted.set()
        print(thread.call(lambda: "usable"))
    """
    assert printed(code) == ["True", "usable"]


@on_windows
def test_our_window_answers_while_the_gl_thread_is_busy(webgl):
    code = """
        import ctypes, os, threading
        from texelflow_webgl._gl.context import open_context
        user32, owner, window = ctypes.WinDLL("user32"), ctypes.c_ulong(), None
        open_context()  # This is now a GL thread, and one that never looks at its messages.
        while owner.value != os.getpid():
            window = user32.FindWindowExW(None, window, "glcontext", None)
            assert window
            user32.GetWindowThreadProcessId(window, ctypes.byref(owner))
        def ask():
            print(bool(user32.SendMessageTimeoutW(window, 0, 0, 0, 0, 30_000, None)))
        (asking := threading.Thread(target=ask)).start()
        asking.join()
    """
    assert printed(code) == ["True"]


@on_windows
def test_an_idle_gl_thread_answers_for_a_window_that_a_driver_made_on_it():
    user32, thread = ctypes.WinDLL("user32"), OwnerThread()
    try:
        window = thread.call(lambda: user32.CreateWindowExW(0, "STATIC", *[None] * 10))
        assert window and user32.SendMessageTimeoutW(window, 0, 0, 0, 0, 30_000, None)
    finally:
        thread.stop()
