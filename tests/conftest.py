import contextlib
import gc
import os
import tempfile
from pathlib import Path

import pytest

import texelflow as tx
from texelflow.extend import load_backend

ROOT = Path(__file__).parents[1]
GPU_BACKENDS = ["webgl", "webgl-unpacked", "gl-compute"]

# No test follows the user's tuning profile, or leaves anything in their cache.
_cache = tempfile.TemporaryDirectory()
os.environ["TEXELFLOW_CACHE"] = _cache.name


def pytest_unconfigure():
    _cache.cleanup()


with_modes = pytest.mark.skipif(os.name != "posix", reason="needs file modes")


def skip_outside_ci(reason):
    """A missing tool is a reason to skip at home, and a failure in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def link(path, target):
    """Windows lets only some users make links, and Wine only says that it has."""
    with contextlib.suppress(*[OSError] * (os.name == "nt")):
        path.symlink_to(target)
    if not path.is_symlink():
        pytest.skip("needs symbolic links")


def started(name):
    try:
        return load_backend(name)
    except tx.BackendError as error:
        skip_outside_ci(str(error))


@pytest.fixture(autouse=True)
def _on_cpu_by_default():
    with tx.backend("cpu"):
        yield


@pytest.fixture
def no_collector():
    """A collection ages garbage, and runs other code under a tracer, such as Hypothesis's."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(params=["cpu", *GPU_BACKENDS])
def backend(request, _on_cpu_by_default):
    """Runs the test on each backend, and gives its name."""
    with tx.backend(started(request.param).name):
        yield request.param


@pytest.fixture(params=GPU_BACKENDS)
def gpu(request, _on_cpu_by_default):
    """Runs the test on each GPU backend, and gives the backend itself."""
    with tx.backend(started(request.param).name):
        yield load_backend(request.param)


@pytest.fixture
def webgl(_on_cpu_by_default):
    """Runs the test on the packed backend, and gives the backend itself."""
    with tx.backend(started("webgl").name):
        yield load_backend("webgl")


#: For tests of what is built from ops, where one GPU backend tells as much as all of them.
on_cpu_and_webgl = pytest.mark.parametrize("backend", ["cpu", "webgl"], indirect=True)
