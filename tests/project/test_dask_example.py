import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose

import texelflow as tx
from conftest import ROOT
from graph_builder import small_convnet


def test_a_local_cluster_predicts_as_one_process_does(tmp_path, webgl):
    graph, output = small_convnet()
    model, inputs = graph.save(tmp_path, [output]), np.random.default_rng(0).random((50, 8, 8, 3))
    np.save(tmp_path / "in.npy", inputs)
    example = ROOT / "examples" / "dask_inference.py"
    arguments = [model, "in.npy", "out.npy", "-b", "cpu", "-b", "webgl", "--batch-size", "8"]
    run = subprocess.run(
        [sys.executable, example, *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.stdout == "50 samples on cpu, webgl\n", run.stderr
    assert_allclose(np.load(tmp_path / "out.npy"), tx.load_model(model).predict(inputs), atol=1e-5)
