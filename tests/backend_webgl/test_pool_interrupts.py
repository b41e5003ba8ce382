"""Ctrl-C within the texture pool loses at most idle textures, and never lends one twice."""

import gc
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import texelflow as tx
from interrupts import interrupt_everywhere
from texelflow_webgl._running import pool

pytestmark = [
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
    pytest.mark.usefixtures("no_collector"),
]


class Texture:
    def __init__(self, format):
        self.format, self.nbytes = format, format.nbytes


class Format(NamedTuple):
    nbytes: int


@pytest.mark.parametrize("action", ["take", "memory", "clear"])
def test_the_pool_keeps_its_books(action, monkeypatch):
    monkeypatch.setattr(pool, "MAX_IDLE_TEXTURES", 3)
    device = SimpleNamespace(require_same_process=lambda: None, allocate=Texture)
    textures, formats = pool.Pool(device), [Format(n) for n in (1, 1, 2, 4, 4)]
    kept = textures.take(formats)
    textures.take(formats)

    def check():
        gc.collect(0)
        leases = textures.take(formats)
        assert [lease.texture.format for lease in leases] == formats
        assert len({id(lease.texture) for lease in kept + leases}) == 10
        memory = textures.memory()
        assert (memory["textures_in_use"], memory["bytes_in_use"]) == (10, 24)
        assert (memory["textures_pooled"], memory["bytes_pooled"]) == (0, 0)

    arguments = [formats] if action == "take" else []
    interrupt_everywhere(lambda: getattr(textures, action)(*arguments), check)


@pytest.mark.parametrize("is_jitted", [False, True])
def test_results_stay_right_after_a_call_was_interrupted(webgl, is_jitted):
    x = tx.tensor(np.ones((7, 53), np.float32))
    # Jitted, the sum needs a working texture.
    double = tx.jit(lambda x: x + x.sum(0) / 7) if is_jitted else lambda x: x + x
    kept = double(x * 5)

    def check():
        for y, expected in [(double(x), 2), (x - x, 0), (kept, 10)]:
            np.testing.assert_allclose(y.numpy(), expected, rtol=1e-6)

    check()
    interrupt_everywhere(lambda: double(x), check)
