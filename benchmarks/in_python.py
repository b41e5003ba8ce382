"""Times texelflow and onnxruntime, each in a new process."""

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import numpy as np

import sources
import texelflow as tx
from texelflow.extend import load_backend
from timing import Call, CannotRun, Timing, measure
from workloads import Job

ONNXRUNTIME = "onnxruntime==1.32.0"


def texelflow(job: Job, backend: str, eager: bool = False) -> Timing:
    with tempfile.TemporaryDirectory() as empty_cache:
        return _in_new_process(_time_texelflow, job, backend, eager, empty_cache)


def onnxruntime(job: Job) -> Timing:
    return _in_new_process(_time_onnxruntime, job, sources.wheel(ONNXRUNTIME))


def _in_new_process(function: Callable[..., Timing], *arguments: Any) -> Timing:
    """So that no side inherits compiled shaders, or leaves threads spinning."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(function, *arguments).result()
        except BrokenProcessPool as error:
            raise CannotRun("its process died") from error


def _measure(load: Callable[[], Call], setup: dict[str, str]) -> Timing:
    try:
        timing = measure(load)
    except Exception as error:
        raise CannotRun(f"{type(error).__name__}: {error}") from error
    timing.setup = setup
    return timing


def _time_onnxruntime(job: Job, folder: Path) -> Timing:
    sys.path.insert(0, str(folder))
    import onnxruntime as ort

    def load() -> Call:
        session = ort.InferenceSession(job.model, providers=["CPUExecutionProvider"])
        return lambda feed: session.run(None, job.feeds[feed])

    ort.set_default_logger_severity(3)
    return _measure(load, {"onnxruntime": ort.__version__})


def _time_texelflow(job: Job, backend: str, eager: bool, empty_cache: str) -> Timing:
    os.environ["TEXELFLOW_CACHE"] = empty_cache
    tx.set_backend(backend)
    facts = load_backend(backend).describe()
    return _measure(
        lambda: _load_program(job, eager) if job.kind == "program" else _load_model(job),
        {backend: f"{facts['device']}, {facts['driver']}"},
    )


def _load_program(job: Job, eager: bool) -> Call:
    weights = {name: tx.tensor(array) for name, array in job.weights.items()}
    xs = [tx.tensor(feed["x"]) for feed in job.feeds]

    def program(x: tx.Tensor) -> tx.Tensor:
        values = {"x": x, **weights}
        for result, kernel, inputs, attributes in job.steps:
            operands = {name: values[source] for name, source in inputs.items()}
            values[result] = tx.run_kernel(kernel, operands, attributes)
        return values["x"]

    run = program if eager else tx.jit(program)
    return lambda feed: [run(xs[feed]).numpy()]


def _load_model(job: Job) -> Call:
    model = tx.load_model(job.model)
    if job.kind == "training":
        model.compile(tx.optimizers.Adam(0.001), "categorical_crossentropy")
        return lambda feed: [np.asarray(model.train_on_batch(*job.feeds[feed].values()))]

    def predict(feed: int) -> list[Any]:
        result = model.predict(job.feeds[feed] if job.kind == "onnx" else job.feeds[feed]["x"])
        if isinstance(result, dict):
            result = list(result.values())
        return [np.asarray(y) for y in (result if isinstance(result, list | tuple) else [result])]

    return predict
