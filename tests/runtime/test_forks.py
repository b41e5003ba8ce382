"""Forked workers draw their own random numbers, and find no lock held."""

import os
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PRELUDE = """
import copy, fcntl, os, pickle, signal, sys, threading, time, warnings
import numpy as np, texelflow as tx
warnings.simplefilter("ignore", DeprecationWarning)
tx.set_backend("cpu")

def forked(function):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        signal.alarm(30)
        os.write(writer, pickle.dumps(function()))
        os._exit(0)
    os.close(writer)
    assert os.waitpid(child, 0)[1] == 0
    return pickle.loads(os.read(reader, 2**16))

def trained(*layers):
    model = tx.Sequential([tx.Input((2,)), *layers, tx.layers.Dense(1)])
    model.compile("sgd", "mse")
    fitted(model)
    return model

def fitted(model, shuffle=True):
    x = np.linspace(0, 1, 40).reshape(20, 2)
    return model.fit(x, x[:, :1], 2, verbose=0, shuffle=shuffle).history["loss"]
"""


def run(code, *arguments):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("seed", [None, 7])
def test_workers_draw_their_own_numbers_and_a_seed_repeats_them(seed):
    code = f"""
        tx.set_seed({seed})
        plain, dropping = trained(), trained(tx.layers.Dropout(0.5))
        noise = tx.jit(lambda: tx.random_normal([3]))
        noise()
        for draw in (
            lambda: tx.random_uniform([3]).tolist(),
            lambda: noise().tolist(),
            lambda: tx.initializers.GlorotUniform()((2, 2)).tolist(),
            lambda: fitted(plain),
            lambda: fitted(copy.deepcopy(plain)),
            lambda: fitted(dropping, shuffle=False),
        ):
            draws = [forked(draw), forked(draw), forked(lambda: forked(draw)), draw()]
            assert len(set(map(str, draws))) == 4, draws
            print(draws)
    """
    assert (run(code) == run(code)) == (seed is not None)


def test_a_fork_changes_neither_the_parent_nor_what_has_a_seed(tmp_path):
    code = """
        model = trained()
        def seeded(seed=1):
            tx.set_seed(seed)
            return tx.random_uniform([3]).tolist()
        expected = seeded()
        assert forked(seeded) == expected
        tx.set_seed(1)
        assert forked(lambda: tx.random_normal([], seed=2).item()) == tx.random_normal([], seed=2)
        assert tx.random_uniform([3]).tolist() == expected
        a, b, c = (forked(lambda: (seeded(seed), fitted(model))[1]) for seed in (1, 1, 2))
        assert a == b != c
        forked(lambda: model.save(sys.argv[1]))
        assert forked(lambda: fitted(tx.load_model(sys.argv[1]))) == fitted(model)
    """
    run(code, tmp_path)


def test_a_fork_within_a_save_holds_up_nobody(tmp_path):
    code = """
        model, folder, within, go_on = trained(), sys.argv[1], threading.Event(), threading.Event()
        replace = os.replace
        os.replace = lambda *paths: (within.set(), go_on.wait(), replace(*paths))
        (saver := threading.Thread(target=model.save, args=(folder,))).start()
        within.wait()
        os.replace = replace
        forked(lambda: model.save(folder + "/child"))
        if not (idler := os.fork()):
            time.sleep(30)
            os._exit(0)
        go_on.set(), saver.join()
        try:
            forked(lambda: model.save(folder))
            fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
            assert os.waitpid(idler, os.WNOHANG) == (0, 0)
        finally:
            os.kill(idler, signal.SIGKILL)
    """
    run(code, tmp_path)


def test_a_child_forked_while_a_backend_starts_can_start_one():
    run("""
        from texelflow.extend import load_backend, register_backend
        from texelflow_cpu import CpuBackend
        within, go_on = threading.Event(), threading.Event()
        register_backend("slow", lambda: (within.set(), go_on.wait(), CpuBackend())[2])
        register_backend("other", CpuBackend)
        threading.Thread(target=load_backend, args=("slow",), daemon=True).start()
        within.wait()
        assert forked(lambda: load_backend("other").name) == "other"
    """)
