"""Choosing a backend, and starting without one."""

import asyncio
import json
import os
import subprocess
import sys
import threading

import pytest

import texelflow as tx
from texelflow.extend import KernelTable, register_backend
from wrapped import altered_cpu

# A vendor list with no driver in it, as on a machine without GL.
NO_GL = {"__EGL_VENDOR_LIBRARY_FILENAMES": os.devnull}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="hides the driver from EGL")


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_built_in_backends_are_found_by_name():
    assert {"cpu", "webgl", "webgl-unpacked"} <= set(tx.list_backends())
    with pytest.raises(ValueError, match=r"unknown backend 'cuda'.*cpu"):
        tx.backend("cuda")
    with pytest.raises(ValueError, match="already exists"):
        register_backend("cpu", object)


def test_a_block_holds_for_its_own_thread_or_task():
    first, second, seen = altered_cpu(), altered_cpu(), []

    async def task(name):
        with tx.backend(name):
            await asyncio.sleep(0)
            return tx.get_backend()

    async def both():
        return await asyncio.gather(task(first), task(second))

    assert asyncio.run(both()) == [first, second]
    with tx.backend(first):
        thread = threading.Thread(target=lambda: seen.append(tx.get_backend()))
        thread.start()
        thread.join()
    assert seen != [first]
    assert tx.get_backend() == "cpu"


def test_the_environment_and_set_backend_choose_for_the_process(gpu):
    code = "from texelflow import *; print(get_backend()); set_backend('cpu'); print(get_backend())"
    assert python("-c", code, TEXELFLOW_BACKEND=gpu.name).stdout.split() == [gpu.name, "cpu"]


def test_the_default_is_webgl_only_on_hardware(webgl):
    chosen = python("-c", "import texelflow as tx; print(tx.get_backend())", TEXELFLOW_BACKEND="")
    assert chosen.stdout.strip() == ("webgl" if webgl.accelerated else "cpu")


def test_a_tensor_moves_to_the_backend_that_uses_it(gpu):
    on_gpu = tx.tensor([1.0, 2.0]) * 2
    with tx.backend("cpu"):
        on_cpu = on_gpu + 1
    assert (on_cpu * on_gpu).tolist() == [6, 20]


def test_a_missing_kernel_is_an_error_and_not_another_backends_work():
    with (
        tx.backend(altered_cpu(kernels=KernelTable())),
        pytest.raises(tx.UnsupportedKernelError, match="Exp"),
    ):
        tx.exp(1.0)


def test_import_loads_neither_gl_nor_rich():
    code = "import sys, texelflow as tx; tx.set_backend('cpu'); tx.exp(1.0); print(*sys.modules)"
    loaded = set(python("-c", code).stdout.split())
    assert "texelflow_cpu" in loaded
    assert not {"moderngl", "rich", "texelflow_webgl"} & loaded


@on_linux
def test_without_gl_cpu_works_and_webgl_says_what_to_install():
    code = "from texelflow import *; print(get_backend(), add(1, 2).item()); set_backend('webgl')"
    result = python("-c", code, **NO_GL, TEXELFLOW_BACKEND="")
    assert result.stdout.split() == ["cpu", "3"]
    assert "BackendError" in result.stderr and "libegl1" in result.stderr


@pytest.mark.parametrize("choice", ["99", "-1", "nvidia"])
def test_a_chosen_gpu_that_is_missing_is_an_error_even_for_the_default_backend(choice):
    code = "import texelflow as tx; tx.exp(1.0)"
    last_line = python("-c", code, TEXELFLOW_GPU=choice, TEXELFLOW_BACKEND="").stderr.splitlines()[
        -1
    ]
    assert "BackendError" in last_line and "TEXELFLOW_GPU" in last_line and choice in last_line


@on_linux
def test_the_backends_command_says_why_one_cannot_start():
    found = json.loads(python("-m", "texelflow", "backends", "--json", **NO_GL).stdout)
    assert found["cpu"]["starts"] and not found["webgl"]["starts"]
    assert "libegl1" in found["webgl"]["details"]["reason"]


def test_the_backends_command_shows_the_device(webgl):
    shown = python("-m", "texelflow", "backends", COLUMNS="300")
    assert webgl.describe()["device"] in shown.stdout and "texture side" in shown.stdout
