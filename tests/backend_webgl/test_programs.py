"""Compiling, the binaries on disk, and the GL calls of a replay."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import texelflow as tx
from pretended_gpu import on_a_gpu
from texelflow_webgl._gl.commands import Recording
from texelflow_webgl._running import programs

# Mesa has a cache of its own, and gives binaries out only while that is on.
WITH_BINARIES = """
from texelflow_webgl._gl.binaries import lacks_cache
from texelflow_webgl._gl.program import Compiler
device.lacks_cache = lambda gl, version, driver: lacks_cache(gl, version, "another")
link, links = Compiler._link, []
Compiler._link = lambda *arguments: links.append(link(*arguments))
tx.set_backend("webgl")
if load_backend("webgl")._device._compiler._binaries:
    print(tx.sum(tx.exp(tx.zeros((3, 5)))).item(), bool(links))
"""


def test_binaries_spare_a_later_process_its_compiling_unless_damaged(webgl, tmp_path):
    def run():
        mesa = {"MESA_SHADER_CACHE_DISABLE": "false", "MESA_SHADER_CACHE_DIR": str(tmp_path)}
        done = on_a_gpu(WITH_BINARIES, tmp_path, **mesa)
        assert done.stderr == ""
        return done.stdout.split() or pytest.skip("the driver gives no binaries out")

    assert (run(), run()) == (["15.0", "True"], ["15.0", "False"])
    for file in (tmp_path / "programs").iterdir():
        file.write_bytes(file.read_bytes()[:-9])
    assert (run(), run()) == (["15.0", "True"], ["15.0", "False"])


def test_all_of_a_functions_shaders_are_started_before_any_is_awaited(webgl, monkeypatch):
    compiler, events = webgl._device._compiler, []
    start, finish = compiler.start, compiler.finish
    monkeypatch.setattr(compiler, "start", lambda x: (events.append("start"), start(x))[1])
    monkeypatch.setattr(compiler, "finish", lambda x: (events.append("finish"), finish(x))[1])
    tx.clear_caches()
    tx.jit(lambda x: tx.cumsum(tx.sum(x @ x, 0)))(np.ones((9, 9))).numpy()
    assert events.count("start") > 2 and events == sorted(events, reverse=True)


def test_a_replay_sets_no_state_twice(webgl, monkeypatch):
    device, calls = webgl._device, []
    step = tx.jit(lambda x, w: [x := x @ w for _ in range(6)][-1])
    assert_array_equal(step(np.eye(9), 2 * np.eye(9)), 64 * np.eye(9))
    monkeypatch.setattr(Recording, "replay", lambda self, names: calls.extend(self.commands))
    step(np.eye(9), np.eye(9)).numpy()
    names = {id(function): name for name, function in vars(device._direct).items()}
    made = [names.get(id(call.func)) for call in calls]
    counts = [made.count(name) for name in ("DrawArrays", "UseProgram", "Viewport", "Scissor")]
    assert counts == [6, 1, 1, 1]


def test_a_function_may_have_more_programs_than_the_cache_holds(webgl, monkeypatch):
    monkeypatch.setattr(programs, "MAX_PROGRAM_BYTES", 1)
    tx.clear_caches()
    total = tx.jit(lambda x: tx.cumsum(tx.sum(x @ x, 0)))
    for n in (1, 2, 3):
        assert total(np.full((3, 3), n, "f4")).tolist() == [9 * n * n * i for i in (1, 2, 3)]
        assert (tx.tensor([1.0]) + n).item() == n + 1
